//! Signals are blocked and waited for, so that none can cut a patch or a save short.

use std::mem::MaybeUninit;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::time::TimeSpec;

/// The next of these blocked signals to come within `timeout`, and whether a terminal sent it.
pub fn next(signals: &SigSet, timeout: Duration) -> Option<(Signal, bool)> {
    // SAFETY: zeros are a valid `siginfo_t`.
    let mut about = unsafe { MaybeUninit::<libc::siginfo_t>::zeroed().assume_init() };
    // SAFETY: it writes only `about`.
    let number = unsafe { libc::sigtimedwait(signals.as_ref(), &raw mut about, TimeSpec::from(timeout).as_ref()) };
    let is_from_terminal = about.si_code == libc::SI_KERNEL;
    Some((Signal::try_from(number).ok()?, is_from_terminal))
}
