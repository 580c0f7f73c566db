//! Why a worst call was slow.
//!
//! [`cause`] holds the answer as data. [`place`] and [`descent`] find where the time went, [`activity`] finds what the
//! thread was doing, and [`format`] makes the sentence. No other module makes text.

mod activity;
mod cause;
mod delay;
mod descent;
mod format;
mod index;
mod place;
#[cfg(test)]
mod tests;

use self::cause::{Activity, Cause, Comparison, Explanation, Place, Site};
use self::delay::Delay;
use self::index::Index;
use crate::model::{CostKind, Function, Profile, WorstCall};

/// A call that cost fewer medians than this has nothing to explain.
const STANDS_OUT: f64 = 1.5;

impl Profile {
    /// Sets each worst call's `why` to one sentence, made from the facts in the profile and no others.
    ///
    /// Percentiles must already be filled in. Where the facts show no cause, the sentence gives only the cost.
    pub fn explain(&mut self) {
        let explanations = self.explanations();
        let calls = self.functions.iter_mut().flat_map(Function::kept_calls_mut);
        for (call, explanation) in calls.zip(explanations) {
            call.why = format::sentence(&explanation);
            call.cause = Some(format::cause(&explanation));
        }
    }

    /// Finds the causes that a profile from an earlier release lacks. Its sentences stay as they were saved.
    pub(crate) fn supply_missing_causes(&mut self) {
        let lacks_cause = |call: &WorstCall| call.cause.is_none() && !call.why.is_empty();
        if !self.functions.iter().flat_map(Function::kept_calls).any(lacks_cause) {
            return;
        }
        let explanations = self.explanations();
        let calls = self.functions.iter_mut().flat_map(Function::kept_calls_mut);
        for (call, explanation) in calls.zip(explanations) {
            if lacks_cause(call) {
                call.cause = Some(format::cause(&explanation));
            }
        }
    }

    /// One for each kept call, in the order of the functions and of their `kept_calls`.
    fn explanations(&self) -> Vec<Explanation> {
        let index = Index::new(self);
        let mut explanations = Vec::new();
        for function in &self.functions {
            explanations.extend(function.kept_calls().map(|call| explanation(function, call, &index)));
        }
        explanations
    }
}

fn explanation(function: &Function, call: &WorstCall, index: &Index) -> Explanation {
    let comparison = match function.p50 {
        _ if function.timed_calls() <= 1 => Comparison::OnlyCall,
        0 => Comparison::ZeroMedian,
        median => Comparison::Medians(call.cost as f64 / median as f64),
    };
    let stands_out = call.cost > 0 && comparison.ratio() >= STANDS_OUT;
    Explanation {
        cost: call.cost,
        unit: function.unit.clone(),
        comparison,
        cause: if stands_out { find_cause(function, call, comparison, index) } else { None },
        is_first_call: stands_out && call.first_call && comparison != Comparison::OnlyCall,
    }
}

fn find_cause(function: &Function, call: &WorstCall, comparison: Comparison, index: &Index) -> Option<Cause> {
    let Some(delay) = Delay::of(function, call, comparison) else {
        return place::most_repeated(function, call, comparison);
    };
    let mut sites = place::sites(function, call, delay, index);
    let activities = match function.cost_kind() {
        CostKind::CpuTime => activity::on_cpu_only(call, delay),
        _ => activity::all(call, delay, sites.iter().filter(|site| site.place.blocks()).map(|site| site.time)),
    };
    if !deserve_blame(&sites, &activities, call, delay) {
        sites.clear();
    }
    if sites.is_empty() && activities.is_empty() {
        return None;
    }
    let coincide = coincide(&sites, &activities, delay);
    Some(Cause::Delay { sites, activities, coincide })
}

/// Whether the sites caused the delay, and were not merely where the thread happened to be.
fn deserve_blame(sites: &[Site], activities: &[Activity], call: &WorstCall, delay: Delay) -> bool {
    let is_own_code = sites.iter().all(|site| site.place == Place::OwnCode);
    if activities.is_empty() {
        // Without a sign from the system, only an unusual call or a long delay sets a site apart from chance.
        let is_long = delay.is_beyond_noise(delay.active);
        if is_own_code {
            return is_long && !call.children.is_empty();
        }
        return is_long || sites.iter().any(|site| site.place.is_unusual());
    }
    if activities.iter().all(|activity| activity.state.strikes_anywhere()) {
        return false;
    }
    // A thread that waits "in its own code" is really in a blocking call that was not profiled.
    !(is_own_code && activities.iter().all(|activity| activity.state.is_waiting()))
}

/// Whether most of each activity must have happened in the sites. The system counts only for the call as a whole.
fn coincide(sites: &[Site], activities: &[Activity], delay: Delay) -> bool {
    let elsewhere = delay.active.saturating_sub(Site::total(sites));
    // Two activities add up to the whole call, so the sites must be nearly all of it too.
    let fills_call = activities.len() == 1 || elsewhere <= delay.active / 10;
    fills_call && activities.iter().all(|activity| elsewhere <= activity.time / 2)
}
