//! The ways in which a frame ends. The library and the agent both close their frames through here.

use super::baselines::System;
use super::close::{Closed, Measure, Outcome, Polled};
use super::explanation::{Facts, Stack};
use super::frames::OpenFrame;
use super::writer::Writer;
use crate::clock::Ticks;
use crate::layout::call_flags::FRAME;
use crate::layout::{Misuse, Untimed};

/// The most bytes of a frame's description that are kept.
const LONGEST_DESCRIPTION: usize = 1024;

/// How a frame ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameEnd {
    /// It was a whole call.
    Whole,
    /// It was a poll, and its call will be resumed.
    Paused,
    /// It was its call's last poll, after these.
    Finished(Polled),
    /// It was opened only to record a call that began earlier, and that had no frame while it ran.
    Backdated {
        /// When the call began.
        started: Ticks,
        /// The time in the frames inside the call.
        children: Ticks,
    },
    /// It only gave a path to the frames inside it.
    Placeholder,
    /// It is counted, and no clock is read for it.
    Untimed,
}

/// What became of a frame that was left.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    /// It was measured. If it is notable, pass it to [`Writer::keep_frame`].
    Timed(Closed<'a>),
    /// It was a placeholder.
    Discarded {
        /// The time in the frames inside it.
        children: Ticks,
    },
    /// It was counted as untimed.
    Untimed,
}

/// What the program says of a frame that is a worst call. Any part may be empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameText<'t> {
    /// Its description.
    pub description: &'t [u8],
    /// Its callers, as [`Stack::Text`] has them.
    pub stack: &'t [u8],
    /// Where it waited, as the words of [`AwaitRow`](crate::layout::AwaitRow)s.
    pub awaits: &'t [u64],
}

impl<'a> Writer<'a> {
    /// Ends a frame at `now`. One that is not the innermost record goes untimed, and the records inside it go on.
    #[inline(always)]
    pub fn leave_frame(&mut self, frame: OpenFrame<'a>, end: FrameEnd, outcome: Outcome, now: u64) -> Left<'a> {
        let OpenFrame { call, ticket } = frame;
        // Unrecorded frames inside it are still to be left.
        let parent = self.call(ticket.depth().saturating_sub(1));
        parent.as_frame().unrecorded_frames.add(call.as_frame().unrecorded_frames.get());
        if ticket != self.top_ticket() {
            self.leave_out_of_order(ticket.depth());
            return Left::Untimed;
        }
        let measure = match end {
            FrameEnd::Whole => Measure::Wall,
            FrameEnd::Paused => Measure::Paused,
            FrameEnd::Finished(earlier) => Measure::Finished(earlier),
            FrameEnd::Backdated { started, children } => {
                call.start.set(started);
                call.children.set(children);
                Measure::Wall
            }
            FrameEnd::Placeholder => {
                self.discard_placeholder();
                return Left::Discarded { children: call.children.get() };
            }
            FrameEnd::Untimed => {
                self.leave_untimed(Untimed::SamplingOnly);
                return Left::Untimed;
            }
        };
        self.close(now, outcome, measure).map_or(Left::Untimed, Left::Timed)
    }

    #[cold]
    fn leave_out_of_order(&mut self, depth: usize) {
        if self.top().flags.get() & FRAME != 0 {
            self.recorder.misuse(Misuse::OutOfOrder);
        }
        self.abandon(depth, Untimed::CrossesFrame);
    }

    /// Keeps a notable frame. `describe` runs after the thread's usage is read, so that its work is not taken
    /// for the frame's. `native_stack` is asked if a worst call's text has no callers.
    #[inline]
    pub fn keep_frame<'t>(
        &mut self,
        closed: &Closed,
        end: &FrameEnd,
        system: &impl System,
        describe: impl FnOnce() -> FrameText<'t>,
        native_stack: impl FnOnce() -> Option<Stack<'t>>,
    ) {
        let is_backdated = matches!(end, FrameEnd::Backdated { .. });
        let permit = if is_backdated { None } else { self.permit(closed, system) };
        let text = describe();
        let notes = self.note_return(closed, |notes| {
            if !text.description.is_empty() {
                notes.text(text.description, LONGEST_DESCRIPTION);
            }
        });
        if !text.awaits.is_empty() {
            self.keep_notable(closed, notes, Some(&Facts::of_awaits(text.awaits)));
            return;
        }
        let stack = match text.stack {
            [] if closed.is_worst && (permit.is_some() || is_backdated) => native_stack(),
            [] => None,
            lines => Some(Stack::Text(lines)),
        };
        if is_backdated {
            self.keep_notable(closed, notes, Some(&Facts::of_stack_alone(stack)));
        } else {
            self.explain(permit, stack, system, |writer, facts| writer.keep_notable(closed, notes, facts));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Settings;
    use crate::memory::Offset;
    use crate::write::testing::writer;

    fn enter(writer: &mut Writer<'static>, function: Offset, now: u64) -> OpenFrame<'static> {
        let (call, ticket) = writer.prepare_frame(function, 0).unwrap();
        writer.begin(call, now);
        writer.frame(ticket).unwrap()
    }

    /// The cost of a frame from 100 to 110 that ends in this way.
    fn cost(end: FrameEnd) -> Option<u64> {
        let (mut writer, function) = writer(Settings::default());
        let frame = enter(&mut writer, function, 100);
        match writer.leave_frame(frame, end, Outcome::Returned, 110) {
            Left::Timed(closed) => Some(closed.cost),
            _ => None,
        }
    }

    #[test]
    fn a_whole_frame_costs_its_length() {
        assert_eq!(cost(FrameEnd::Whole), Some(10));
    }

    #[test]
    fn a_last_poll_costs_the_time_since_the_first() {
        assert_eq!(cost(FrameEnd::Finished(Polled { started: Ticks(40), busy: Ticks(5), polls: 1 })), Some(70));
    }

    #[test]
    fn a_backdated_frame_costs_the_time_since_its_call_began() {
        assert_eq!(cost(FrameEnd::Backdated { started: Ticks(30), children: Ticks::ZERO }), Some(80));
    }

    #[test]
    fn an_untimed_frame_has_no_cost() {
        assert_eq!(cost(FrameEnd::Untimed), None);
    }

    #[test]
    fn a_placeholder_gives_the_time_of_its_children() {
        let (mut writer, function) = writer(Settings::default());
        let placeholder = enter(&mut writer, function, 0);
        writer.open_at(function, 100);
        writer.return_at(130);
        let left = writer.leave_frame(placeholder, FrameEnd::Placeholder, Outcome::Returned, 200);
        assert!(matches!(left, Left::Discarded { children: Ticks(30) }));
    }

    #[test]
    fn a_frame_that_is_left_out_of_order_lets_the_inner_one_go_on() {
        let (mut writer, function) = writer(Settings::default());
        let outer = enter(&mut writer, function, 100);
        let inner = enter(&mut writer, function, 110);
        assert!(matches!(writer.leave_frame(outer, FrameEnd::Whole, Outcome::Returned, 120), Left::Untimed));
        let left = writer.leave_frame(inner, FrameEnd::Whole, Outcome::Returned, 150);
        assert!(matches!(left, Left::Timed(Closed { cost: 40, .. })));
    }
}
