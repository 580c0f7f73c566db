//! One worst call.

use slowcall_record::layout::Worst;
use slowcall_record::{Offset, Owner, Recorder, Ticks};

use super::allowance::Allowance;
use super::sequence::read_whole;

/// A copy of a [`Worst`].
#[derive(Clone, Debug)]
pub(crate) struct WorstCopy {
    pub cost: u64,
    pub start: Ticks,
    pub elapsed: Ticks,
    pub self_time: Ticks,
    pub idle: Ticks,
    pub polls: u64,
    pub busy: Ticks,
    pub owner: Owner,
    pub node: Offset,
    pub unwound: bool,
    pub is_set_apart: bool,
    pub descriptions: Vec<u64>,
    pub late_context: Vec<u64>,
    pub explanation: Vec<u64>,
}

impl WorstCopy {
    /// Nothing for an entry that is unused, has expired, or can't be read whole.
    pub fn read(recorder: &Recorder, entry: &Worst, allowance: &Allowance) -> Option<Self> {
        if entry.cost.get() == 0 {
            return None;
        }
        let read = || Self {
            cost: entry.cost.get(),
            start: entry.start.get(),
            elapsed: entry.elapsed.get(),
            self_time: entry.self_time.get(),
            idle: entry.idle.get(),
            polls: entry.polls.get(),
            busy: entry.busy.get(),
            owner: Owner::from_word(entry.owner.get()),
            node: entry.node.get(),
            unwound: entry.unwound.get() != 0,
            descriptions: allowance.copy(recorder, &entry.descriptions),
            is_set_apart: entry.set_apart.get() != 0,
            late_context: allowance.copy(recorder, &entry.late_context),
            explanation: allowance.copy(recorder, &entry.explanation),
        };
        read_whole(&entry.sequence, read).filter(|copy| copy.cost > 0 && !recorder.header().has_expired(copy.end()))
    }

    pub fn end(&self) -> Ticks {
        self.start.saturating_add(self.elapsed)
    }

    /// Orders the costliest first, and of equals the earliest.
    pub fn rank(&self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.cost), self.start)
    }
}
