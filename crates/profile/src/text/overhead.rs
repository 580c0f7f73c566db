//! What profiling cost, and whose figures that distorts.

use std::collections::{HashMap, HashSet};

use super::{Report, units};
use crate::{CallOverhead, Function, Kind};

/// The profiler's cost rivals a time once it is this part of it: a quarter.
const RIVAL_DIVISOR: u128 = 4;

fn per_call(report: &Report, function: &Function) -> Option<CallOverhead> {
    report.profile.overhead.of(function.kind).filter(|_| function.timed_calls() > 0)
}

/// The ids of the functions whose median or total is rivalled by the cost of timing them and their callees.
pub(super) fn rivalled(report: &Report) -> HashSet<u32> {
    // For each caller, picoseconds spent on timing its callees, and the last path that added to them.
    let mut nested: HashMap<u32, (u128, Option<usize>)> = HashMap::new();
    for (row, path) in report.profile.paths.iter().enumerate() {
        let Some((Some(callee), callers)) = path.ids.split_last() else { continue };
        let Some(callee) = report.names.function(*callee) else { continue };
        let Some(overhead) = per_call(report, callee) else { continue };
        let cost = u128::from(path.calls.min(callee.timed_calls())) * u128::from(overhead.total_ps);
        for &caller in callers.iter().flatten() {
            let (sum, last_row) = nested.entry(caller).or_default();
            // A recursive caller is on the path several times, but its total counts once.
            if last_row.replace(row) != Some(row) {
                *sum = sum.saturating_add(cost);
            }
        }
    }
    let rivals = |picoseconds: u128, nanoseconds: u64| {
        nanoseconds > 0 && picoseconds >= u128::from(nanoseconds) * 1000 / RIVAL_DIVISOR
    };
    let is_rivalled = |function: &Function| {
        let own = per_call(report, function).unwrap_or_default();
        let inside = u128::from(own.inside_ps) * u128::from(function.timed_calls());
        let callees = nested.get(&function.id).map_or(0, |&(sum, _)| sum);
        rivals(own.total_ps.into(), function.p50) || rivals(inside.saturating_add(callees), function.total)
    };
    let in_time = report.called.iter().filter(|function| function.unit == "ns");
    in_time.filter(|function| is_rivalled(function)).map(|function| function.id).collect()
}

/// For each caller whose self time is a tenth or more the cost of timing its callees, an estimate of that time without it.
pub(super) fn corrected_self_times(report: &Report) -> HashMap<u32, u64> {
    let mut charged: HashMap<u32, u128> = HashMap::new();
    for path in &report.profile.paths {
        if let [.., Some(caller), Some(callee)] = path.ids[..]
            && let Some(callee) = report.names.function(callee)
            && let Some(overhead) = per_call(report, callee)
        {
            let outside = u128::from(overhead.total_ps.saturating_sub(overhead.inside_ps));
            let sum = charged.entry(caller).or_default();
            *sum = sum.saturating_add(u128::from(path.calls.min(callee.timed_calls())) * outside);
        }
    }
    let correct = |(id, picoseconds): (u32, u128)| {
        let (measured, cost) = (report.names.function(id)?.self_time, u64::try_from(picoseconds / 1000).ok()?);
        (cost >= measured / 10).then_some((id, measured.checked_sub(cost).filter(|&rest| rest > 0)?))
    };
    charged.into_iter().filter_map(correct).collect()
}

/// The sentence that states the cost, if it is known.
pub(super) fn statement(report: &Report) -> Option<String> {
    let mut rates = Vec::new();
    let mut all_ps = 0u128;
    for (kind, noun) in [(Kind::Hook, "call"), (Kind::Frame, "frame")] {
        let of_kind = report.called.iter().filter(|function| function.kind == kind);
        let calls: u128 = of_kind.map(|function| u128::from(function.timed_calls())).sum();
        if calls > 0
            && let Some(overhead) = report.profile.overhead.of(kind)
        {
            rates.push(format!("{} a {noun}", time(overhead.total_ps.into())));
            all_ps = all_ps.saturating_add(calls.saturating_mul(overhead.total_ps.into()));
        }
    }
    (!rates.is_empty()).then(|| format!("Profiling cost about {}, {} in all.", rates.join(" and "), time(all_ps)))
}

fn time(picoseconds: u128) -> String {
    units::time(u64::try_from(picoseconds.saturating_add(500) / 1000).unwrap_or(u64::MAX))
}
