//! Merges the threads' tables of groups.

use std::collections::BTreeMap;

use slowcall_record::Recorder;
use slowcall_record::layout::call_flags::FRAME;
use slowcall_record::layout::{Group, Groups, Stats};

use super::allowance::Allowance;
use super::sequence::read_whole;
use super::sums::{add, sum};
use super::worst::WorstCopy;

/// The calls that share a key, in the recorder's units.
#[derive(Clone, Debug, Default)]
pub(crate) struct GroupFigures {
    pub calls: u64,
    pub total: u64,
    pub max: u64,
    pub worst: Option<WorstCopy>,
    /// The key took another's place, so it may have had calls before.
    pub came_late: bool,
    /// In how many of the tables that have displaced a key it was found.
    pub crowded_tables: usize,
}

impl GroupFigures {
    fn figures(group: &Group) -> Self {
        Self { calls: group.calls.get(), total: group.total.get(), max: group.max.get(), ..Self::default() }
    }

    pub fn absorb(&mut self, other: Self) {
        add(&mut self.calls, other.calls);
        add(&mut self.total, other.total);
        self.max = self.max.max(other.max);
        self.worst = self.worst.take().into_iter().chain(other.worst).min_by_key(WorstCopy::rank);
        self.came_late |= other.came_late;
        self.crowded_tables += other.crowded_tables;
    }
}

/// One function's groups.
#[derive(Clone, Debug, Default)]
pub(crate) struct GroupTable {
    /// By the upper half of their calls' flags and their `FRAME` bit, and their key's notes.
    pub by_key: BTreeMap<(u32, Vec<u64>), GroupFigures>,
    /// The calls whose keys were displaced, or had no room.
    pub rest: GroupFigures,
    /// How many tables have displaced a key. One that is missing from such a table may have lost calls there.
    pub crowded_tables: usize,
}

impl GroupTable {
    pub fn read(recorder: &Recorder, stats: &Stats, allowance: &Allowance) -> Self {
        let mut rest = GroupFigures {
            calls: stats.ungrouped_calls.get(),
            total: stats.ungrouped_total.get(),
            max: stats.ungrouped_max.get(),
            ..GroupFigures::default()
        };
        if stats.groups.get() == 0 || !allowance.take(size_of::<Groups>()) {
            return Self { crowded_tables: usize::from(rest.calls > 0), rest, ..Self::default() };
        }
        let table: &Groups = recorder.region.at(stats.groups.get());
        rest.absorb(GroupFigures::figures(&table.rest));
        let crowded_tables = usize::from(rest.calls > 0);
        let read = |group: &Group| {
            let key = (group.flags.get() & (!0xffff | FRAME), allowance.copy(recorder, &group.key));
            let worst = WorstCopy::read(recorder, &group.worst, allowance);
            let came_late = group.head_start.get() != 0;
            (key, GroupFigures { worst, came_late, crowded_tables, ..GroupFigures::figures(group) })
        };
        let used = table.groups.iter().flatten().filter(|group| group.calls.get() > 0);
        let by_key = used.filter_map(|group| read_whole(&group.sequence, || read(group))).collect();
        Self { by_key, rest, crowded_tables }
    }

    /// How many calls it accounts for, under a key or not.
    pub fn calls(&self) -> u64 {
        sum(self.by_key.values().chain([&self.rest]).map(|group| group.calls))
    }

    pub fn absorb(&mut self, other: Self) {
        for (key, group) in other.by_key {
            self.by_key.entry(key).or_default().absorb(group);
        }
        self.rest.absorb(other.rest);
        self.crowded_tables += other.crowded_tables;
    }
}
