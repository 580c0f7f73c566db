//! A profile's late calls, with each delay counted once.
//!
//! Where one chosen function calls another, both calls can be late by the same delay. It counts for the outer call, whose
//! stacks hold those of the inner one.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::{Cause, Function, Kind, Profile, WorstCall};

/// Some late calls of one function.
pub(crate) enum Counted<'a> {
    /// Those of a cause. `time` is the part of its total that lies in no other late call.
    Cause { cause: &'a Cause, time: u64 },
    /// A call that was kept, of a function whose causes have no stacks.
    Call(&'a WorstCall),
}

/// Spans overlap the calls of any thread, so they count only in a profile that has no other late calls.
pub(crate) fn each_once(profile: &Profile) -> Vec<(&Function, Counted<'_>)> {
    let of_kind = |are_spans: bool| {
        let functions = profile.functions.iter().filter(|function| (function.kind == Kind::Span) == are_spans);
        functions.flat_map(|function| all_of(function).into_iter().map(move |calls| (function, calls))).collect()
    };
    let mut all: Vec<_> = of_kind(false);
    if all.is_empty() {
        return of_kind(true);
    }
    let intervals = intervals(&all);
    let outer_calls = OuterCalls::new(profile, &intervals);
    // For each entry, the cost of its intervals, and of those among them that are inside no other.
    let mut costs = vec![(0_u128, 0_u128); all.len()];
    for (interval, is_nested) in intervals.iter().zip(nested_on_thread(&intervals)) {
        let (known, outermost) = &mut costs[interval.entry];
        *known += u128::from(interval.cost);
        if !is_nested && !outer_calls.hold(interval) {
            *outermost += u128::from(interval.cost);
        }
    }
    let mut costs = costs.into_iter();
    all.retain_mut(|(_, calls)| {
        let (known, outermost) = costs.next().unwrap_or_default();
        if let Counted::Cause { time, .. } = calls
            && outermost < known
        {
            *time = (*time as f64 * (outermost as f64 / known as f64)).round() as u64;
        }
        outermost > 0
    });
    all
}

fn all_of(function: &Function) -> Vec<Counted<'_>> {
    // A span has no stacks, so its causes say more than its few kept calls do.
    let is_whole = |cause: &Cause| cause.inside.is_some() || !cause.moments.is_empty() || function.kind == Kind::Span;
    if function.causes.iter().any(is_whole) {
        return function.causes.iter().map(|cause| Counted::Cause { cause, time: cause.total }).collect();
    }
    let threshold = function.late.filter(|late| late.calls > 0).map_or(u64::MAX, |late| late.threshold);
    let has_stacks = |call: &WorstCall| call.inside.as_ref().is_some_and(|inside| !inside.stacks.is_empty());
    let mut calls: Vec<&WorstCall> = Vec::new();
    for call in function.kept_calls().filter(|call| call.cost > threshold || has_stacks(call)) {
        if !calls.iter().any(|known| known.is_same_call(call)) {
            calls.push(call);
        }
    }
    calls.into_iter().map(Counted::Call).collect()
}

/// When a late call ran.
struct Interval<'a> {
    /// The index of the entry that it is a call of.
    entry: usize,
    function: &'a Function,
    /// The profiled calls above it. For a cause, those of its costliest call stand for all.
    callers: &'a [String],
    tid: u32,
    /// Absent where it stands for calls whose times were not kept.
    started: Option<u64>,
    cost: u64,
}

impl Interval<'_> {
    /// Two clock readings can differ a little, so a call is inside another if its middle is.
    fn middle(&self) -> Option<u64> {
        Some(self.started?.saturating_add(self.cost / 2))
    }

    fn end(&self) -> Option<u64> {
        Some(self.started?.saturating_add(self.cost))
    }

    /// Async calls overlap on one thread without being inside one another.
    fn is_async(&self) -> bool {
        self.function.busy.is_some()
    }
}

/// In order of their starts, an outer call first.
fn intervals<'a>(all: &[(&'a Function, Counted<'a>)]) -> Vec<Interval<'a>> {
    let mut intervals = Vec::new();
    for (entry, &(function, ref calls)) in all.iter().enumerate() {
        let example = match *calls {
            Counted::Cause { cause, .. } => cause.worst.as_ref().or(function.worst.first()),
            Counted::Call(call) => Some(call),
        };
        let callers = example.and_then(|call| call.path.split_last()).map_or(&[][..], |(_, callers)| callers);
        let mut add = |tid, started, cost| intervals.push(Interval { entry, function, callers, tid, started, cost });
        let usual_tid = example.map_or(0, |call| call.tid);
        match *calls {
            Counted::Call(call) => add(call.tid, Some(call.started), call.cost),
            Counted::Cause { cause, .. } if cause.moments.is_empty() => {
                add(usual_tid, None, cause.total / cause.calls.max(1));
            }
            Counted::Cause { cause, .. } => {
                cause.moments.iter().for_each(|moment| add(moment.tid, Some(moment.started), moment.cost));
            }
        }
    }
    intervals.sort_by_key(|interval| (interval.started, Reverse(interval.cost), interval.callers.len()));
    intervals
}

/// For each interval, whether its thread was in an earlier one all the while.
fn nested_on_thread(intervals: &[Interval]) -> Vec<bool> {
    let mut busy_until = HashMap::<u32, u64>::new();
    let mut nested = Vec::new();
    for interval in intervals {
        let times = interval.middle().zip(interval.end()).filter(|_| !interval.is_async());
        nested.push(times.is_some_and(|(middle, end)| {
            let until = busy_until.entry(interval.tid).or_default();
            let is_nested = middle < *until;
            *until = end.max(*until);
            is_nested
        }));
    }
    nested
}

/// What is known of the late calls that others may be in, for where one thread's intervals can't tell.
struct OuterCalls<'a> {
    by_name: HashMap<&'a str, Outer<'a>>,
    /// The name of the loop that each thread has run.
    loops: HashMap<u32, &'a str>,
}

struct Outer<'a> {
    function: &'a Function,
    /// Some of its late calls are counted without an interval, or with one that lacks their idle time.
    has_gaps: bool,
    /// Each start, with the latest end of the calls so far.
    reach: Vec<(u64, u64)>,
}

impl<'a> OuterCalls<'a> {
    fn new(profile: &'a Profile, intervals: &[Interval<'a>]) -> Self {
        let mut by_name = HashMap::new();
        for interval in intervals {
            let function = interval.function;
            let outer = by_name.entry(function.name.as_str()).or_insert_with(|| Outer::new(function));
            if let Some((start, end)) = interval.started.zip(interval.end()) {
                outer.reach.push((start, outer.reach.last().map_or(end, |&(_, latest)| latest.max(end))));
            }
        }
        let stalls = by_name.values().map(|outer| outer.function).filter(|function| function.kind == Kind::Stall);
        let names: HashMap<_, _> = stalls.map(|function| (function.id, function.name.as_str())).collect();
        let mut loops = HashMap::new();
        for thread in &profile.threads {
            loops.extend(thread.functions.iter().find_map(|share| Some((thread.tid, *names.get(&share.id)?))));
        }
        Self { by_name, loops }
    }

    fn hold(&self, inner: &Interval) -> bool {
        let callers = inner.callers.iter().map(String::as_str);
        let in_loop = self.loops.get(&inner.tid).copied().filter(|_| inner.function.kind != Kind::Stall);
        let names = callers.chain(in_loop.filter(|_| !inner.is_async())).filter(|&name| name != inner.function.name);
        names.filter_map(|name| self.by_name.get(name)).any(|outer| outer.holds(inner))
    }
}

impl<'a> Outer<'a> {
    fn new(function: &'a Function) -> Self {
        let lacks_moments = |cause: &Cause| (cause.moments.len() as u64) < cause.calls;
        let is_by_cause = matches!(all_of(function).first(), Some(Counted::Cause { .. }));
        let has_gaps =
            is_by_cause && function.causes.iter().any(lacks_moments) || function.kept_calls().any(|call| call.idle > 0);
        Self { function, has_gaps, reach: Vec::new() }
    }

    fn holds(&self, inner: &Interval) -> bool {
        // A call is at least as long as any that it makes.
        let makes_it_late = self.function.late.is_some_and(|late| inner.cost > late.threshold);
        let Some((start, middle)) = inner.started.zip(inner.middle()) else { return makes_it_late };
        let begun = &self.reach[..self.reach.partition_point(|&(outer_start, _)| outer_start <= start)];
        let is_async = inner.is_async() || self.function.busy.is_some();
        is_async && begun.last().is_some_and(|&(_, end)| middle < end) || self.has_gaps && makes_it_late
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{call, running};
    use crate::model::{Inside, Late, Moment};

    /// A function with one cause, whose calls are given as thread, start and cost. It is late above 5.
    fn function(path: &[&str], calls: &[(u32, u64, u64)]) -> Function {
        let moment = |&(tid, started, cost): &(u32, u64, u64)| Moment { tid, started, cost, ..Moment::default() };
        let path: Vec<_> = path.iter().map(|&name| name.to_owned()).collect();
        let cause = Cause {
            calls: calls.len() as u64,
            total: calls.iter().map(|call| call.2).sum(),
            moments: calls.iter().map(moment).collect(),
            inside: Some(Inside::default()),
            worst: Some(WorstCall { path: path.clone(), ..WorstCall::default() }),
            ..Cause::default()
        };
        let late = Some(Late { threshold: 5, calls: cause.calls, total: cause.total, unwatched: 0 });
        Function { name: path[path.len() - 1].clone(), late, causes: vec![cause], ..Function::default() }
    }

    fn times(functions: Vec<Function>) -> Vec<String> {
        let mut profile = Profile::default();
        profile.functions = functions;
        let text = |(function, calls): (&Function, Counted)| match calls {
            Counted::Cause { time, .. } => format!("{} {time}", function.name),
            Counted::Call(call) => format!("{} {}", function.name, call.cost),
        };
        each_once(&profile).into_iter().map(text).collect()
    }

    #[test]
    fn a_late_call_inside_another_counts_for_the_outer_one() {
        let functions = vec![function(&["a", "b"], &[(1, 105, 90)]), function(&["a"], &[(1, 100, 100)])];
        assert_eq!(times(functions), ["a 100"]);
    }

    #[test]
    fn a_cause_keeps_its_calls_that_are_inside_no_other() {
        let functions = vec![function(&["a"], &[(1, 100, 100)]), function(&["a", "b"], &[(1, 105, 90), (1, 300, 30)])];
        assert_eq!(times(functions), ["a 100", "b 30"]);
    }

    #[test]
    fn calls_of_two_threads_both_count() {
        let functions = vec![function(&["a"], &[(1, 100, 100)]), function(&["a", "b"], &[(2, 105, 90)])];
        assert_eq!(times(functions), ["a 100", "b 90"]);
    }

    #[test]
    fn an_outer_call_whose_moment_was_dropped_still_holds_its_callee() {
        let mut outer = function(&["a"], &[(1, 100, 100), (1, 300, 40)]);
        outer.causes[0].moments.pop();
        assert_eq!(times(vec![outer, function(&["a", "b"], &[(1, 305, 30)])]), ["a 140"]);
    }

    #[test]
    fn async_calls_that_only_overlap_both_count() {
        let concurrent = Function { busy: Some(1), ..function(&["a"], &[(1, 100, 100), (1, 105, 90)]) };
        assert_eq!(times(vec![concurrent]), ["a 190"]);
    }

    #[test]
    fn an_awaited_call_counts_for_the_one_that_awaits_it_on_any_thread() {
        let outer = Function { busy: Some(1), ..function(&["a"], &[(1, 100, 100)]) };
        assert_eq!(times(vec![outer, function(&["a", "b"], &[(2, 105, 90)])]), ["a 100"]);
    }

    #[test]
    fn a_span_counts_only_where_nothing_else_does() {
        let span = || Function { kind: Kind::Span, ..function(&["request"], &[(2, 90, 200)]) };
        assert_eq!(times(vec![span()]), ["request 200"]);
        assert_eq!(times(vec![span(), function(&["a"], &[(1, 100, 100)])]), ["a 100"]);
    }

    #[test]
    fn a_call_that_is_kept_twice_counts_once() {
        let call = WorstCall { cost: 70, ..call(vec![running(1, "f:1")]) };
        let causes = vec![Cause { worst: Some(call.clone()), ..Cause::default() }];
        assert_eq!(
            times(vec![Function { name: "a".into(), worst: vec![call], causes, ..Function::default() }]),
            ["a 70"]
        );
    }
}
