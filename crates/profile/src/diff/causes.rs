//! Which causes of late calls are new, or have grown by more than noise.
//!
//! Runs are compared by what a cause costs for each call of its function. A cause's costliest call is left out of that,
//! since one call is never evidence. So is the time that the later run's calls waited for a CPU.

use std::cmp::Reverse;

use serde::Serialize;

use super::Pair;
use super::significance::CONFIDENCE;
use super::tail::{Count, DRIFT, deviations};
use crate::explain::{Certainty, Diagnosis, Explainer, Precision};
use crate::model::{Cause, Function, InsideStack, Late, Profile, Relation, ThreadState, WorstCall};

const FEWEST_CALLS: u64 = 3;
/// The least ratio of a cause's cost for each call of the function that is growth.
const LEAST_GROWTH: f64 = 1.5;
/// Calls that are no commoner than before must each cost this many times the costliest before.
const LEAST_LENGTHENING: f64 = 2.0;
/// A slow moment of the machine makes usual work late, but not by this many thresholds.
const CLEARLY_LATE: f64 = 5.0;
/// Calls that are less late than that must add this share to the function's time.
const LEAST_SHARE: f64 = 0.1;
/// The earlier run must have been long enough to have had this many such calls.
const FEWEST_EXPECTED: f64 = 2.0;
/// Thresholds within this ratio make the same calls late.
const SAME_THRESHOLD: f64 = 1.25;

/// A cause of late calls that is new or has grown.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CauseChange {
    /// The function's name, with its module if that is needed.
    pub name: String,
    /// The unit of its costs.
    pub unit: String,
    /// The cause, as the later profile words it. Causes that differ only in their lines are joined.
    pub why: String,
    /// No call of the earlier profile had it.
    pub is_new: bool,
    /// How many calls had it, before and after.
    pub calls: [u64; 2],
    /// Their cost, before and after.
    pub total: [u64; 2],
    /// How many calls of the function were watched, before and after.
    pub out_of: [u64; 2],
    /// The description of its costliest call in the later profile.
    pub example: String,
}

struct Diagnosed<'a> {
    cause: &'a Cause,
    /// `None` for a cause that has no call.
    diagnosis: Option<Diagnosis>,
}

/// Some causes of one function, added up.
struct Figures {
    calls: u64,
    total: u64,
    max: u64,
    out_of: u64,
}

/// What is needed of a whole profile.
pub(super) struct Run<'a> {
    explainer: Explainer<'a>,
    duration: u64,
}

impl<'a> Run<'a> {
    pub(super) fn new(profile: &'a Profile) -> Self {
        Self { explainer: Explainer::new(profile), duration: profile.duration }
    }
}

pub(super) fn changes(pair: &Pair, [earlier, later]: &[Run; 2]) -> Vec<CauseChange> {
    let (Some(old_late), Some(new_late)) = (pair.old.late, pair.new.late) else { return Vec::new() };
    if pair.old.watched_calls() == 0 || pair.new.watched_calls() == 0 {
        return Vec::new();
    }
    let old_causes = diagnose(pair.old, &earlier.explainer);
    let mut new_causes = diagnose(pair.new, &later.explainer);
    new_causes.retain(|cause| matches!(cause.certainty(), Certainty::Placed | Certainty::Unplaced));

    let mut changes = Vec::new();
    for group in group(new_causes) {
        let new = Figures::of(&group, pair.new);
        let is_same = |old: &&Diagnosed| group.iter().any(|new| new.is_same_as(old));
        // A cause that one run could not place may be any cause of the other.
        let may_be_same = |old: &&Diagnosed| {
            let is_vague = match old.certainty() {
                Certainty::Placed | Certainty::Machine => group[0].certainty() == Certainty::Unplaced,
                Certainty::Unplaced | Certainty::Unknown => true,
            };
            is_same(old) || (is_vague && old.cause.max as f64 * DRIFT as f64 >= new.typical())
        };
        let at_most = Figures::of(old_causes.iter().filter(may_be_same), pair.old);
        let example = group[0].cause.worst.as_ref();
        let at_least = new.scaled(example.map_or(1.0, share_not_waiting_for_cpu));
        if !was_visible(&new, old_late, new_late) || !has_grown(&at_most, &at_least, pair.old, new_late) {
            continue;
        }
        // Another thread may keep a pace of its own, and then holds up more of the calls whenever they come more slowly.
        let other_thread = example.and_then(|call| call.waited_for.as_ref());
        let is_by_other_thread = other_thread.is_some_and(|other| other.relation != Relation::Rival);
        if is_by_other_thread && at_least.per_time(later) <= LEAST_GROWTH * at_most.per_time(earlier) {
            continue;
        }
        let old = Figures::of(old_causes.iter().filter(is_same), pair.old);
        let whys: Vec<_> = group.iter().map(|new| new.cause.why.as_str()).collect();
        changes.push(CauseChange {
            name: pair.name.clone(),
            unit: pair.new.unit.clone(),
            why: whys.join("; or "),
            is_new: old.calls == 0,
            calls: [old.calls, new.calls],
            total: [old.total, new.total],
            out_of: [old.out_of, new.out_of],
            example: example.map(|call| call.description.clone()).unwrap_or_default(),
        });
    }
    changes
}

impl CauseChange {
    /// What it adds to the later run, beyond its earlier rate.
    pub(super) fn added_cost(&self) -> f64 {
        self.total[1] as f64 - self.total[0] as f64 * self.out_of[1] as f64 / self.out_of[0] as f64
    }
}

/// The costliest first.
fn diagnose<'a>(function: &'a Function, explainer: &Explainer) -> Vec<Diagnosed<'a>> {
    let diagnosed = |cause: &'a Cause| {
        let diagnosis = cause.worst.as_ref().map(|call| explainer.diagnose(function, call));
        Diagnosed { cause, diagnosis }
    };
    let mut causes: Vec<_> = function.causes.iter().map(diagnosed).collect();
    causes.sort_by_key(|diagnosed| Reverse(diagnosed.cause.total));
    causes
}

/// Joins the causes that can't be told apart once lines have moved.
fn group(causes: Vec<Diagnosed>) -> Vec<Vec<Diagnosed>> {
    let mut groups: Vec<Vec<Diagnosed>> = Vec::new();
    for cause in causes {
        match groups.iter_mut().find(|group| group[0].is_same_as(&cause)) {
            Some(group) => group.push(cause),
            None => groups.push(vec![cause]),
        }
    }
    groups
}

/// How much of a call is left without the time in which it, or the thread that it waited for, lacked a CPU.
fn share_not_waiting_for_cpu(call: &WorstCall) -> f64 {
    let runnable = |stacks: &[InsideStack]| -> f64 {
        stacks.iter().filter(|stack| stack.state == ThreadState::Runnable).map(|stack| stack.time as f64).sum()
    };
    let sampled = call.inside.as_ref().map_or(0.0, |inside| runnable(&inside.stacks));
    let only_preempted = call.os.filter(|os| os.voluntary_switches == 0);
    let counted = only_preempted.map_or(0, |os| call.cost.saturating_sub(os.cpu));
    let of_other_thread = call.waited_for.as_ref().map_or(0.0, |other| runnable(&other.stacks));
    (1.0 - (sampled.max(counted as f64) + of_other_thread) / call.cost.max(1) as f64).max(0.0)
}

/// Whether such calls would have been late in the earlier run too.
fn was_visible(new: &Figures, old_late: Late, new_late: Late) -> bool {
    let old_threshold = old_late.threshold as f64;
    old_threshold <= new_late.threshold as f64 * SAME_THRESHOLD || new.typical() >= 2.0 * old_threshold
}

fn has_grown(old: &Figures, new: &Figures, old_function: &Function, new_late: Late) -> bool {
    let old_rate = old.total as f64 / old.out_of as f64;
    let new_rate = new.typical() * new.count().share();
    if new.calls < FEWEST_CALLS || new_rate <= LEAST_GROWTH * old_rate {
        return false;
    }
    let is_clearly_late = new.typical() >= CLEARLY_LATE * new_late.threshold as f64;
    let is_costly = new_rate - old_rate >= LEAST_SHARE * old_function.mean().unwrap_or(0) as f64;
    let is_commoner = new.count().share() > old.count().share() && deviations(new.count(), old.count()) >= CONFIDENCE;
    let was_expected = new.count().share() * old.out_of as f64 >= FEWEST_EXPECTED;
    let is_longer = was_expected && new.typical() >= LEAST_LENGTHENING * old.max as f64;
    (is_commoner && (is_clearly_late || is_costly)) || (is_longer && is_clearly_late)
}

impl Diagnosed<'_> {
    fn is_same_as(&self, other: &Self) -> bool {
        let diagnoses = self.diagnosis.as_ref().zip(other.diagnosis.as_ref());
        self.cause.why == other.cause.why
            || diagnoses.is_some_and(|(one, other)| one.matches(other, Precision::Function))
    }

    fn certainty(&self) -> Certainty {
        self.diagnosis.as_ref().map_or(Certainty::Unknown, Diagnosis::certainty)
    }
}

impl Figures {
    fn of<'a>(causes: impl IntoIterator<Item = &'a Diagnosed<'a>>, function: &Function) -> Self {
        let mut sum = Self { calls: 0, total: 0, max: 0, out_of: function.watched_calls() };
        for Diagnosed { cause, .. } in causes {
            sum.calls = sum.calls.saturating_add(cause.calls);
            sum.total = sum.total.saturating_add(cause.total);
            sum.max = sum.max.max(cause.max);
        }
        sum
    }

    fn scaled(&self, share: f64) -> Self {
        let scaled = |cost: u64| (cost as f64 * share) as u64;
        Self { total: scaled(self.total), max: scaled(self.max), ..*self }
    }

    /// Its cost over the time of the rest of the run.
    fn per_time(&self, run: &Run) -> f64 {
        self.total as f64 / run.duration.saturating_sub(self.total).max(1) as f64
    }

    /// The mean cost of its calls, without the costliest.
    fn typical(&self) -> f64 {
        let mean = self.total.saturating_sub(self.max) as f64 / self.calls.saturating_sub(1).max(1) as f64;
        mean.min(self.total as f64 / self.calls.max(1) as f64)
    }

    fn count(&self) -> Count {
        Count { slow: self.calls as f64, all: self.out_of as f64 }
    }
}

#[cfg(test)]
mod tests {
    use crate::example_runs::{calls_in, watched};
    use crate::examples::{MS, call, locked, other, runnable, running};
    use crate::model::{Lock, Profile, Relation, WorstCall};

    /// Each change as whether it is new, and its words.
    fn changes(old: &Profile, new: &Profile) -> Vec<(bool, String)> {
        old.diff(new).unwrap().causes.into_iter().map(|change| (change.is_new, change.why)).collect()
    }

    fn between(old: Vec<WorstCall>, new: Vec<WorstCall>) -> Vec<(bool, String)> {
        changes(&watched(old), &watched(new))
    }

    fn in_f(is_new: bool) -> [(bool, String); 1] {
        [(is_new, "running in f (shop.c:1)".to_owned())]
    }

    #[test]
    fn a_cause_that_the_old_run_lacks_is_new() {
        assert_eq!(between(calls_in("g:9", 4, 100), calls_in("f:1", 4, 100)), in_f(true));
    }

    #[test]
    fn a_cause_with_far_more_calls_has_grown() {
        assert_eq!(between(calls_in("f:1", 5, 100), calls_in("f:1", 30, 100)), in_f(false));
    }

    #[test]
    fn a_cause_with_far_longer_calls_has_grown() {
        assert_eq!(between(calls_in("f:1", 4, 20), calls_in("f:1", 4, 100)), in_f(false));
    }

    #[test]
    fn a_few_more_calls_are_chance() {
        assert_eq!(between(calls_in("f:1", 3, 100), calls_in("f:1", 7, 100)), []);
    }

    #[test]
    fn a_longer_run_is_no_growth() {
        let mut longer = watched(calls_in("f:1", 100, 100));
        longer.functions[0].calls *= 20;
        assert_eq!(changes(&watched(calls_in("f:1", 5, 100)), &longer), []);
    }

    #[test]
    fn a_run_too_short_to_have_met_a_cause_does_not_make_it_new() {
        let mut longer = watched(calls_in("f:1", 4, 100));
        longer.functions[0].calls *= 20;
        assert_eq!(changes(&watched(Vec::new()), &longer), []);
    }

    #[test]
    fn one_long_call_is_no_evidence() {
        let new = [calls_in("f:1", 3, 20), calls_in("f:1", 1, 900)].concat();
        assert_eq!(between(calls_in("f:1", 4, 20), new), []);
    }

    #[test]
    fn calls_that_were_barely_late_are_noise() {
        assert_eq!(between(Vec::new(), calls_in("f:1", 12, 4)), []);
    }

    #[test]
    fn many_calls_that_were_barely_late_are_not() {
        assert_eq!(between(Vec::new(), calls_in("f:1", 100, 4)), in_f(true));
    }

    #[test]
    fn preemption_is_the_machines_doing() {
        assert_eq!(between(Vec::new(), vec![call(vec![runnable(99)]); 30]), []);
    }

    #[test]
    fn work_that_a_busier_machine_drew_out_has_not_grown() {
        let drawn_out = call(vec![runnable(75), running(24, "f:1")]);
        assert_eq!(between(calls_in("f:1", 4, 25), vec![drawn_out; 4]), []);
    }

    /// A run of so many seconds, in which another thread held up so many calls.
    fn held_up(calls: usize, seconds: u64) -> Profile {
        let waited_for = other(Relation::Owner, 99, vec![running(99, "compact:5")]);
        let mut run = watched(vec![WorstCall { waited_for, ..call(vec![locked(99, Lock::Mutex, "f:1")]) }; calls]);
        run.duration = seconds * 1000 * MS;
        run
    }

    #[test]
    fn a_lock_that_is_held_as_often_in_each_second_has_not_grown() {
        assert_eq!(changes(&held_up(5, 5), &held_up(30, 30)), []);
    }

    #[test]
    fn a_lock_that_is_held_more_often_has_grown() {
        assert_eq!(changes(&held_up(5, 5), &held_up(30, 8)).len(), 1);
    }

    #[test]
    fn a_line_that_moved_is_the_same_cause() {
        assert_eq!(between(calls_in("f:7", 9, 100), calls_in("f:1", 9, 100)), []);
    }

    #[test]
    fn code_without_a_name_that_moved_is_the_same_cause() {
        assert_eq!(between(calls_in("0x11a0:", 9, 100), calls_in("0x12b0:", 9, 100)), []);
    }

    #[test]
    fn two_lines_of_a_function_are_compared_together() {
        let new = [calls_in("f:1", 20, 100), calls_in("f:2", 10, 100)].concat();
        let expected = (false, "running in f (shop.c:1); or running in f (shop.c:2)".to_owned());
        assert_eq!(between(calls_in("f:7", 5, 100), new), [expected]);
    }

    #[test]
    fn a_cause_that_the_old_run_could_not_see_is_not_new() {
        assert_eq!(between(vec![call(Vec::new()); 9], calls_in("f:1", 9, 100)), []);
    }

    #[test]
    fn a_cause_under_the_old_threshold_is_not_new() {
        let mut old = watched(Vec::new());
        old.functions[0].late.as_mut().unwrap().threshold = 500 * MS;
        assert_eq!(changes(&old, &watched(calls_in("f:1", 9, 100))), []);
    }

    #[test]
    fn an_unwatched_run_makes_no_cause_new_and_the_diff_says_so() {
        let mut old = watched(Vec::new());
        old.functions[0].late = None;
        let diff = old.diff(&watched(calls_in("f:1", 9, 100))).unwrap();
        assert_eq!(diff.causes, []);
        assert!(diff.to_string().contains("The causes of 1 function were not compared"), "{diff}");
    }

    #[test]
    fn a_new_cause_is_shown_with_its_figures() {
        let diff = watched(Vec::new()).diff(&watched(calls_in("f:1", 4, 100))).unwrap();
        let expected =
            "New cause in handle: running in f (shop.c:1)\n  0 of 1,000 calls → 400 ms in 4 of 1,000 calls\n";
        assert!(diff.to_string().contains(expected), "{diff}");
    }
}
