//! What frames ask of the system: a clock, ids, a thread's usage, and word of a fork. Only here does it matter which
//! system that is.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, Ordering};

use slowcall_record::Usage;

const IS_PORTABLE: bool = cfg!(feature = "portable");

static FORKS: AtomicU32 = AtomicU32::new(1);

pub fn has_counter() -> bool {
    !IS_PORTABLE && slowcall_read::counter_is_reliable()
}

/// Goes up in a forked child.
#[inline(always)]
pub fn generation() -> u32 {
    FORKS.load(Ordering::Relaxed)
}

/// Has [`generation`] go up in every forked child from now on.
pub fn watch_forks() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
            crate::frames::forget_thread_slot();
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only writes an atomic and a thread-local cell.
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
}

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

/// A lock that a forked child can take even if another of its parent's threads held it.
#[derive(Default)]
pub struct ForkLock<T> {
    /// The [`generation`] of its holder, or zero.
    holder: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for ForkLock<T> {}

impl<T> ForkLock<T> {
    pub fn new(value: T) -> Self {
        Self { holder: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    /// `work` should be brief, and must leave the value whole at every step.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        struct Release<'a>(&'a AtomicU32);
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                self.0.store(0, Ordering::Release);
            }
        }
        while self.holder.swap(generation(), Ordering::Acquire) == generation() {
            std::thread::yield_now();
        }
        let _release = Release(&self.holder);
        // SAFETY: this thread holds the lock, and any earlier holder has let go or did not survive a fork.
        work(unsafe { &mut *self.value.get() })
    }
}
