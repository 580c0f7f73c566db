//! Calls that have no place on the stack of open calls, and so none in the tree: stretches of work, and spans.
//!
//! Such a call is kept elsewhere while it is open. When it ends, it borrows the first free record and is counted at its
//! function's home node.

use super::close::{Closed, Measure, Outcome, count_cost};
use super::writer::Writer;
use crate::clock::Ticks;
use crate::layout::call_flags::RESUMED;
use crate::layout::{Call, Untimed};
use crate::memory::Offset;

/// The [`Closed::depth`] of a detached call.
pub(super) const DETACHED: usize = 0;

impl<'a> Writer<'a> {
    /// Counts a detached call, and makes a record ready for [`Writer::annotate`] and [`Writer::close_detached`]. Where
    /// there can be none, it counts the call as untimed and gives nothing. With `RESUMED`, it was counted before.
    #[inline(always)]
    pub fn prepare_detached(&mut self, function: Offset, flags: u32, start: Ticks) -> Option<&'a Call> {
        let Some(home) = self.stats_of(function) else {
            self.recorder.count_shared(function, Untimed::OutOfMemory);
            return None;
        };
        let Some(call) = self.calls.get(self.depth() + 1) else {
            if flags & RESUMED == 0 {
                self.count(function, Untimed::TooDeep);
            } else {
                self.count_untimed(home, Untimed::TooDeep);
            }
            return None;
        };
        // Its baseline was taken before it was counted, unlike that of a call on the stack.
        call.serial.set(self.node(home).calls.get());
        self.node(home).calls.add((flags & RESUMED == 0).into());
        call.node.set(home);
        call.flags.set(flags);
        call.return_slot.set(0);
        call.start.set(start);
        call.children.set(Ticks::ZERO);
        Some(call)
    }

    /// Ends the call that [`Writer::prepare_detached`] just gave, and gives it back unless it went untimed.
    #[inline(always)]
    pub fn close_detached(&mut self, call: &'a Call, end: Ticks, outcome: Outcome) -> Option<Closed<'a>> {
        let node = self.node(call.node.get());
        let Some(elapsed) = end.checked_sub(call.start.get()) else {
            self.count_untimed(node.stats.get(), Untimed::ClockWentBackwards);
            return None;
        };
        node.total.add(elapsed);
        node.self_time.add(elapsed);
        let stats = self.stats_at(node);
        if outcome == Outcome::Unwound {
            stats.unwound.add(1);
        }
        let is_worst = count_cost(stats, elapsed.0);
        let closed = |is_for_watcher| Closed {
            call,
            elapsed,
            is_worst,
            is_for_watcher,
            is_set_apart: false,
            cost: elapsed.0,
            outcome,
            depth: DETACHED,
            measure: Measure::Wall,
        };
        // Only a long call is put in memory for the question, so that an ordinary one stays in registers.
        let is_long = elapsed > self.recorder.header().late_floor.get();
        Some(closed(is_long && self.is_for_watcher(&closed(false))))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::writer;
    use super::*;
    use crate::layout::Settings;

    #[test]
    fn a_resumed_call_that_ends_too_deep_is_not_counted_again() {
        let (mut writer, function) = writer(Settings::default());
        let span = writer.recorder().add_function(0).unwrap();
        while writer.spare_call().is_some() {
            writer.open_at(function, 100);
        }
        assert!(writer.prepare_detached(span, RESUMED, Ticks(40)).is_none());
        let stats = writer.stats(span);
        assert_eq!((stats.unopened.get(), stats.untimed[Untimed::TooDeep as usize].get()), (0, 1));
    }

    #[test]
    fn a_detached_call_leaves_the_open_calls_as_they_were() {
        let (mut writer, function) = writer(Settings::default());
        let span = writer.recorder().add_function(0).unwrap();
        writer.open_at(function, 100);
        let call = writer.prepare_detached(span, 0, Ticks(40)).unwrap();
        let closed = writer.close_detached(call, Ticks(150), Outcome::Returned).unwrap();
        assert_eq!(closed.cost, 110);
        assert_eq!(writer.stats(span).home.calls.get(), 1);
        assert_eq!(writer.return_at(200).call.children.get(), Ticks::ZERO);
    }
}
