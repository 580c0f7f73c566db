//! Signals are blocked and waited for, so that none can cut a patch or a save short.

use std::mem::MaybeUninit;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::time::TimeSpec;

/// The next of these blocked signals to come within `timeout`, and whether a terminal sent it.
pub fn next(signals: &SigSet, timeout: Duration) -> Option<(Signal, bool)> {
    let mut about = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: it writes only `about`, for which zeros are valid too.
    let (number, about) = unsafe {
        (
            libc::sigtimedwait(signals.as_ref(), about.as_mut_ptr(), TimeSpec::from(timeout).as_ref()),
            about.assume_init(),
        )
    };
    Some((Signal::try_from(number).ok()?, about.si_code == libc::SI_KERNEL))
}
