//! Frames that end with a scope.

use std::marker::PhantomData;
use std::thread;

use slowcall_record::layout::Call;
use slowcall_record::{Closing, FrameEnd, Outcome, Ticks};

use super::frame::Named;
use super::text::{CallText, once};
use super::thread_slot::outcome;
use super::{Frame, FrameProfiler, quick, thread_slots};

/// A frame that begins in a destructor during a panic is not left by that panic.
const BEGAN_IN_PANIC: u32 = 1;
/// The quick way opened it without reading the clock.
const UNTIMED: u32 = quick::mode::TIMED as u32;

/// An open frame, which ends when this is dropped. It can't be sent to another thread or held across an `await`: use
/// [`Frame::future`](crate::Frame::future) for that.
///
/// If it is dropped while a frame inside it is still open, that one goes on, and this one is counted as untimed.
#[must_use = "the frame ends when its guard is dropped"]
pub struct Guard {
    /// The number of its frame's store, or zero if it has no frame.
    store: u32,
    /// Its depth times the size of a record, plus [`BEGAN_IN_PANIC`] and [`UNTIMED`].
    top: u32,
    on_this_thread: PhantomData<*const ()>,
}

impl Guard {
    pub(super) const INERT: Self = Self::at(0, 0);

    #[inline(always)]
    const fn at(store: u32, top: u32) -> Self {
        Self { store, top, on_this_thread: PhantomData }
    }

    pub(super) fn new(store: u32, depth: usize) -> Self {
        Self::at(store, (depth * size_of::<Call>()) as u32 | if thread::panicking() { BEGAN_IN_PANIC } else { 0 })
    }

    /// Opens a frame in a profiler that is in `mode`.
    #[inline(always)]
    pub(super) fn open<'a>(mode: u64, frame: &Frame, profiler: impl FnOnce() -> &'a FrameProfiler) -> Self {
        #[cold]
        #[inline(never)]
        fn slowly<'a>(frame: &Frame, profiler: impl FnOnce() -> &'a FrameProfiler) -> Guard {
            let profiler = profiler();
            profiler.open(Named::Frame(frame), 0, profiler.is_timed()).0
        }
        if mode == 0 {
            return Self::INERT;
        }
        let top = if mode & quick::mode::TIMED != 0 && thread::panicking() { None } else { quick::open(mode, frame) };
        top.map_or_else(|| slowly(frame, profiler), |top| Self::at((mode >> 32) as u32, top | !mode as u32 & UNTIMED))
    }

    /// Gives the call a description, which is worded at its end and only if it is among the worst.
    ///
    /// ```
    /// let frames = slowcall::FrameProfiler::new(64);
    /// let path = "orders.csv";
    /// drop(frames.frame("import").describe(|| format!("path={path}")));
    /// assert_eq!(frames.snapshot().functions[0].worst[0].description, "path=orders.csv");
    /// ```
    #[inline(always)]
    pub fn describe<F: FnOnce() -> String>(self, describe: F) -> Described<F> {
        Described { guard: self, describe: Some(describe) }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn finish(mut self, is_unwound: bool, describe: impl FnOnce() -> CallText) {
        self.end_whole(|_| is_unwound, describe);
    }

    /// Gives the time that the frame lasted, or for a placeholder that of its children.
    pub(super) fn end(&mut self, end: FrameEnd, outcome: Outcome, describe: impl FnOnce() -> CallText) -> Ticks {
        leave(std::mem::take(&mut self.store), self.top, end, outcome, None, &mut once(describe))
    }

    #[inline(always)]
    fn end_of_scope(&mut self, describe: impl FnOnce() -> CallText) {
        self.end_whole(|top| thread::panicking() && top & BEGAN_IN_PANIC == 0, describe);
    }

    #[inline(always)]
    fn end_whole(&mut self, is_unwound: impl FnOnce(u32) -> bool, describe: impl FnOnce() -> CallText) {
        #[cold]
        #[inline(never)]
        fn slowly(store: u32, top: u32, is_unwound: bool, now: Option<u64>, describe: impl FnOnce() -> CallText) {
            leave(store, top, FrameEnd::Whole, outcome(is_unwound), now, &mut once(describe));
        }
        // Out of line, so that the rest is small enough to be inlined as a guard's drop.
        #[inline(never)]
        fn timed(store: u32, top: u32, is_unwound: impl FnOnce(u32) -> bool, describe: impl FnOnce() -> CallText) {
            if is_unwound(top) {
                slowly(store, top, true, None, describe);
                return;
            }
            let now = match quick::close(store, top) {
                Closing::Done => return,
                Closing::Declined => None,
                Closing::DeclinedAt(now) => Some(now),
            };
            slowly(store, top, false, now, describe);
        }
        let store = std::mem::take(&mut self.store);
        let top = self.top;
        if !(cfg!(feature = "off") || store == 0 || (top & UNTIMED != 0 && quick::close_untimed(store, top - UNTIMED)))
        {
            timed(store, top, is_unwound, describe);
        }
    }
}

fn leave(
    store: u32,
    top: u32,
    end: FrameEnd,
    outcome: Outcome,
    now: Option<u64>,
    describe: &mut dyn FnMut() -> CallText,
) -> Ticks {
    let depth = top as usize / size_of::<Call>();
    thread_slots::in_store(store)
        .and_then(|thread_slot| Some(thread_slot.leave(thread_slot.ticket_at(depth)?, end, outcome, now, describe)))
        .unwrap_or_default()
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        self.end_of_scope(CallText::default);
    }
}

impl std::fmt::Debug for Guard {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Guard").field("is_recording", &(self.store != 0)).finish()
    }
}

/// A [`Guard`] with a description.
#[must_use = "the frame ends when its guard is dropped"]
#[derive(Debug)]
pub struct Described<F: FnOnce() -> String> {
    guard: Guard,
    describe: Option<F>,
}

impl<F: FnOnce() -> String> Drop for Described<F> {
    #[inline(always)]
    fn drop(&mut self) {
        let describe = &mut self.describe;
        self.guard.end_of_scope(|| CallText::describing(describe.take()));
    }
}
