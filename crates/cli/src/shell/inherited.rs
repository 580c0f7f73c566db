//! What slowcall inherited and Rust's runtime changes before `main`: closed standard descriptors, and `SIGPIPE`.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SigHandler, Signal, signal};

use super::limits;

/// For standard input, output and error.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    for (number, was_closed) in (0..).zip(&WAS_CLOSED) {
        was_closed.store(limits::is_free_descriptor(number), Ordering::Relaxed);
    }
    // SAFETY: zeros are a valid `sigaction`.
    let mut action = unsafe { MaybeUninit::<libc::sigaction>::zeroed().assume_init() };
    // SAFETY: without a new action, it only writes `action`.
    unsafe { libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut action) };
    WAS_SIGPIPE_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
}

/// Puts those back, with the resource limits.
///
/// # Safety
///
/// It may close the standard descriptors, so it is only for a child that is about to execute a program.
pub unsafe fn restore() {
    limits::restore();
    let on_pipe = if WAS_SIGPIPE_IGNORED.load(Ordering::Relaxed) { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither disposition runs any code.
    let _ = unsafe { signal(Signal::SIGPIPE, on_pipe) };
    for (number, was_closed) in (0..).zip(&WAS_CLOSED) {
        if was_closed.load(Ordering::Relaxed) {
            // SAFETY: the caller uses the standard descriptors no more.
            unsafe { libc::close(number) };
        }
    }
}
