//! The resource limits that slowcall was started under. A program that it starts gets them unchanged.

use std::io;
use std::sync::OnceLock;

use anyhow::{Result, bail};
use nix::sys::signal::{SigHandler, Signal, signal};

/// The id by which `prlimit` knows its caller.
const THIS_PROCESS: u32 = 0;

/// The limit on open files, from before it was raised.
static INHERITED_OPEN_FILES: OnceLock<libc::rlimit> = OnceLock::new();

/// Makes a write past the limit on file size an error rather than slowcall's end, and takes all the descriptors that
/// the hard limit allows.
pub fn adapt() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    // SAFETY: the handler does nothing. `exec` resets a handled signal and keeps an ignored one, so a program starts
    // with the disposition that slowcall was given.
    unsafe {
        if matches!(signal(Signal::SIGXFSZ, SigHandler::Handler(do_nothing)), Ok(SigHandler::SigIgn)) {
            let _ = signal(Signal::SIGXFSZ, SigHandler::SigIgn);
        }
    }
    if let Ok(inherited) = open_files_of(THIS_PROCESS) {
        INHERITED_OPEN_FILES.get_or_init(|| inherited);
        set_open_files(&libc::rlimit { rlim_cur: inherited.rlim_max, ..inherited });
    }
}

/// Undoes [`adapt`], in a child that is about to execute a program.
pub(super) fn restore() {
    if let Some(inherited) = INHERITED_OPEN_FILES.get() {
        set_open_files(inherited);
    }
}

/// How many more descriptors slowcall can open, counted up to `enough`. Each one costs a system call.
pub fn free_descriptors(enough: usize) -> usize {
    let limit = open_files_of(THIS_PROCESS).map_or(u64::MAX, |limit| limit.rlim_cur);
    let numbers = 0..i32::try_from(limit).unwrap_or(i32::MAX);
    numbers.filter(|&number| is_free_descriptor(number)).take(enough).count()
}

pub(super) fn is_free_descriptor(number: i32) -> bool {
    // SAFETY: it only asks whether the number is in use.
    unsafe { libc::fcntl(number, libc::F_GETFD) == -1 }
}

/// Fails unless that many descriptors are free. A file that can't be opened later would pass for a missing one.
pub fn require_descriptors(needed: usize) -> Result<()> {
    let free = free_descriptors(needed);
    if free < needed {
        let limit = open_files_of(THIS_PROCESS)?.rlim_cur;
        let least = limit + (needed - free) as u64;
        bail!("the limit of {limit} open files leaves too few descriptors; raise `ulimit -n` to at least {least}");
    }
    Ok(())
}

/// Whether another process has used up its descriptors.
pub fn is_out_of_descriptors(pid: u32) -> bool {
    open_files_of(pid).is_ok_and(|limit| unlisted_descriptors(&format!("/proc/{pid}/fd"), limit.rlim_cur) == 0)
}

/// As [`free_descriptors`], where thousands are wanted. It needs `/proc`, and counts the descriptor that lists it as used.
pub fn all_free_descriptors() -> u64 {
    open_files_of(THIS_PROCESS).map_or(u64::MAX, |limit| unlisted_descriptors("/proc/self/fd", limit.rlim_cur))
}

/// How many of the numbers below `limit` a folder of descriptors lacks.
fn unlisted_descriptors(folder: &str, limit: u64) -> u64 {
    let numbers = slowcall_process::numbers_in(folder.as_ref());
    limit.saturating_sub(numbers.into_iter().filter(|&number| u64::from(number) < limit).count() as u64)
}

/// The way out, if a message quotes the system's words for a limit that was reached.
pub fn remedy(message: &str) -> Option<&'static str> {
    let remedies = [
        (libc::EMFILE, "raise the limit on open files, `ulimit -n`"),
        (libc::EFBIG, "raise the limit on file size, `ulimit -f`"),
        (libc::ENOSPC, "the disk is full, so free some space or write elsewhere"),
    ];
    let is_quoted = |code| message.contains(&io::Error::from_raw_os_error(code).to_string());
    remedies.into_iter().find(|&(code, _)| is_quoted(code)).map(|(_, remedy)| remedy)
}

fn open_files_of(pid: u32) -> io::Result<libc::rlimit> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes only `limit`.
    match unsafe { libc::prlimit(pid.cast_signed(), libc::RLIMIT_NOFILE, std::ptr::null(), &raw mut limit) } {
        0 => Ok(limit),
        _ => Err(io::Error::last_os_error()),
    }
}

fn set_open_files(limit: &libc::rlimit) {
    // SAFETY: it only reads `limit`.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, limit) };
}
