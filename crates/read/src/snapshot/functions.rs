//! A function's row of the profile, with its groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use slowcall_profile::{Function, Group};
use slowcall_record::layout::{FunctionRecord, Untimed};
use slowcall_record::{Word, histogram};

use super::reader::{Reader, Totals};
use crate::catalog::Hooked;
use crate::copy::{Figures, GroupFigures, GroupTable, add, sum};

impl Reader<'_> {
    pub fn function(&self, id: u32, hooked: &Hooked, totals: &Totals) -> Function {
        let nothing = Figures::default();
        let figures = totals.functions.get(&hooked.offset).unwrap_or(&nothing);
        let mut function = hooked.function.clone();
        function.id = id;
        self.fill_counts(&mut function, hooked, figures);
        self.fill_costs(&mut function, hooked, figures);
        function.worst = figures.worst.iter().map(|worst| self.worst_call(worst, hooked, totals)).collect();
        function.groups = self.groups(&figures.groups, hooked, totals);
        let rest = &figures.groups.rest;
        function.ungrouped = (rest.calls > 0).then(|| self.group(rest, hooked, totals));
        // A call that never reached a table, such as an untimed one, may have had any key.
        if function.untimed > 0 || figures.groups.calls() < figures.timed() {
            for group in &mut function.groups {
                group.complete = false;
            }
        }
        function
    }

    fn fill_counts(&self, function: &mut Function, hooked: &Hooked, figures: &Figures) {
        let record: &FunctionRecord = self.recorder.region.at(hooked.offset);
        let without_block = record.untimed.each_ref().map(Word::get);
        let mut untimed = figures.untimed;
        for (count, more) in untimed.iter_mut().zip(without_block) {
            add(count, more);
        }
        // A span that never ended was counted when it began.
        let uncounted = sum(without_block).saturating_sub(without_block[Untimed::NeverEnded as usize]);
        function.calls = figures.calls.saturating_add(uncounted);
        function.unwound = figures.unwound;
        let reasons = Untimed::ALL.into_iter().zip(untimed).filter(|&(_, count)| count > 0);
        function.untimed_reasons =
            reasons.filter_map(|(reason, count)| Some((key_of(reason)?.into(), count))).collect();
        function.untimed = sum(function.untimed_reasons.values().copied());
    }

    fn fill_costs(&self, function: &mut Function, hooked: &Hooked, figures: &Figures) {
        let cost = |cost| self.cost(hooked.scale, cost);
        function.total = self.total(hooked.offset, figures);
        function.self_time = self.timebase.nanoseconds(figures.self_time);
        if figures.polls > 0 {
            function.polls = Some(figures.polls);
            function.busy = Some(self.timebase.nanoseconds(figures.wall_total));
        }
        function.min = cost(figures.min.unwrap_or(0).min(figures.max));
        function.max = cost(figures.max);
        let bucket = |(&bucket, &count): (&usize, &u64)| {
            let (low, high) = histogram::bounds(bucket);
            [cost(low), cost(high), count]
        };
        function.histogram = figures.histogram.iter().map(bucket).collect();
        function.fill_percentiles();
    }

    /// The groups that have keys, the costliest first.
    fn groups(&self, table: &GroupTable, hooked: &Hooked, totals: &Totals) -> Vec<Group> {
        // Different raw keys can read the same, as when a register has garbage above a narrow argument.
        let mut by_text = BTreeMap::<_, (GroupFigures, bool)>::new();
        for ((flags, notes), figures) in &table.by_key {
            let (merged, is_partial) = by_text.entry(self.catalog.key(*flags, notes)).or_default();
            *is_partial |= figures.came_late || figures.crowded_tables < table.crowded_tables;
            merged.absorb(figures.clone());
        }
        let mut groups = Vec::new();
        for ((key, number), (figures, is_partial)) in by_text {
            let mut group = self.group(&figures, hooked, totals);
            group.key = key;
            group.number = number;
            group.complete = !is_partial;
            groups.push(group);
        }
        groups.sort_by_key(|group| Reverse(group.total));
        groups
    }

    /// A group without its key.
    fn group(&self, figures: &GroupFigures, hooked: &Hooked, totals: &Totals) -> Group {
        let mut group = Group::default();
        group.calls = figures.calls;
        group.total = self.cost(hooked.scale, figures.total);
        group.max = self.cost(hooked.scale, figures.max);
        group.worst = figures.worst.as_ref().map(|worst| self.worst_call(worst, hooked, totals));
        group
    }
}

/// The stable name of a reason. Calls in flight are listed, not counted as untimed.
fn key_of(reason: Untimed) -> Option<&'static str> {
    Some(match reason {
        Untimed::Interrupted => "interrupted",
        Untimed::OutOfMemory => "out_of_memory",
        Untimed::VforkChild => "vfork_child",
        Untimed::NoClock => "no_clock",
        Untimed::TooDeep => "too_deep",
        Untimed::TailCallLoop => "tail_call_loop",
        Untimed::StackSwitch => "stack_switch",
        Untimed::CallerWithoutUnwindInfo => "caller_without_unwind_info",
        Untimed::OutOfGates => "out_of_gates",
        Untimed::CountedOnly => "counted_only",
        Untimed::ClockWentBackwards => "clock_went_backwards",
        Untimed::SamplerWentBackwards => "sampler_went_backwards",
        Untimed::CallbackFailed => "callback_failed",
        Untimed::CrossesFrame => "crosses_frame",
        Untimed::SamplingOnly => "sampling_only",
        Untimed::ProcessEnded => "process_ended",
        Untimed::NeverEnded => "never_ended",
        Untimed::NeverBegan => "never_began",
        Untimed::EndedTwice => "ended_twice",
        Untimed::KeyReused => "key_reused",
        Untimed::TooManyOpen => "too_many_open",
        Untimed::NoKey => "no_key",
        Untimed::InFlight => return None,
    })
}
