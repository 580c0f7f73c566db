//! One function's figures, still in the recorder's units.

use std::collections::{BTreeMap, HashMap};

use slowcall_record::layout::{Stats, Untimed};
use slowcall_record::{Offset, Recorder, Ticks, Word};

use super::allowance::Allowance;
use super::groups::GroupTable;
use super::sums::{add, add_ticks, sum};
use super::worst::WorstCopy;

/// Some calls of one function, and their time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub calls: u64,
    pub total: Ticks,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        add(&mut self.calls, other.calls);
        add_ticks(&mut self.total, other.total);
    }

    pub fn subtract(&mut self, other: Self) {
        self.calls = self.calls.saturating_sub(other.calls);
        self.total = self.total.saturating_sub(other.total);
    }
}

/// What a function's calls spent in each function that they called directly.
pub(crate) type Callees = HashMap<Offset, Tally>;

/// One function's figures in one block, or in several.
#[derive(Clone, Debug, Default)]
pub(crate) struct Figures {
    /// Its record in one block. Those that were made later have higher offsets.
    pub offset: Offset,
    pub calls: u64,
    pub unwound: u64,
    pub untimed: [u64; Untimed::ALL.len()],
    /// The wall time of its outermost calls.
    pub wall_total: Ticks,
    pub self_time: Ticks,
    pub sampled_total: u64,
    pub idle_total: Ticks,
    pub waited_total: Ticks,
    pub polls: u64,
    pub min: Option<u64>,
    pub max: u64,
    /// Timed calls by bucket.
    pub histogram: BTreeMap<usize, u64>,
    /// Costliest first.
    pub worst: Vec<WorstCopy>,
    pub groups: GroupTable,
    /// How many calls the recorder set apart as outliers.
    pub outliers: u64,
    pub callees: Callees,
    /// The part of `callees` that the outliers account for.
    pub outliers_callees: Callees,
}

impl Figures {
    /// The figures in a [`Stats`]. Those that the nodes hold are still to be added.
    pub(super) fn read(recorder: &Recorder, offset: Offset, allowance: &Allowance) -> Self {
        let stats: &Stats = recorder.region.at(offset);
        // The histogram is read before the figures that its writer updates earlier, so that they cover it.
        let histogram = read_histogram(stats);
        let mut worst: Vec<_> =
            recorder.worst(offset).iter().filter_map(|entry| WorstCopy::read(recorder, entry, allowance)).collect();
        worst.sort_by_key(WorstCopy::rank);
        Self {
            offset,
            histogram,
            worst,
            groups: GroupTable::read(recorder, stats, allowance),
            outliers: stats.outliers.get(),
            unwound: stats.unwound.get(),
            untimed: stats.untimed.each_ref().map(Word::get),
            calls: stats.unopened.get(),
            sampled_total: stats.sampled_total.get(),
            idle_total: stats.idle_total.get(),
            waited_total: stats.waited_total.get(),
            polls: stats.polls.get(),
            min: Some(stats.min.get()).filter(|&min| min != u64::MAX),
            max: stats.max.get(),
            ..Self::default()
        }
    }

    pub fn timed(&self) -> u64 {
        sum(self.histogram.values().copied())
    }

    pub fn absorb(&mut self, other: Self, keep: usize) {
        add(&mut self.calls, other.calls);
        add(&mut self.outliers, other.outliers);
        add(&mut self.unwound, other.unwound);
        add_ticks(&mut self.wall_total, other.wall_total);
        add_ticks(&mut self.self_time, other.self_time);
        add(&mut self.sampled_total, other.sampled_total);
        add_ticks(&mut self.idle_total, other.idle_total);
        add_ticks(&mut self.waited_total, other.waited_total);
        add(&mut self.polls, other.polls);
        for (sum, count) in self.untimed.iter_mut().zip(other.untimed) {
            add(sum, count);
        }
        self.min = self.min.into_iter().chain(other.min).min();
        self.max = self.max.max(other.max);
        for (bucket, count) in other.histogram {
            add(self.histogram.entry(bucket).or_default(), count);
        }
        self.worst.extend(other.worst);
        self.worst.sort_by_key(WorstCopy::rank);
        self.worst.truncate(keep);
        self.groups.absorb(other.groups);
        for (callee, tally) in other.callees {
            self.callees.entry(callee).or_default().add(tally);
        }
        for (callee, tally) in other.outliers_callees {
            self.outliers_callees.entry(callee).or_default().add(tally);
        }
    }
}

/// The calls in each bucket that has any. None is seen twice. One that an earlier reading had is missed only while its
/// writer is between the store that replaces it and the one that counts it.
fn read_histogram(stats: &Stats) -> BTreeMap<usize, u64> {
    let read_counts = || -> BTreeMap<_, _> {
        stats.counts[1..].iter().map(Word::get).enumerate().filter(|&(_, count)| count > 0).collect()
    };
    let pending_before = stats.pending_bucket();
    let mut histogram = read_counts();
    let mut pending = stats.pending_bucket();
    if pending != pending_before {
        // The call that was pending may have been counted just after its bucket was read.
        histogram = read_counts();
        pending = stats.pending_bucket();
    }
    if let Some(bucket) = pending {
        add(histogram.entry(bucket).or_default(), 1);
    }
    histogram
}
