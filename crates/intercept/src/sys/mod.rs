//! System calls made directly: they leave `errno` alone, are no cancellation points and pass through no hook.

pub mod confinement;
mod descriptor;
mod mapping;
mod pages;
pub mod seccomp;

use core::ffi::{c_int, c_long};

use confinement::Permit;
pub use descriptor::Descriptor;
pub use mapping::Mapping;
pub use pages::{can_test_pages, can_wipe_on_fork, holds_value, is_readable, read_own_memory};

pub use crate::arch::{LARGEST_PAGE, PAGE, PageAligned};

/// Why a system call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

/// Makes a system call with up to six arguments. One that a known seccomp filter forbids fails with `EPERM` instead.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> Result<usize, Errno> {
    let all = padded(arguments);
    let _permit = Permit::ask(number, &all).ok_or(Errno(libc::EPERM))?;
    // SAFETY: the caller's promise.
    unsafe { call_unchecked(number, all) }
}

/// Makes a system call whatever the filters say, such as one that the program is about to make itself.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn call_unchecked<const N: usize>(number: c_long, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: the caller's promise.
    match unsafe { crate::arch::syscall::syscall(number as usize, padded(arguments)) } {
        error @ -4095..0 => Err(Errno(-error as c_int)),
        value => Ok(value as usize),
    }
}

#[inline(always)]
fn padded<const N: usize>(arguments: [usize; N]) -> [usize; 6] {
    core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0))
}

/// The calling process's id, or zero if asking is forbidden.
pub fn pid() -> u32 {
    // SAFETY: it takes no arguments and changes nothing.
    unsafe { call(libc::SYS_getpid, []) }.unwrap_or(0) as u32
}

/// The calling thread's id, or zero if asking is forbidden.
pub fn tid() -> u32 {
    // SAFETY: it takes no arguments and changes nothing.
    unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0) as u32
}

/// Lets another thread run, where that is allowed.
pub fn yield_cpu() {
    // SAFETY: it takes no arguments and changes nothing.
    let _ = unsafe { call(libc::SYS_sched_yield, []) };
}

static PAUSE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 50_000 };

/// Sleeps for about a tenth of a millisecond, or spins where sleeping is forbidden.
pub fn pause() {
    const SPINS: usize = 4000;
    // SAFETY: it only reads the time.
    if unsafe { call(libc::SYS_nanosleep, [&raw const PAUSE as usize, 0]) } == Err(Errno(libc::EPERM)) {
        (0..SPINS).for_each(|_| core::hint::spin_loop());
    }
}

/// The same, before the kernel has any of the known filters.
pub(crate) fn pause_unchecked() {
    // SAFETY: it only reads the time.
    let _ = unsafe { call_unchecked(libc::SYS_nanosleep, [&raw const PAUSE as usize, 0]) };
}
