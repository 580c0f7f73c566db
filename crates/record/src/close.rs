//! The accounting when a call ends.

use crate::layout::call_flags::{DEAD, FOLDED, FOLDED_RECURSION, IDLED, UNUSUAL};
use crate::layout::{Call, Function, Node, ROOT, Stats, Untimed, function_flags};
use crate::writer::CALL;
use crate::{Writer, histogram};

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
    Finished {
        /// When its first poll began.
        started: u64,
        /// The ticks in its earlier polls.
        busy: u64,
        /// How many those were.
        polls: u64,
    },
}

/// A call that has just closed. Its record stays as it is until the next call is prepared.
#[derive(Clone, Copy)]
pub struct Closed<'a> {
    /// Its record.
    pub call: &'a Call,
    /// The ticks since that was opened.
    pub elapsed: u64,
    /// Whether it belongs on its function's worst list, where [`Writer::keep`] puts it.
    pub is_worst: bool,
    /// What it cost.
    pub cost: u64,
    /// How it ended.
    pub outcome: Outcome,
    pub(crate) is_set_apart: bool,
    pub(crate) depth: usize,
    pub(crate) measure: Measure,
}

impl<'a> Writer<'a> {
    /// Closes the innermost call, and gives it back unless it went untimed.
    #[inline(always)]
    pub fn close(&mut self, now: u64, outcome: Outcome, measure: Measure) -> Option<Closed<'a>> {
        let depth = self.depth();
        let (call, parent) = (self.call(depth), self.call(depth.checked_sub(1)?));
        let Some(elapsed) = now.checked_sub(call.start.get()) else {
            self.abandon(depth, Untimed::ClockWentBackwards);
            return None;
        };
        // Popped first: a writer that is cut off here leaves the call untimed, and never counts it twice.
        self.block().top.set((depth as u32 - 1) * CALL);
        let (node, flags) = (self.node(call.node.get()), call.flags.get());
        let stats = self.stats_at(node);
        node.self_time.add(elapsed.saturating_sub(call.children.get()));
        parent.children.add(elapsed);
        let cost = if flags & UNUSUAL == 0 && measure == Measure::Wall {
            node.total.add(elapsed);
            elapsed
        } else {
            self.close_unusual(call, parent, now, measure)
        };
        let mut closed = Closed { call, elapsed, is_worst: false, is_set_apart: false, cost, outcome, depth, measure };
        if measure != Measure::Paused {
            if cost < stats.min.get() {
                stats.min.set(cost);
            }
            closed.is_worst = cost > stats.threshold.get();
            if closed.is_worst && cost > stats.max.get() {
                stats.max.set(cost);
            }
            if let Some(bucket) = stats.histogram.get(histogram::bucket(cost)) {
                bucket.add(1);
            }
            if outcome == Outcome::Unwound {
                stats.unwound.add(1);
            }
        }
        if elapsed > self.long_call() {
            if depth > 1 {
                self.remember_span(call, elapsed);
            }
            // The record of a call in several polls knows only the callees of the last.
            if node.child.get() != 0 && matches!(measure, Measure::Wall | Measure::Sampled(_)) {
                closed.is_set_apart = self.set_apart(call, stats, cost);
            }
        }
        Some(closed)
    }

    #[cold]
    fn close_unusual(&mut self, call: &Call, parent: &Call, now: u64, measure: Measure) -> u64 {
        let (node, flags, elapsed) = (self.node(call.node.get()), call.flags.get(), now.wrapping_sub(call.start.get()));
        if flags & FOLDED_RECURSION == 0 {
            node.total.add(elapsed);
        }
        if flags & FOLDED != 0 && parent.node.get() == ROOT {
            self.block().overflow_total.add(elapsed);
        }
        let idle = self.idle_of(call);
        if self.recorder.region.at::<Function>(node.function()).flags.get() & function_flags::IDLE != 0 {
            self.excuse_callers(elapsed.saturating_sub(idle));
        }
        if parent.flags.get() & DEAD != 0 {
            self.remove_dead();
        }
        cost_of(self.stats_at(node), is_outermost(node, flags), elapsed, idle, now, measure)
    }

    pub(crate) fn idle_of(&self, call: &Call) -> u64 {
        if call.flags.get() & IDLED == 0 { 0 } else { self.cold(call).idle.get() }
    }

    fn excuse_callers(&self, idle: u64) {
        for caller in self.open_calls() {
            self.cold(caller).idle.set(self.idle_of(caller).wrapping_add(idle));
            caller.flags.set(caller.flags.get() | IDLED | UNUSUAL);
        }
    }
}

/// Works out a cost, and notes how it differs from the wall time that the tree took.
fn cost_of(stats: &Stats, is_outermost: bool, elapsed: u64, idle: u64, now: u64, measure: Measure) -> u64 {
    let once = |amount: u64| if is_outermost { amount } else { 0 };
    match measure {
        Measure::Wall => {
            stats.idle_total.add(once(idle));
            elapsed.saturating_sub(idle)
        }
        Measure::Sampled(cost) => {
            stats.sampled_total.add(once(cost));
            cost
        }
        Measure::Paused => 0,
        Measure::Finished { started, busy, polls } => {
            let cost = now.saturating_sub(started);
            stats.polls.add(polls.wrapping_add(1));
            stats.waited_total.add(once(cost.saturating_sub(busy.saturating_add(elapsed))));
            cost
        }
    }
}

fn is_outermost(node: &Node, flags: u32) -> bool {
    node.recursive.get() == 0 && flags & FOLDED_RECURSION == 0
}
