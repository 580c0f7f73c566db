//! What frames ask of the system: a clock, ids, a thread's usage, and word of a fork. Only here does it matter which
//! system that is.

use std::sync::atomic::{AtomicU32, Ordering};

use slowcall_record::Usage;

const IS_PORTABLE: bool = cfg!(feature = "portable");

pub fn has_counter() -> bool {
    !IS_PORTABLE && slowcall_read::counter_is_reliable()
}

/// Has `in_child` run in every forked child from now on. The child may have lost threads that held locks, so it must
/// take none.
#[cfg(unix)]
pub fn on_fork(in_child: extern "C" fn()) {
    // SAFETY: it only notes a function that is safe to call.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

#[cfg(not(unix))]
pub fn on_fork(_in_child: extern "C" fn()) {}

pub fn thread_id() -> u32 {
    #[cfg(target_os = "linux")]
    if !IS_PORTABLE {
        // SAFETY: it takes no arguments and changes nothing.
        return unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    }
    static LAST: AtomicU32 = AtomicU32::new(0);
    thread_local!(static ID: u32 = LAST.fetch_add(1, Ordering::Relaxed) + 1);
    ID.with(|id| *id)
}

/// What the calling thread has used so far, where the system says. See [`slowcall_record::System::usage`].
pub fn usage() -> Option<Usage> {
    #[cfg(target_os = "linux")]
    if !IS_PORTABLE {
        // SAFETY: zeros are a valid value, and the call writes only that.
        let used = unsafe {
            let mut used: libc::rusage = std::mem::zeroed();
            (libc::getrusage(libc::RUSAGE_THREAD, &raw mut used) == 0).then_some(used)?
        };
        let nanoseconds = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        return Some(Usage {
            cpu: nanoseconds(used.ru_utime) + nanoseconds(used.ru_stime),
            waits: used.ru_nvcsw as u64,
            preemptions: used.ru_nivcsw as u64,
            minor_faults: used.ru_minflt as u64,
            major_faults: used.ru_majflt as u64,
        });
    }
    None
}

/// The calling thread's exact CPU time in nanoseconds, where the system says.
pub fn cpu_time() -> Option<u64> {
    #[cfg(target_os = "linux")]
    if !IS_PORTABLE {
        // SAFETY: zeros are a valid value, and the call writes only that.
        let time = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            (libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) == 0).then_some(time)?
        };
        return Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64);
    }
    None
}
