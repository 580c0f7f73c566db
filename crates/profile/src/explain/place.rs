<<<<<<< Updated upstream
//! Where a slow call's time went.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Delay, Roles};
use crate::{Child, Function, Role, WorstCall, units};

/// The frame that interpreters open around a collection.
const COLLECTOR: &str = "gc";
/// A longer chain of callees loses its middle.
const LONGEST_CHAIN: usize = 4;

/// The code that took at least half of the excess.
#[derive(Default)]
pub(super) struct Place {
    pub(super) words: String,
    pub(super) time: u64,
    pub(super) is_own_code: bool,
    /// It was called far more often than usual.
    pub(super) is_unusual: bool,
    /// It is known to be a blocking call.
    pub(super) blocks: bool,
    pub(super) is_lock: bool,
}

impl Place {
    pub(super) fn of(function: &Function, call: &WorstCall, delay: Delay, roles: &Roles) -> Option<Self> {
        let extra = |child: &Child| child.total.saturating_sub(child.usual_total);
        let mut children: Vec<_> = call.children.iter().filter(|child| !is_idle(&child.name, roles)).collect();
        children.sort_by_key(|child| Reverse(extra(child)));
        let half = delay.excess.div_ceil(2).max(1);
        let own_code = |own: &u64| {
            let usual = function.self_time.saturating_sub(*own) / function.timed_calls().saturating_sub(1).max(1);
            own.saturating_sub(usual.min(delay.usual())) >= half
        };
        // When a function has few calls, the other slow ones raise the mean that `extra` is measured from.
        let surely_extra = |child: &Child| extra(child).max(child.total.saturating_sub(delay.usual()));
        match (&children[..], call.self_time.filter(own_code)) {
            ([child, ..], _) if surely_extra(child) >= half => Some(Self::under(child, call, roles)),
            (_, Some(time)) => Some(Self { words: "its own code".into(), time, is_own_code: true, ..Self::default() }),
            ([first, second, ..], _) if extra(first).saturating_add(extra(second)) >= half => Some(Self {
                words: format!("{} and {}", with_calls(first), with_calls(second)),
                time: first.total.saturating_add(second.total),
                is_unusual: is_unusual(first),
                ..Self::default()
            }),
            _ => None,
        }
    }

    fn under(child: &Child, call: &WorstCall, roles: &Roles) -> Self {
        let (mut chain, time) = descend(child, call, roles);
        let last = chain[chain.len() - 1];
        if chain.len() > LONGEST_CHAIN {
            chain.splice(1..=chain.len() - LONGEST_CHAIN + 1, ["..."]);
        }
        let words = match chain.len() {
            _ if last == COLLECTOR => format!("garbage collection ({})", chain.join(" > ")),
            1 => with_calls(child),
            _ => chain.join(" > "),
        };
        let is_lock = is_lock(last);
        let blocks = is_lock || roles.get(last) == Some(&Role::Wait);
        Self { words, time, is_own_code: false, is_unusual: is_unusual(child) || last == COLLECTOR, blocks, is_lock }
    }
}

/// Follows the timeline down from a child while one callee holds most of the child's time.
fn descend<'a>(child: &'a Child, call: &'a WorstCall, roles: &Roles) -> (Vec<&'a str>, u64) {
    let spans = call.nested(u64::MAX);
    let mut under: BTreeMap<Option<usize>, Vec<usize>> = BTreeMap::new();
    for (index, span) in spans.iter().enumerate() {
        under.entry(span.parent).or_default().push(index);
    }
    let (mut chain, mut time) = (vec![child.name.as_str()], child.total);
    let mut level = under.remove(&None).unwrap_or_default();
    level.retain(|&index| spans[index].name == child.name);
    while chain.last() != Some(&COLLECTOR) {
        level = level.iter().filter_map(|&index| under.remove(&Some(index))).flatten().collect();
        let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
        for span in level.iter().map(|&index| &spans[index]).filter(|span| !is_idle(span.name, roles)) {
            *totals.entry(span.name).or_default() += span.end - span.start;
        }
        match totals.into_iter().max_by_key(|&(_, total)| total) {
            Some((name, total)) if total > child.total / 3 * 2 => {
                level.retain(|&index| spans[index].name == name);
                chain.push(name);
                time = total;
            }
            _ => break,
        }
    }
    (chain, time)
}

/// For a cost that is not a time: the callee whose number of calls is furthest above the usual.
pub(super) fn most_repeated(call: &WorstCall) -> Option<String> {
    let extra = |child: &Child| child.calls as f64 - child.usual_calls;
    let unusual = call.children.iter().filter(|child| is_unusual(child));
    let child = unusual.max_by(|left, right| extra(left).total_cmp(&extra(right)))?;
    Some(format!("it called {}", with_calls(child)))
}

fn is_idle(name: &str, roles: &Roles) -> bool {
    roles.get(name) == Some(&Role::Idle)
}

fn is_unusual(child: &Child) -> bool {
    child.calls as f64 > 2.0 * child.usual_calls
}

fn is_lock(name: &str) -> bool {
    let name = name.trim_start_matches('_');
    let in_pthread = ["pthread_mutex_", "pthread_rwlock_", "mtx_"].iter().any(|family| name.starts_with(family));
    in_pthread && name.ends_with("lock") && !name.ends_with("unlock")
        || matches!(name, "flock" | "lockf")
        || name.ends_with("::lock_contended")
}

fn with_calls(child: &Child) -> String {
    format!("{} ({}, usually {})", child.name, units::counted(child.calls, "call"), units::mean(child.usual_calls))
=======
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
>>>>>>> Stashed changes
}
