//! Which of a slow call's direct callees, or its own code, took the time.

use std::cmp::Reverse;

use super::cause::{CallCount, CalleeKind, Cause, Comparison, Place, Site};
use super::delay::Delay;
use super::descent::Descent;
use super::index::Index;
use crate::model::{Child, Function, WorstCall};

/// A direct callee or the call's own code, with how much longer than usual it took.
struct Candidate<'a> {
    /// `None` for the call's own code.
    child: Option<&'a Child>,
    time: u64,
    extra: u64,
}

/// The one or two sites that took at least half of the excess, longest first. Empty if the time is spread wider.
pub(super) fn sites(function: &Function, call: &WorstCall, delay: Delay, index: &Index) -> Vec<Site> {
    let descent = Descent::new(function, call, delay, index);
    // A mean can be raised by other slow calls, but no part of a usual call is longer than the whole.
    let extra = |time: u64, usual: u64| time.saturating_sub(usual.min(delay.usual())).saturating_sub(delay.uncharged);
    let mut candidates = Vec::new();
    for child in &call.children {
        if index.kind(&child.name, child.id) != CalleeKind::Idle {
            let time = descent.active_time(child);
            candidates.push(Candidate { child: Some(child), time, extra: extra(time, child.usual_total) });
        }
    }
    if let Some(time) = call.self_time {
        let other_calls = function.timed_calls().saturating_sub(1).max(1);
        let usual = function.self_time.saturating_sub(time) / other_calls;
        candidates.push(Candidate { child: None, time, extra: extra(time, usual) });
    }

    let sites = leading(candidates, delay).into_iter().map(|candidate| match candidate.child {
        Some(child) => descent.site_under(child, candidate.extra),
        None => Site { place: Place::OwnCode, time: candidate.time, is_lower_bound: false },
    });
    sites.collect()
}

fn leading(mut candidates: Vec<Candidate>, delay: Delay) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| Reverse(candidate.extra));
    let half = delay.excess.div_ceil(2).max(1);
    let extra = |rank: usize| candidates.get(rank).map_or(0, |candidate| candidate.extra);
    let count = if extra(0) >= half && extra(1) < delay.excess.div_ceil(4) {
        1
    } else if extra(0).saturating_add(extra(1)) >= half {
        2
    } else {
        0
    };
    candidates.truncate(count);
    candidates
}

/// For a cost that is not a time: the callee with the most calls above the usual, if those rose about as the cost did.
pub(super) fn most_repeated(function: &Function, call: &WorstCall, comparison: Comparison) -> Option<Cause> {
    if comparison == Comparison::OnlyCall {
        return None;
    }
    let least_rise = match comparison {
        Comparison::Medians(ratio) => ratio / 4.0,
        _ => 0.0,
    };
    let rose_enough = |child: &&Child| {
        CallCount::of(child, function).is_unusual() && child.calls as f64 >= child.usual_calls * least_rise
    };
    let extra_calls = |child: &Child| child.calls as f64 - child.usual_calls;
    let risen = call.children.iter().filter(rose_enough);
    let child = risen.max_by(|left, right| extra_calls(left).total_cmp(&extra_calls(right)))?;
    Some(Cause::RepeatedCalls { callee: child.name.clone(), calls: CallCount::of(child, function) })
}
