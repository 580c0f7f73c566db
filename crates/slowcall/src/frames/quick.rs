//! The way that most guarded frames take: a thread's shortcut into the store that it last used.
//!
//! Whatever is unusual is left to the thread's [`ThreadSlot`](super::thread_slot::ThreadSlot), which then sets
//! the shortcut up again.

use std::cell::Cell;
use std::mem::MaybeUninit;

use slowcall_record::{Closing, Shortcut, clock};

use super::{Frame, host};

/// A profiler's store and settings in one word: the store's number above these bits. It is zero while that is off.
pub(super) mod mode {
    pub const ENABLED: u64 = 1;
    pub const TIMED: u64 = 2;
}

struct Quick {
    /// The mode that the shortcut was made for, or [`NONE`].
    mode: Cell<u64>,
    /// Set whenever there is a mode.
    shortcut: Cell<MaybeUninit<Shortcut<'static>>>,
}

/// No store has the number zero, and no mode has this bit.
const NONE: u64 = 4;

thread_local! {
    static QUICK: Quick = const { Quick { mode: Cell::new(NONE), shortcut: Cell::new(MaybeUninit::uninit()) } };
}

/// # Safety
/// The shortcut's store must keep time by the CPU's counter. [`forget`] must be called before that store is freed,
/// and before any foreign code runs within a method of the shortcut's writer.
pub(super) unsafe fn remember(mode: u64, shortcut: Shortcut<'static>) {
    QUICK.with(|quick| {
        quick.shortcut.set(MaybeUninit::new(shortcut));
        quick.mode.set(mode);
    });
}

pub(super) fn forget() {
    QUICK.with(|quick| quick.mode.set(NONE));
}

#[inline(always)]
fn with_shortcut<T>(is_valid: impl FnOnce(u64) -> bool, work: impl FnOnce(&Shortcut) -> T) -> Option<T> {
    // SAFETY: the thread outlives this call.
    let quick = unsafe { &*QUICK.with(std::ptr::from_ref) };
    // SAFETY: no valid mode is `NONE`, so `remember` has set the shortcut, and `work` does not call that.
    is_valid(quick.mode.get()).then(|| work(unsafe { (*quick.shortcut.as_ptr()).assume_init_ref() }))
}

/// Opens a frame in the profiler that is in `mode`, and gives its place on the stack.
#[inline(always)]
pub(super) fn open(mode: u64, frame: &Frame) -> Option<u32> {
    let function = frame.known_record((mode >> 32) as u32)?;
    let now = || if mode & mode::TIMED == 0 { 0 } else { clock::counter() };
    with_shortcut(|own| own == mode && host::get().is_none(), |shortcut| shortcut.open(function, now))?
}

/// Closes the frame at `top` in the store with this number, which is not zero. See [`Shortcut::close`].
#[inline(always)]
pub(super) fn close(store: u32, top: u32) -> Closing {
    with_shortcut(|own| (own >> 32) as u32 == store, |shortcut| shortcut.close(top, clock::counter))
        .unwrap_or(Closing::Declined)
}

/// The same for a frame that [`open`] left untimed. Says whether it closed it.
#[inline(always)]
pub(super) fn close_untimed(store: u32, top: u32) -> bool {
    with_shortcut(|own| (own >> 32) as u32 == store, |shortcut| shortcut.close_untimed(top)) == Some(true)
}
