//! A future as one call of a frame.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::async_call::AsyncCall;
use super::awaits::{Ending, Label};
use super::{CallText, Frame, FrameProfiler, Guard, global};

/// A future that is one call of a frame. It is ranked by the time from its first poll to its last; its busy time and
/// its polls are shown beside that, and a worst call says at which nested futures it waited.
/// If it is dropped unfinished, the call counts as unwound.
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
    /// It is dropped first, so that the call hears of the calls inside it that are cancelled with it.
    future: F,
    call: Call<D>,
}

#[derive(Debug)]
struct Call<D: FnOnce() -> String> {
    /// `None` stands for the global one.
    profiler: Option<FrameProfiler>,
    frame: &'static Frame,
    polls: AsyncCall,
    describe: Option<D>,
}

impl<F> Profiled<F> {
    pub(super) fn new(profiler: Option<FrameProfiler>, frame: &'static Frame, future: F) -> Self {
        Self { future, call: Call { profiler, frame, polls: AsyncCall::default(), describe: None } }
    }

    /// Gives the call a description, which is worded at its end and only if it is among the worst.
    pub fn describe<D: FnOnce() -> String>(mut self, describe: D) -> Profiled<F, D> {
        let profiler = self.call.profiler.take();
        let polls = std::mem::take(&mut self.call.polls);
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
        // A macro for this would be one more dependency for every user, and would put its hidden types in the bounds of
        // the public `Unpin`.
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
        self.polls.finish(guard, Label::Frame(self.frame), is_unwound, || CallText::describing(self.describe.take()));
    }
}

impl<D: FnOnce() -> String> Drop for Call<D> {
    fn drop(&mut self) {
        if self.polls.is_open() {
            let profiler = self.profiler.as_ref().unwrap_or_else(|| global());
            let end = (Label::Frame(self.frame), Ending::Cancelled);
            self.polls.finish_idle(profiler, self.frame, end, true, || CallText::describing(self.describe.take()));
        }
    }
}
