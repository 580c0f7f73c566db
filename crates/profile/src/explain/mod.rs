<<<<<<< Updated upstream
//! Words why a worst call was slow: how far it stands out, where the time went, and what the thread was doing.

mod place;
mod state;

use std::collections::HashMap;

use self::place::Place;
use self::state::State;
use crate::{Function, Profile, Role, WorstCall, units};

/// A call that cost fewer medians than this has nothing to explain.
const STANDS_OUT: f64 = 1.5;
/// An interrupt is charged to whatever it interrupts, so a shorter delay proves nothing about that code.
const LONGEST_INTERRUPT: u64 = 500_000;
/// Stands between the cost and its cause.
const BEFORE_CAUSE: &str = "; ";

impl Profile {
    /// Sets each worst call's `why` to one sentence, made from the facts that the call carries and no others.
    ///
    /// Percentiles must already be filled in. Where the facts show no cause, the sentence gives only the cost.
    pub fn explain(&mut self) {
        let roles: Roles = self.functions.iter().map(|function| (function.name.as_str(), function.role)).collect();
        let sentences = self.functions.iter().flat_map(|function| {
            let roles = &roles;
            function.kept_calls().map(move |call| sentence(function, call, roles))
        });
        let sentences: Vec<_> = sentences.collect();
        for (call, why) in self.functions.iter_mut().flat_map(Function::kept_calls_mut).zip(sentences) {
            call.why = why;
        }
    }
}

impl WorstCall {
    /// The part of `why` that names a cause, for reports that show the cost by itself.
    pub(crate) fn cause(&self) -> Option<&str> {
        self.why.split_once(BEFORE_CAUSE).map(|(_, cause)| cause)
    }
}

/// By name, since a span has no id.
type Roles<'a> = HashMap<&'a str, Role>;

/// The wall time that there is to explain.
#[derive(Clone, Copy)]
struct Delay {
    /// All of the call but its idle time.
    active: u64,
    /// The part that a median call would not have taken.
    excess: u64,
}

impl Delay {
    fn usual(self) -> u64 {
        self.active - self.excess
    }

    /// Whether so much time is more than an interrupt or a slow moment of the machine would account for.
    fn is_beyond_noise(self, time: u64) -> bool {
        time.saturating_sub(self.usual()) >= LONGEST_INTERRUPT.max(self.usual())
    }
}

fn sentence(function: &Function, call: &WorstCall, roles: &Roles) -> String {
    let cost = units::cost(call.cost, &function.unit);
    let only_call = function.timed_calls() <= 1;
    let median = if only_call { 0 } else { function.p50 };
    let ratio = call.cost as f64 / median as f64;
    let standing = match median {
        _ if only_call => format!("{cost}, the only call"),
        0 => format!("{cost}, with a median of 0"),
        _ => format!("{cost}, {} the median", units::multiple(ratio)),
    };
    if call.cost == 0 || ratio < STANDS_OUT {
        return standing;
    }
    let delay = call.wall(function).map(|wall| {
        let active = wall.saturating_sub(call.idle);
        Delay { active, excess: active - ((active as f64 / ratio) as u64).min(active) }
    });
    let cause = match delay {
        Some(delay) if cost_follows_wall_time(function, call, delay) => timed_cause(function, call, delay, roles),
        _ => place::most_repeated(call),
    };
    let first = (call.first_call && !only_call).then(|| "the first call in its process".to_owned());
    [Some(standing), cause, first].into_iter().flatten().collect::<Vec<_>>().join(BEFORE_CAUSE)
}

/// Children and timelines are in wall time, which says nothing about allocations, or about CPU time spent elsewhere.
fn cost_follows_wall_time(function: &Function, call: &WorstCall, delay: Delay) -> bool {
    match function.sampler.as_str() {
        "wall" | "cycles" => true,
        "cpu" | "user" | "busy-cycles" => call.os.is_some_and(|os| os.cpu >= delay.active / 4 * 3),
        _ => false,
    }
}

fn timed_cause(function: &Function, call: &WorstCall, delay: Delay, roles: &Roles) -> Option<String> {
    let place = Place::of(function, call, delay, roles);
    let state = State::of(call, delay, place.as_ref().is_some_and(|place| place.blocks));
    // Without a sign from the system, only an unusual call or a long delay sets the place apart from chance.
    let place = place.filter(|place| match &state {
        Some(state) => state.depends_on_place && !(place.is_own_code && state.is_waiting),
        None if place.is_own_code => !call.children.is_empty() && delay.is_beyond_noise(delay.active),
        None => place.is_unusual || delay.is_beyond_noise(delay.active),
    });
    let part = |time| format!("{} of it", units::time(time));
    match (place, state) {
        (Some(place), Some(state)) => {
            let object = if state.is_waiting && place.is_lock { " for a lock" } else { "" };
            // A state that lasted about as long as the stay in that place needs no figure of its own.
            let alike = state.time.abs_diff(place.time) <= place.time / 4;
            let share = if alike { String::new() } else { format!("{} ", units::time(state.time)) };
            Some(format!("{} in {}, {share}{}{object}", part(place.time), place.words, state.words))
        }
        (Some(place), None) => Some(format!("{} in {}", part(place.time), place.words)),
        (None, Some(state)) => Some(format!("{} {}", part(state.time), state.words)),
        (None, None) => None,
    }
}
=======
//! Why a worst call was slow.
//!
//! [`cause`] holds the answer as data. [`place`] and [`descent`] find where the time went, [`activity`] finds what the
//! thread was doing, and [`format`] makes the sentence. Only `format` knows any wording.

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
    activities.iter().all(|activity| elsewhere <= activity.time / 2)
}
>>>>>>> Stashed changes
