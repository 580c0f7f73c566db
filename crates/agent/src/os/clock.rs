//! The kernel's clocks, and its count of what a thread has used.

use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

use slowcall_intercept::sys;

/// The kernel's `clock_gettime` in the vDSO, or zero. The C library's may be hooked or interposed.
static VDSO_CLOCK: AtomicUsize = AtomicUsize::new(0);

pub fn use_vdso_clock(address: usize) {
    VDSO_CLOCK.store(address, Release);
}

#[cold]
pub fn monotonic() -> u64 {
    type ClockGettime = Option<unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> i32>;
    // SAFETY: the address is zero or that of the vDSO's function, which has this signature.
    let Some(read) = (unsafe { core::mem::transmute::<usize, ClockGettime>(VDSO_CLOCK.load(Acquire)) }) else {
        return system_clock(libc::CLOCK_MONOTONIC).unwrap_or(0);
    };
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`, and kernel code uses no vector register.
    unsafe { read(libc::CLOCK_MONOTONIC, &raw mut time) };
    nanoseconds(time)
}

/// Reads a clock with a system call.
pub fn system_clock(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    unsafe { sys::call(libc::SYS_clock_gettime, [clock as usize, &raw mut time as usize]) }.ok()?;
    Some(nanoseconds(time))
}

fn nanoseconds(time: libc::timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn timeval_nanoseconds(time: libc::timeval) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000
}

/// What the calling thread has used.
pub fn resources() -> Option<libc::rusage> {
    let mut used = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the kernel fills in all of `used` when it succeeds.
    unsafe {
        sys::call(libc::SYS_getrusage, [libc::RUSAGE_THREAD as usize, used.as_mut_ptr() as usize]).ok()?;
        Some(used.assume_init())
    }
}
