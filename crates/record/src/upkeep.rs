//! What a thread does now and then, rather than on every call: baselines, expiry, and rationing explanations.

use crate::layout::call_flags::FENCE;
use crate::layout::{Baseline, OVERFLOW};
use crate::worst::change;
use crate::{Closed, Word, Writer};

/// The least time between two baselines, in microseconds.
const BASELINE_INTERVAL: u64 = 100;
/// The most, which a reading that was itself interrupted would otherwise exceed.
const LONGEST_BASELINE_INTERVAL: u64 = 400;
/// Baselines take at most this fraction of a thread's time, and the explanations of short calls as much again.
const TIME_SHARE: u64 = 125;
/// How many microseconds of explanations can be saved up.
const MOST_CREDIT: u64 = 200;
/// A call of this many microseconds is explained whatever the credit.
pub(crate) const ALWAYS_EXPLAINED: u64 = 100;

/// What a thread has used of the machine: CPU nanoseconds, voluntary and involuntary switches, minor and major faults.
pub type Usage = [u64; 5];

impl Writer<'_> {
    /// Whether [`Writer::upkeep`] should run before a call begins at `now`.
    #[inline(always)]
    pub fn is_upkeep_due(&self, now: u64) -> bool {
        now >= self.block().upkeep_due.get()
    }

    /// Takes a new baseline, whose reading lasted from `began` to `now`, and lets old worst calls expire.
    #[cold]
    pub fn upkeep(&mut self, began: u64, now: u64, usage: Option<Usage>) {
        if let Some(usage) = usage {
            let baselines = &self.recorder.history(self.block_offset).baselines;
            let [latest, ..] = baselines;
            // Calls that began since the last baseline take a copy of it now, which spares every entry that work.
            for depth in (1..=self.depth()).rev().filter(|&depth| self.call(depth).flags.get() & FENCE == 0) {
                if self.call(depth).start.get() < latest.at.get() {
                    break;
                }
                if let Some(own) = baselines.get(depth) {
                    own.set(latest.at.get(), latest.usage.each_ref().map(Word::get));
                }
            }
            latest.set(now, usage);
        }
        let (shortest, longest) =
            (self.recorder.ticks(BASELINE_INTERVAL), self.recorder.ticks(LONGEST_BASELINE_INTERVAL));
        let interval = now.saturating_sub(began).saturating_mul(TIME_SHARE).max(shortest).min(longest);
        self.block().upkeep_due.set(now.saturating_add(interval));
        self.expire();
    }

    fn expire(&self) {
        let (block, before) = (self.block(), self.recorder.header().expire_before.get());
        if block.expired_before.get() == before {
            return;
        }
        block.expired_before.set(before);
        for stats in self.recorder.nodes(block).filter(|&offset| self.node(offset).parent() == OVERFLOW) {
            for entry in self.recorder.worst(stats) {
                if entry.cost.get() != 0 && entry.start.get().saturating_add(entry.elapsed.get()) < before {
                    change(&entry.sequence, || entry.cost.set(0));
                }
            }
            self.set_threshold(stats);
        }
    }

    /// What the thread had used when a call began, if a baseline is close enough to then: within a tenth of the call.
    pub(crate) fn usage_before(&self, closed: &Closed) -> Option<Usage> {
        let baselines = &self.recorder.history(self.block_offset).baselines;
        let start = closed.call.start.get();
        let baseline = if baselines[0].at.get() <= start { &baselines[0] } else { baselines.get(closed.depth)? };
        let age = start.checked_sub(baseline.at.get())?;
        (baseline.at.get() != 0 && age <= closed.elapsed / 10).then(|| baseline.usage.each_ref().map(Word::get))
    }

    /// Whether there is time to explain a call. If so, tell [`Writer::charge`] how long that took.
    pub(crate) fn may_explain(&self, closed: &Closed, now: u64) -> bool {
        let block = self.block();
        let most = self.recorder.ticks(MOST_CREDIT);
        let earned = now.saturating_sub(block.credited_at.get()) / TIME_SHARE;
        block.credited_at.add(earned * TIME_SHARE);
        let credit = block.credit.get().cast_signed().saturating_add_unsigned(earned).min(most.cast_signed());
        block.credit.set(credit.cast_unsigned());
        credit > 0 || closed.elapsed >= self.recorder.ticks(ALWAYS_EXPLAINED)
    }

    /// Takes the ticks that an explanation took off the credit.
    pub(crate) fn charge(&self, ticks: u64) {
        let (credit, most) = (&self.block().credit, self.recorder.ticks(MOST_CREDIT).cast_signed());
        credit.set(credit.get().cast_signed().saturating_sub_unsigned(ticks).max(-most).cast_unsigned());
    }
}

impl Baseline {
    fn set(&self, at: u64, usage: Usage) {
        self.usage.iter().zip(usage).for_each(|(field, value)| field.set(value));
        self.at.set(at);
    }
}
