//! How much wall time there is to explain.

use super::cause::Comparison;
use crate::model::{CostKind, Function, WorstCall};

/// An interrupt is charged to whatever it interrupts, so a shorter delay proves nothing about that code.
const LONGEST_INTERRUPT: u64 = 500_000;

#[derive(Clone, Copy)]
pub(super) struct Delay {
    /// All of the call but its idle time.
    pub(super) active: u64,
    /// The part of `active` that a median call would not have taken.
    pub(super) excess: u64,
    /// The part of `active` that the sampler did not charge, wherever it was spent.
    pub(super) uncharged: u64,
}

impl Delay {
    /// `None` where wall time says nothing about the cost: for allocations, or the CPU time of a call that mostly slept.
    pub(super) fn of(function: &Function, call: &WorstCall, comparison: Comparison) -> Option<Self> {
        let active = call.wall(function)?.saturating_sub(call.idle);
        let uncharged = match function.cost_kind() {
            CostKind::WallTime => 0,
            CostKind::CpuTime => active.saturating_sub(call.os?.cpu),
            CostKind::Other => return None,
        };
        if uncharged > active / 4 {
            return None;
        }
        let usual = (active as f64 / comparison.ratio()) as u64;
        Some(Self { active, excess: active.saturating_sub(usual), uncharged })
    }

    /// The time of a median call.
    pub(super) fn usual(self) -> u64 {
        self.active - self.excess
    }

    /// Whether so much sampled time is clearly more than a usual call could have spent in one place.
    pub(super) fn is_beyond_chance(self, time: u64) -> bool {
        time.saturating_sub(self.usual()) >= LONGEST_INTERRUPT.max(self.usual() / 2)
    }

    /// Whether so much time is more than an interrupt or a slow moment of the machine would account for.
    pub(super) fn is_beyond_noise(self, time: u64) -> bool {
        time.saturating_sub(self.usual()) >= LONGEST_INTERRUPT.max(self.usual())
    }
}
