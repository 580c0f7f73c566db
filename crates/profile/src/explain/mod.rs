//! Why a worst call was slow.
//!
//! [`cause`] holds the answer as data. [`findings`] and [`spot`] read it from the samples inside the call. From the
//! profiled callees, [`place`] and [`descent`] find where the time went, and from the system's counts [`activity`]
//! finds what the thread was doing. [`signature`] compares answers. Only [`format`] and [`format_findings`] make text.

mod activity;
mod awaits;
mod cause;
mod database_lock;
mod delay;
mod descent;
mod findings;
#[cfg(test)]
mod findings_tests;
mod format;
mod format_findings;
mod gaps;
mod index;
mod lines;
mod place;
mod signature;
mod spot;
#[cfg(test)]
mod tests;

pub(crate) use self::cause::Line;
use self::cause::{Activity, Cause, Comparison, Explanation, Finding, Place, Site};
use self::delay::Delay;
use self::format_findings::Detail;
use self::index::Index;
use self::signature::Signature;
pub(crate) use self::signature::{Certainty, Precision};
use crate::model::{CostKind, Function, InFlight, Profile, WorstCall};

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
        for call in &mut self.in_flight {
            call.why = where_stuck(call, &self.functions).unwrap_or_default();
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

/// Finds the causes of calls of one profile's functions.
pub struct Explainer<'a>(Index<'a>);

impl<'a> Explainer<'a> {
    /// The profile's percentiles must already be filled in.
    pub fn new(profile: &'a Profile) -> Self {
        Self(Index::new(profile))
    }

    pub(crate) fn diagnose(&self, function: &Function, call: &WorstCall) -> Diagnosis {
        let explanation = explanation(function, call, &self.0);
        Diagnosis { signature: Signature::of(&explanation, call), explanation }
    }

    /// The source lines that the call's cause names, the most to blame first.
    pub(crate) fn lines(&self, function: &Function, call: &WorstCall) -> Vec<Line> {
        let findings = explanation(function, call, &self.0).findings;
        lines::named_by(findings.iter().flat_map(|findings| &findings.list))
    }
}

/// The source lines at which a call in flight is stuck.
pub(crate) fn stuck_lines(call: &InFlight, functions: &[Function]) -> Vec<Line> {
    lines::named_by(&stuck_finding(call, functions))
}

/// One call's cause, to be compared with those of others.
#[derive(Clone, Debug)]
pub(crate) struct Diagnosis {
    explanation: Explanation,
    signature: Signature,
}

impl Diagnosis {
    pub(crate) fn matches(&self, other: &Self, precision: Precision) -> bool {
        self.signature.matches(&other.signature, precision)
    }

    pub(crate) fn certainty(&self) -> Certainty {
        self.signature.certainty()
    }

    /// What calls with one cause may still differ in: the things and the thread that they waited for, or
    /// whether a span's wait is proven.
    pub(crate) fn particulars(&self) -> [&str; 3] {
        if let Signature::Gap { mostly, .. } = self.signature {
            return [mostly.word(), "", ""];
        }
        let finding = self.explanation.leading_finding();
        let blocker = finding.and_then(|finding| finding.blocker.as_ref());
        let meanwhile = blocker.and_then(|blocker| blocker.meanwhile.as_ref());
        [
            finding.map_or("", |finding| &finding.on),
            blocker.map_or("", |blocker| &blocker.thread),
            meanwhile.map_or("", |meanwhile| &meanwhile.on),
        ]
    }

    /// The cause in words and without figures, for calls that may have `varied` in their particulars.
    pub(crate) fn summary(&self, varied: bool) -> String {
        let detail = if varied { Detail::VariedCalls } else { Detail::SameCalls };
        format::summary(&self.explanation, &self.signature, detail)
    }
}

fn where_stuck(call: &InFlight, functions: &[Function]) -> Option<String> {
    if let Some(gap) = &call.gap {
        return Some(gaps::open(gap));
    }
    Some(format_findings::untimed(&stuck_finding(call, functions)?, Detail::Call))
}

fn stuck_finding(call: &InFlight, functions: &[Function]) -> Option<Finding> {
    let name = call.path.last()?;
    let function = functions.iter().find(|function| function.name == *name && function.calls > 0);
    let hooked = spot::Hooked { function: name, module: function.map_or("", |function| &function.module) };
    findings::of_stuck(call.stuck.as_ref()?, call.waited_for.as_ref(), hooked)
}

fn explanation(function: &Function, call: &WorstCall, index: &Index) -> Explanation {
    let comparison = match function.p50 {
        _ if function.timed_calls() <= 1 => Comparison::OnlyCall,
        0 => Comparison::ZeroMedian,
        median => Comparison::Medians(call.cost as f64 / median as f64),
    };
    let stands_out = call.cost > 0 && comparison.ratio() >= STANDS_OUT;
    let delay = Delay::of(function, call, comparison).filter(|_| stands_out);
    Explanation {
        findings: delay.and_then(|delay| findings::of(function, call, delay)),
        cost: call.cost,
        unit: function.unit.clone(),
        comparison,
        cause: match gaps::longest(&call.gaps, call.cost) {
            // Where a span's time lay is worth knowing even if all are as slow.
            gaps if !gaps.is_empty() => Some(Cause::Gaps(gaps)),
            _ if stands_out => find_cause(function, call, comparison, index),
            _ => None,
        },
        is_first_call: stands_out && call.first_call && comparison != Comparison::OnlyCall,
    }
}

fn find_cause(function: &Function, call: &WorstCall, comparison: Comparison, index: &Index) -> Option<Cause> {
    let Some(delay) = Delay::of(function, call, comparison) else {
        return place::most_repeated(function, call, comparison);
    };
    let awaited = awaits::leading(call, delay);
    if !awaited.is_empty() {
        return Some(Cause::Awaited(awaited));
    }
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
