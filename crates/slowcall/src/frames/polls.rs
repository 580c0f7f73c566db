//! Calls that are suspended and resumed, perhaps on other threads.

use slowcall_record::layout::call_flags::RESUMED;
use slowcall_record::{FrameEnd, Outcome, Polled, Ticks};

use super::frame::Named;
use super::thread_slot::outcome;
use super::{CallText, Frame, FrameProfiler, Guard, thread_slots};

/// The polls of one call so far. Each is a frame on the thread that makes it.
#[derive(Debug, Default)]
pub struct Polls {
    /// The store that counted the call, or zero before its first poll.
    store: u32,
    so_far: Polled,
}

impl Polls {
    /// Whether the call has been counted and has not ended.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.store != 0
    }

    /// Opens the frame of a poll. After a reset, the rest of the call counts as a new one.
    pub fn resume(&mut self, profiler: &FrameProfiler, frame: &Frame) -> Guard {
        self.start(profiler, frame).0
    }

    /// The same, with the time at which the poll began, or zero if it is not timed.
    #[inline(always)]
    pub(super) fn start(&mut self, profiler: &FrameProfiler, frame: &Frame) -> (Guard, Ticks) {
        if !profiler.is_enabled() {
            return (Guard::INERT, Ticks::ZERO);
        }
        let thread_slot = thread_slots::current(&profiler.0);
        let current = thread_slot.as_ref().map_or(0, |thread_slot| thread_slot.store.number);
        let is_resumed = self.is_open() && self.store == current;
        let is_timed = if is_resumed { self.so_far.started != Ticks::ZERO } else { profiler.is_timed() };
        let flags = if is_resumed { RESUMED } else { 0 };
        let (guard, now) = profiler.open_in(thread_slot.as_deref(), Named::Frame(frame), flags, is_timed);
        if !is_resumed {
            *self = Self { store: current, so_far: Polled { started: Ticks(now), ..Polled::default() } };
        }
        (guard, Ticks(now))
    }

    /// The number of the store that counted the call.
    #[inline]
    pub(super) fn store(&self) -> u32 {
        self.store
    }

    #[inline]
    pub(super) fn so_far(&self) -> &Polled {
        &self.so_far
    }

    /// Lets the empty frame that ends a call between polls stand in for its last poll.
    pub(super) fn uncount_poll(&mut self) {
        self.so_far.polls = self.so_far.polls.saturating_sub(1);
    }

    /// Ends a poll that is not the last.
    pub fn pause(&mut self, mut guard: Guard) {
        let elapsed = guard.end(FrameEnd::Paused, Outcome::Returned, CallText::default);
        self.so_far.busy = self.so_far.busy.saturating_add(elapsed);
        self.so_far.polls += 1;
    }

    /// Ends the last poll, and gives the time that it took.
    pub fn finish(&mut self, mut guard: Guard, is_unwound: bool, describe: impl FnOnce() -> CallText) -> Ticks {
        let earlier = std::mem::take(self).so_far;
        guard.end(FrameEnd::Finished(earlier), outcome(is_unwound), describe)
    }

    /// Ends a call between polls.
    pub fn finish_idle(
        &mut self,
        profiler: &FrameProfiler,
        frame: &Frame,
        is_unwound: bool,
        describe: impl FnOnce() -> CallText,
    ) {
        if self.is_open() {
            let guard = self.resume(profiler, frame);
            self.uncount_poll();
            self.finish(guard, is_unwound, describe);
        }
    }
}
