//! The accounting when a call ends.

use super::writer::{CALL, Writer};
use crate::clock::Ticks;
use crate::layout::call_flags::{DEAD, FOLDED, FOLDED_RECURSION, IDLED, UNUSUAL};
use crate::layout::{Call, FunctionRecord, Node, ROOT, Stats, Untimed, function_flags};

/// How a timed call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// In the ordinary way.
    Returned,
    /// By an exception, a panic, a `longjmp` or the end of its thread.
    Unwound,
}

/// What a call's cost is. The tree takes its wall time in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Its wall time, less that in idle functions.
    Wall,
    /// What its sampler says.
    Sampled(u64),
    /// None yet: this was one poll, and the call will be resumed.
    Paused,
    /// The time since its first poll, this being its last.
    Finished(Polled),
}

/// The polls that a call has had so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Polled {
    /// When the first began.
    pub started: Ticks,
    /// The time inside them.
    pub busy: Ticks,
    /// How many they were.
    pub polls: u64,
}

/// A call that has just closed. Its record stays as it is until the next call is prepared.
#[derive(Clone, Copy)]
pub struct Closed<'a> {
    /// Its record.
    pub call: &'a Call,
    /// The time since that record was opened.
    pub elapsed: Ticks,
    /// Whether it belongs on its function's worst list, where [`Writer::keep`] puts it.
    pub is_worst: bool,
    /// Whether it may be late, and so belongs in the log where [`Writer::log_late`] puts it.
    pub is_for_watcher: bool,
    /// What it cost, in ticks or in its sampler's unit.
    pub cost: u64,
    /// How it ended.
    pub outcome: Outcome,
    pub(super) is_set_apart: bool,
    pub(super) depth: usize,
    pub(super) measure: Measure,
}

impl Closed<'_> {
    /// Whether it is to be described and explained, for the worst list or for the watcher.
    #[inline(always)]
    pub fn is_notable(&self) -> bool {
        self.is_worst || self.is_for_watcher
    }
}

impl<'a> Writer<'a> {
    /// Closes the innermost call, and gives it back unless it went untimed.
    #[inline(always)]
    pub fn close(&mut self, now: u64, outcome: Outcome, measure: Measure) -> Option<Closed<'a>> {
        let depth = self.depth();
        let now = Ticks(now);
        let call = self.call(depth);
        let parent = self.call(depth.checked_sub(1)?);
        let Some(elapsed) = now.checked_sub(call.start.get()) else {
            self.abandon(depth, Untimed::ClockWentBackwards);
            return None;
        };
        // Popped first: a writer that is cut off here leaves the call untimed, and never counts it twice.
        self.block().top.set((depth as u32 - 1) * CALL);
        let node = self.node(call.node.get());
        let flags = call.flags.get();
        let stats = self.stats_at(node);
        node.self_time.add(elapsed.saturating_sub(call.children.get()));
        parent.children.add(elapsed);
        let cost = if flags & UNUSUAL == 0 && measure == Measure::Wall {
            node.total.add(elapsed);
            elapsed.0
        } else {
            self.close_unusual(call, parent, now, measure)
        };
        let mut closed = Closed {
            call,
            elapsed,
            is_worst: false,
            is_for_watcher: false,
            is_set_apart: false,
            cost,
            outcome,
            depth,
            measure,
        };
        if measure != Measure::Paused {
            closed.is_worst = count_cost(stats, cost);
            if outcome == Outcome::Unwound {
                stats.unwound.add(1);
            }
        }
        if elapsed > self.long_call() {
            if depth > 1 {
                self.remember_long_call(call, elapsed);
            }
            // The record of a call in several polls knows only the callees of the last.
            if node.child.get() != 0 && matches!(measure, Measure::Wall | Measure::Sampled(_)) {
                closed.is_set_apart = self.set_apart(call, stats, cost);
            }
        }
        if elapsed > self.long_call() || matches!(measure, Measure::Finished(_)) {
            closed.is_for_watcher = self.is_for_watcher(&closed);
        }
        Some(closed)
    }

    /// The rest of the accounting for a call that is not plainly timed. Gives its cost.
    #[cold]
    fn close_unusual(&mut self, call: &Call, parent: &Call, now: Ticks, measure: Measure) -> u64 {
        let node = self.node(call.node.get());
        let flags = call.flags.get();
        let elapsed = now.wrapping_sub(call.start.get());
        if flags & FOLDED_RECURSION == 0 {
            node.total.add(elapsed);
        }
        if flags & FOLDED != 0 && parent.node.get() == ROOT {
            self.block().overflow_total.add(elapsed);
        }
        let idle = self.idle_of(call);
        if self.recorder.region.at::<FunctionRecord>(node.function()).flags.get() & function_flags::IDLE != 0 {
            self.excuse_callers(elapsed.saturating_sub(idle));
        }
        if parent.flags.get() & DEAD != 0 {
            self.remove_dead();
        }
        // The function's totals say how its costs differ from the wall time that the tree took. An inner call of a
        // recursion adds nothing to them, since the outermost holds its time too.
        let stats = self.stats_at(node);
        let is_outermost = is_outermost(node, flags);
        match measure {
            Measure::Wall => {
                if is_outermost {
                    stats.idle_total.add(idle);
                }
                elapsed.saturating_sub(idle).0
            }
            Measure::Sampled(cost) => {
                if is_outermost {
                    stats.sampled_total.add(cost);
                }
                cost
            }
            Measure::Paused => 0,
            Measure::Finished(earlier) => {
                let whole = now.saturating_sub(earlier.started);
                stats.polls.add(earlier.polls.wrapping_add(1));
                if is_outermost {
                    stats.waited_total.add(whole.saturating_sub(earlier.busy.saturating_add(elapsed)));
                }
                whole.0
            }
        }
    }

    /// The time that a call has spent in idle functions.
    pub(super) fn idle_of(&self, call: &Call) -> Ticks {
        if call.flags.get() & IDLED == 0 { Ticks::ZERO } else { self.cold(call).idle.get() }
    }

    /// Takes an idle function's time off the cost of every open call.
    fn excuse_callers(&self, idle: Ticks) {
        for caller in self.open_calls() {
            self.cold(caller).idle.set(self.idle_of(caller).wrapping_add(idle));
            caller.flags.set(caller.flags.get() | IDLED | UNUSUAL);
        }
    }
}

/// Adds a cost to its function's distribution, and says whether it is among the worst.
#[inline(always)]
pub(super) fn count_cost(stats: &Stats, cost: u64) -> bool {
    if cost < stats.min.get() {
        stats.min.set(cost);
    }
    let is_worst = cost > stats.threshold.get();
    if is_worst && cost > stats.max.get() {
        stats.max.set(cost);
    }
    stats.count(cost);
    is_worst
}

pub(super) fn is_outermost(node: &Node, flags: u32) -> bool {
    node.recursive.get() == 0 && flags & FOLDED_RECURSION == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Settings;
    use crate::write::testing::writer;

    #[test]
    fn self_time_leaves_out_the_children() {
        let (mut writer, function) = writer(Settings::default());
        writer.open_at(function, 100);
        writer.open_at(function, 110);
        writer.return_at(140);
        let outer = writer.return_at(200);
        assert_eq!(writer.node(outer.call.node.get()).self_time.get(), Ticks(70));
    }

    #[test]
    fn the_histogram_has_short_calls_and_long_ones_up_to_the_latest() {
        let (mut writer, function) = writer(Settings::default());
        for cost in [7, 1 << 20, 0, 7, 9] {
            writer.open_at(function, 100);
            writer.return_at(100 + cost);
        }
        let used: Vec<_> = writer.stats(function).histogram().filter(|&(_, count)| count > 0).collect();
        assert_eq!(used, [(0, 1), (7, 2), (9, 1), (crate::histogram::bucket(1 << 20), 1)]);
    }

    #[test]
    fn a_clock_that_goes_backwards_leaves_the_call_untimed() {
        let (mut writer, function) = writer(Settings::default());
        writer.open_at(function, 100);
        assert!(writer.close(99, Outcome::Returned, Measure::Wall).is_none());
        assert_eq!(writer.stats(function).untimed[Untimed::ClockWentBackwards as usize].get(), 1);
    }

    #[test]
    fn time_in_an_idle_function_is_no_part_of_its_callers_cost() {
        let (mut writer, function) = writer(Settings::default());
        let idle = writer.recorder().add_function(function_flags::IDLE).unwrap();
        writer.open_at(function, 100);
        let call = writer.prepare(idle, UNUSUAL).unwrap();
        writer.begin(call, 110);
        writer.return_at(190);
        assert_eq!(writer.return_at(200).cost, 20);
    }

    #[test]
    fn a_recursion_adds_its_sampled_cost_once() {
        let (mut writer, function) = writer(Settings::default());
        writer.open_at(function, 1);
        writer.open_at(function, 2);
        writer.close(3, Outcome::Returned, Measure::Sampled(5));
        writer.close(4, Outcome::Returned, Measure::Sampled(8));
        assert_eq!(writer.stats(function).sampled_total.get(), 8);
    }
}
