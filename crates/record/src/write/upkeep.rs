//! What a thread does now and then, rather than on every call: baselines, expiry, and rationing explanations.

use super::baselines::System;
use super::close::Closed;
use super::writer::Writer;
use crate::clock::{Microseconds, Ticks};
use crate::layout::OVERFLOW;
use crate::memory::with_sequence;

/// The least time between two baselines.
const BASELINE_INTERVAL: Microseconds = Microseconds(50);
/// The most time between two, which a reading that was itself interrupted would otherwise exceed.
const LONGEST_BASELINE_INTERVAL: Microseconds = Microseconds(200);
/// Baselines take at most this fraction of a thread's time, and the explanations of short calls as much again.
const TIME_SHARE: u64 = 125;
/// How much time for explanations can be saved up.
const MOST_CREDIT: Microseconds = Microseconds(200);
/// A call of this length is explained whatever the credit.
pub(super) const ALWAYS_EXPLAINED: Microseconds = Microseconds(100);

impl Writer<'_> {
    /// Whether [`Writer::upkeep`] should run before a call begins at `now`.
    #[inline(always)]
    pub fn is_upkeep_due(&self, now: u64) -> bool {
        Ticks(now) >= self.block().upkeep_due.get()
    }

    /// Takes a new baseline and lets old worst calls expire, for a prepared call that was to begin at `began`. Gives
    /// the time at which it begins instead.
    #[cold]
    pub fn upkeep(&mut self, began: u64, system: &impl System) -> u64 {
        let mut began = Ticks(began);
        // First, since that may get this thread preempted.
        if self.rouse_watcher(system) {
            began = system.ticks();
        }
        self.take_baseline(system, began);
        self.expire();
        let now = system.ticks();
        let shortest = self.recorder.ticks(BASELINE_INTERVAL);
        let longest = self.recorder.ticks(LONGEST_BASELINE_INTERVAL);
        let interval = now.saturating_sub(began).saturating_mul(TIME_SHARE).max(shortest).min(longest);
        self.block().upkeep_due.set(now.saturating_add(interval));
        now.0
    }

    fn expire(&self) {
        let block = self.block();
        let before = self.recorder.header().expire_before.get();
        if block.expired_before.get() == before {
            return;
        }
        block.expired_before.set(before);
        for stats in self.recorder.nodes(block).filter(|&offset| self.node(offset).parent() == OVERFLOW) {
            for entry in self.recorder.worst(stats) {
                if entry.cost.get() != 0 && entry.start.get().saturating_add(entry.elapsed.get()) < Ticks(before) {
                    with_sequence(&entry.sequence, || entry.cost.set(0));
                }
            }
            self.set_threshold(stats);
        }
    }

    /// Whether there is time to explain a call. If so, tell [`Writer::charge`] how long that took.
    pub(super) fn may_explain(&self, closed: &Closed, now: Ticks) -> bool {
        let block = self.block();
        let most = self.recorder.ticks(MOST_CREDIT).0;
        let earned = now.saturating_sub(block.credited_at.get()) / TIME_SHARE;
        block.credited_at.add(Ticks(earned.0 * TIME_SHARE));
        let credit = block.credit.get().cast_signed().saturating_add_unsigned(earned.0).min(most.cast_signed());
        block.credit.set(credit.cast_unsigned());
        credit > 0 || closed.elapsed >= self.recorder.ticks(ALWAYS_EXPLAINED)
    }

    /// Takes the ticks that an explanation took off the credit.
    pub(super) fn charge(&self, ticks: Ticks) {
        let credit = &self.block().credit;
        let most_debt = self.recorder.ticks(MOST_CREDIT).0.cast_signed();
        let left = credit.get().cast_signed().saturating_sub_unsigned(ticks.0);
        credit.set(left.max(-most_debt).cast_unsigned());
    }
}
