//! Calls that are suspended and resumed, perhaps on other threads.

use std::pin::Pin;
use std::task::{Context, Poll};

use slowcall_record::layout::call_flags::RESUMED;
use slowcall_record::{FrameEnd, Outcome, Polled, Ticks};

use super::thread_slot::{Named, ThreadSlot, Words, outcome};
use super::{Frame, FrameProfiler, Guard, global};

/// The polls of one call so far. Each is a frame on the thread that makes it.
#[derive(Debug, Default)]
pub struct Polls {
    /// The store that counted the call, or zero before its first poll.
    store: u32,
    so_far: Polled,
}

impl Polls {
    /// Whether the call has been counted and has not ended.
    pub fn is_open(&self) -> bool {
        self.store != 0
    }

    /// Opens the frame of a poll. After a reset, the rest of the call counts as a new one.
    pub fn resume(&mut self, profiler: &FrameProfiler, frame: &Frame) -> Guard {
        let current = ThreadSlot::current(&profiler.0).map_or(0, |thread_slot| thread_slot.store.number);
        let is_resumed = self.is_open() && self.store == current;
        let is_timed = if is_resumed { self.so_far.started != Ticks::ZERO } else { profiler.is_timed() };
        let (guard, now) = profiler.open(Named::Frame(frame), if is_resumed { RESUMED } else { 0 }, is_timed);
        if !is_resumed && profiler.is_enabled() {
            *self = Self { store: current, so_far: Polled { started: Ticks(now), ..Polled::default() } };
        }
        guard
    }

    /// Ends a poll that is not the last.
    pub fn pause(&mut self, mut guard: Guard) {
        let elapsed = guard.end(FrameEnd::Paused, Outcome::Returned, Words::default);
        self.so_far.busy = self.so_far.busy.saturating_add(elapsed);
        self.so_far.polls += 1;
    }

    /// Ends the last poll.
    pub fn finish(&mut self, mut guard: Guard, is_unwound: bool, describe: impl FnOnce() -> Words) {
        let earlier = std::mem::take(self).so_far;
        guard.end(FrameEnd::Finished(earlier), outcome(is_unwound), describe);
    }

    /// Ends a call between polls.
    pub fn finish_idle(
        &mut self,
        profiler: &FrameProfiler,
        frame: &Frame,
        is_unwound: bool,
        describe: impl FnOnce() -> Words,
    ) {
        if self.is_open() {
            let guard = self.resume(profiler, frame);
            // The empty frame that ends it stands in for its last poll.
            self.so_far.polls = self.so_far.polls.saturating_sub(1);
            self.finish(guard, is_unwound, describe);
        }
    }
}

/// A future that is one call of a frame. It is ranked by the time from its first poll to its last; its busy time and
/// its polls are shown beside that. If it is dropped unfinished, the call counts as unwound.
///
/// ```
/// static FETCH: slowcall::Frame = slowcall::Frame::new("fetch");
///
/// async fn fetch(url: &str) -> usize {
///     FETCH.future(async { url.len() }).describe(|| url.to_owned()).await
/// }
/// ```
#[must_use = "futures do nothing unless they are polled"]
#[derive(Debug)]
pub struct Profiled<F, D: FnOnce() -> String = fn() -> String> {
    future: F,
    call: Call<D>,
}

#[derive(Debug)]
struct Call<D: FnOnce() -> String> {
    /// `None` stands for the global one.
    profiler: Option<FrameProfiler>,
    frame: &'static Frame,
    polls: Polls,
    describe: Option<D>,
}

impl<F> Profiled<F> {
    pub(super) fn new(profiler: Option<FrameProfiler>, frame: &'static Frame, future: F) -> Self {
        Self { future, call: Call { profiler, frame, polls: Polls::default(), describe: None } }
    }

    /// Gives the call a description, which is worded at its end and only if it is among the worst.
    pub fn describe<D: FnOnce() -> String>(mut self, describe: D) -> Profiled<F, D> {
        let (profiler, polls) = (self.call.profiler.take(), std::mem::take(&mut self.call.polls));
        Profiled {
            call: Call { profiler, frame: self.call.frame, polls, describe: Some(describe) },
            future: self.future,
        }
    }
}

impl<F: Future, D: FnOnce() -> String> Future for Profiled<F, D> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        /// Ends the call if the poll panics.
        struct Polling<'a, D: FnOnce() -> String>(&'a mut Call<D>, Option<Guard>);
        impl<D: FnOnce() -> String> Drop for Polling<'_, D> {
            fn drop(&mut self) {
                self.1.take().into_iter().for_each(|guard| self.0.finish(guard, true));
            }
        }
        // SAFETY: `future` is never moved out of a pinned `Profiled`, which has no `Drop` of its own.
        let (future, call) = unsafe {
            let Self { future, call } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), call)
        };
        if cfg!(feature = "off") {
            return future.poll(context);
        }
        let guard = call.polls.resume(call.profiler.as_ref().unwrap_or_else(|| global()), call.frame);
        let mut polling = Polling(call, Some(guard));
        let result = future.poll(context);
        match polling.1.take() {
            Some(guard) if result.is_ready() => polling.0.finish(guard, false),
            guard => guard.into_iter().for_each(|guard| polling.0.polls.pause(guard)),
        }
        result
    }
}

impl<D: FnOnce() -> String> Call<D> {
    fn finish(&mut self, guard: Guard, is_unwound: bool) {
        self.polls.finish(guard, is_unwound, || Words::describing(self.describe.take()));
    }
}

impl<D: FnOnce() -> String> Drop for Call<D> {
    fn drop(&mut self) {
        if self.polls.is_open() {
            let profiler = self.profiler.as_ref().unwrap_or_else(|| global());
            self.polls.finish_idle(profiler, self.frame, true, || Words::describing(self.describe.take()));
        }
    }
}

/// A call whose suspensions can't be seen, such as a `with` block in a coroutine. It has no frame while it lasts, so
/// the frames inside it are given their path by placeholders.
#[derive(Debug)]
pub struct Span {
    started: Ticks,
    children: Ticks,
}

impl Span {
    /// Notes the time.
    pub fn begin(profiler: &FrameProfiler) -> Self {
        Self { started: Ticks(profiler.0.store().now()), children: Ticks::ZERO }
    }

    /// Opens a frame that only gives its path to those inside it.
    pub fn place(profiler: &FrameProfiler, frame: &Frame) -> Guard {
        profiler.open(Named::Frame(frame), RESUMED, false).0
    }

    /// Closes that frame.
    pub fn displace(&mut self, mut placeholder: Guard) {
        let children = placeholder.end(FrameEnd::Placeholder, Outcome::Returned, Words::default);
        self.children = self.children.saturating_add(children);
    }

    /// Records the call, under the frames that are open now.
    pub fn end(&self, profiler: &FrameProfiler, frame: &Frame, is_unwound: bool, describe: impl FnOnce() -> Words) {
        let end = FrameEnd::Backdated { started: self.started, children: self.children };
        profiler.scope(frame).end(end, outcome(is_unwound), describe);
    }
}
