//! Calls that are recorded only when they end.

use slowcall_record::layout::call_flags::RESUMED;
use slowcall_record::{FrameEnd, Outcome, Ticks};

use super::frame::Named;
use super::thread_slot::outcome;
use super::{CallText, Frame, FrameProfiler, Guard};

/// A call whose suspensions can't be seen, such as a `with` block in a coroutine. It has no frame while it lasts, so
/// the frames inside it are given their path by placeholders.
#[derive(Debug)]
pub struct BackdatedCall {
    started: Ticks,
    children: Ticks,
}

impl BackdatedCall {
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
        let children = placeholder.end(FrameEnd::Placeholder, Outcome::Returned, CallText::default);
        self.children = self.children.saturating_add(children);
    }

    /// Records the call, under the frames that are open now.
    pub fn end(&self, profiler: &FrameProfiler, frame: &Frame, is_unwound: bool, describe: impl FnOnce() -> CallText) {
        let end = FrameEnd::Backdated { started: self.started, children: self.children };
        profiler.scope(frame).end(end, outcome(is_unwound), describe);
    }
}
