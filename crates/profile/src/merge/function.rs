//! Adds up one function's figures from several profiles.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{add, add_counts, keep_distinct};
use crate::model::{Function, Group, Late};

/// The length of the worst list when a profile kept every call, and so does not show its limit.
const USUAL_KEEP: usize = 5;

pub(super) struct FunctionSum {
    function: Function,
    /// The length of the longest worst list.
    keep: usize,
    /// A call cheaper than this may rank below one that some profile did not keep.
    least_certain: u64,
}

impl FunctionSum {
    pub(super) fn new(function: Function) -> Self {
        let mut sum = Self { function: Function::default(), keep: 0, least_certain: 0 };
        sum.observe_limit(&function);
        Self { function, ..sum }
    }

    fn observe_limit(&mut self, function: &Function) {
        let kept = function.worst.len();
        let left_some_out = function.timed_calls() > kept as u64;
        self.keep = self.keep.max(if left_some_out || kept == 0 { kept } else { kept.max(USUAL_KEEP) });
        if let Some(last) = function.worst.last().filter(|_| left_some_out) {
            self.least_certain = self.least_certain.max(last.cost);
        }
    }

    pub(super) fn add(&mut self, mut other: Function) {
        self.observe_limit(&other);
        let sum = &mut self.function;
        add_groups(sum, &mut other);
        add_late(sum, &other);
        sum.min = match (sum.is_measured(), other.is_measured()) {
            (true, true) => sum.min.min(other.min),
            (true, false) => sum.min,
            (false, _) => other.min,
        };
        sum.max = sum.max.max(other.max);
        add(&mut sum.calls, other.calls);
        add(&mut sum.unwound, other.unwound);
        add(&mut sum.untimed, other.untimed);
        add(&mut sum.total, other.total);
        add(&mut sum.self_time, other.self_time);
        add_optional(&mut sum.busy, other.busy);
        add_optional(&mut sum.polls, other.polls);
        add_counts(&mut sum.untimed_reasons, other.untimed_reasons);
        sum.histogram = sum.histogram.buckets().iter().chain(other.histogram.buckets()).copied().collect();
        sum.worst.append(&mut other.worst);

        // These describe the code, not the run, so they are not added up.
        sum.role = sum.role.min(other.role);
        sum.background &= other.background;
        sum.unfollowed_calls = sum.unfollowed_calls.max(other.unfollowed_calls);
        sum.inlined = sum.inlined.take().or(other.inlined);
        sum.aliases.append(&mut other.aliases);
        keep_distinct(&mut sum.aliases);
        if sum.sampler_note.is_empty() {
            sum.sampler_note = other.sampler_note;
        }
    }

    pub(super) fn finish(self) -> Function {
        let mut function = self.function;
        function.worst.retain(|call| call.cost >= self.least_certain);
        function.worst.sort_by_key(|call| Reverse(call.cost));
        function.worst.truncate(self.keep);
        function.fill_percentiles();
        function
    }
}

fn add_optional(sum: &mut Option<u64>, figure: Option<u64>) {
    if let Some(figure) = figure {
        add(sum.get_or_insert(0), figure);
    }
}

/// It must come before the calls are added up.
fn add_late(sum: &mut Function, other: &Function) {
    if sum.late.is_none() && other.late.is_none() {
        return;
    }
    let late_of =
        |function: &Function| function.late.unwrap_or(Late { unwatched: function.timed_calls(), ..Late::default() });
    let mut late = late_of(sum);
    let more = late_of(other);
    late.threshold = late.threshold.max(more.threshold);
    add(&mut late.calls, more.calls);
    add(&mut late.total, more.total);
    add(&mut late.unwatched, more.unwatched);
    sum.late = Some(late);
}

fn add_groups(sum: &mut Function, other: &mut Function) {
    if [&*sum, other].iter().all(|function| function.groups.is_empty() && function.ungrouped.is_none()) {
        return;
    }
    let rests = [take_ungrouped(sum), take_ungrouped(other)];
    // A key that one side lacks may be among that side's ungrouped calls.
    let sum_is_whole = rests[0].is_none();
    let other_is_whole = rests[1].is_none();
    let mut others: HashMap<_, _> = other.groups.drain(..).map(|group| (group.key.clone(), group)).collect();
    for group in &mut sum.groups {
        match others.remove(&group.key) {
            Some(other) => add_group(group, other),
            None => group.complete &= other_is_whole,
        }
    }
    sum.groups.extend(others.into_values().map(|group| Group { complete: group.complete && sum_is_whole, ..group }));
    sum.groups.sort_by(|left, right| (right.total, &left.key).cmp(&(left.total, &right.key)));
    sum.ungrouped = rests.into_iter().flatten().reduce(|mut rest, other| {
        add_group(&mut rest, other);
        rest
    });
}

/// The calls that are in no group: all of them, if the function was recorded without `--by`.
fn take_ungrouped(function: &mut Function) -> Option<Group> {
    let all = function.groups.is_empty().then(|| Group {
        calls: function.timed_calls(),
        total: function.total,
        max: function.max,
        ..Group::default()
    });
    function.ungrouped.take().or(all).filter(|rest| rest.calls > 0)
}

fn add_group(sum: &mut Group, other: Group) {
    add(&mut sum.calls, other.calls);
    add(&mut sum.total, other.total);
    sum.complete &= other.complete;
    if other.max > sum.max {
        sum.max = other.max;
        sum.worst = other.worst;
    }
}
