//! Counts a function's late calls by cause.

use std::cmp::Reverse;

pub use crate::explain::Explainer;
use crate::explain::{Diagnosis, Precision};
use crate::model::{Cause, Function, WorstCall};

/// Any further causes of one function are counted together.
const MOST_CAUSES: usize = 32;
pub(crate) const OTHERS: &str = "other causes, too many to list";
const UNEXAMINED: &str = "not examined: late calls came faster than they could be";

/// The causes of one function so far.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Each with the diagnosis of its costliest call.
    known: Vec<(Cause, Diagnosis)>,
    /// Those that have no call to be known by, and so are known by their words.
    nameless: Vec<Cause>,
}

impl Tally {
    /// Counts a late call of `function`, which is in the explainer's profile.
    pub fn add_call(&mut self, explainer: &Explainer, function: &Function, mut call: WorstCall) {
        // The call may outlast that profile, and the ids with it.
        for child in &mut call.children {
            child.id = None;
        }
        let diagnosis = explainer.diagnose(function, &call);
        let cause = Cause { calls: 1, total: call.cost, max: call.cost, worst: Some(call), ..Cause::default() };
        self.add_known(cause, diagnosis);
    }

    /// Counts late calls of which only the costs are known.
    pub fn add_unexamined(&mut self, calls: u64, total: u64, max: u64) {
        if calls > 0 {
            self.add_nameless(Cause { why: UNEXAMINED.to_owned(), calls, total, max, ..Cause::default() });
        }
    }

    /// The total time of each cause that has an example.
    pub fn totals(&self) -> impl Iterator<Item = u64> {
        self.known.iter().map(|(cause, _)| cause.total)
    }

    /// Those examples.
    pub fn examples_mut(&mut self) -> impl Iterator<Item = &mut WorstCall> {
        self.known.iter_mut().filter_map(|(cause, _)| cause.worst.as_mut())
    }

    /// Counts the causes with no more than this total among the others, which frees their examples.
    pub fn fold_up_to(&mut self, total: u64) {
        for (cause, _) in self.known.extract_if(.., |(cause, _)| cause.total <= total) {
            add_by_words(&mut self.nameless, among_others(cause));
        }
    }

    /// Counts a saved cause of `function`, which is in the explainer's profile.
    pub(crate) fn add(&mut self, explainer: &Explainer, function: &Function, cause: Cause) {
        let diagnosis = cause.worst.as_ref().map(|call| explainer.diagnose(function, call));
        // Its call may no longer show it: the median has moved since, or the call's lighter stacks were dropped.
        match diagnosis.filter(|diagnosis| diagnosis.summary(cause.varied) == cause.why) {
            Some(diagnosis) => self.add_known(cause, diagnosis),
            None => self.add_nameless(cause),
        }
    }

    fn add_known(&mut self, cause: Cause, diagnosis: Diagnosis) {
        let is_same = |(_, known): &&mut (Cause, Diagnosis)| known.matches(&diagnosis, Precision::Line);
        if let Some((sum, known)) = self.known.iter_mut().find(is_same) {
            sum.varied |= cause.varied || known.particulars() != diagnosis.particulars();
            if cause.max > sum.max {
                *known = diagnosis;
            }
            add_up(sum, cause);
            return;
        }
        self.known.push((cause, diagnosis));
        if self.known.len() > MOST_CAUSES {
            self.known.sort_by_key(|(cause, _)| Reverse(cause.total));
            if let Some((cheapest, _)) = self.known.pop() {
                add_by_words(&mut self.nameless, among_others(cheapest));
            }
        }
    }

    fn add_nameless(&mut self, cause: Cause) {
        add_by_words(&mut self.nameless, cause);
        if self.nameless.len() > MOST_CAUSES {
            self.nameless.sort_by_key(|cause| (cause.why != OTHERS, Reverse(cause.total)));
            if let Some(cheapest) = self.nameless.pop() {
                add_by_words(&mut self.nameless, among_others(cheapest));
            }
        }
    }

    /// The costliest first. No two have the same words.
    pub fn causes(&self) -> Vec<Cause> {
        let mut causes = self.nameless.clone();
        for (cause, diagnosis) in &self.known {
            add_by_words(&mut causes, Cause { why: diagnosis.summary(cause.varied), ..cause.clone() });
        }
        causes.sort_by_key(|cause| Reverse(cause.total));
        causes
    }
}

fn among_others(cause: Cause) -> Cause {
    Cause { why: OTHERS.to_owned(), varied: false, worst: None, ..cause }
}

fn add_by_words(causes: &mut Vec<Cause>, cause: Cause) {
    match causes.iter_mut().find(|sum| sum.why == cause.why) {
        Some(sum) => add_up(sum, cause),
        None => causes.push(cause),
    }
}

fn add_up(sum: &mut Cause, more: Cause) {
    sum.calls = sum.calls.saturating_add(more.calls);
    sum.total = sum.total.saturating_add(more.total);
    if more.max > sum.max {
        sum.max = more.max;
        sum.worst = more.worst;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{MS, blocked, call, profile, running};

    fn tally(calls: Vec<WorstCall>) -> Vec<Cause> {
        let profile = profile(10_000, Vec::new());
        let explainer = Explainer::new(&profile);
        let mut tally = Tally::default();
        for call in calls {
            tally.add_call(&explainer, &profile.functions[0], call);
        }
        tally.causes()
    }

    #[test]
    fn calls_are_counted_by_cause_and_the_costliest_cause_is_first() {
        let causes = tally(["a:1", "b:2", "b:2"].map(|frames| call(vec![running(99, frames)])).to_vec());
        let rows: Vec<_> = causes.iter().map(|cause| (cause.why.as_str(), cause.calls, cause.total)).collect();
        assert_eq!(rows, [("running in b (shop.c:2)", 2, 200 * MS), ("running in a (shop.c:1)", 1, 100 * MS)]);
    }

    #[test]
    fn a_loop_whose_hottest_line_varies_is_one_cause() {
        let split = |first, second| call(vec![running(first, "f:1"), running(second, "f:2")]);
        assert_eq!(tally(vec![split(60, 39), split(39, 60)]).len(), 1);
    }

    #[test]
    fn unsampled_work_is_counted_before_the_preemptions_that_it_invites() {
        let os = Some(crate::model::Os { cpu: 30 * MS, involuntary_switches: 20, ..Default::default() });
        let causes = tally(vec![WorstCall { os, inside: None, ..call(Vec::new()) }]);
        assert_eq!(causes[0].why, "running, with too few samples to say where");
    }

    #[test]
    fn a_folded_cause_is_still_counted() {
        let profile = profile(10_000, Vec::new());
        let mut tally = Tally::default();
        for frames in ["a:1", "a:1", "b:2"] {
            tally.add_call(&Explainer::new(&profile), &profile.functions[0], call(vec![running(99, frames)]));
        }
        tally.fold_up_to(100 * MS);
        let rows: Vec<_> = tally.causes().into_iter().map(|cause| (cause.why, cause.calls)).collect();
        assert_eq!(rows, [("running in a (shop.c:1)".to_owned(), 2), (OTHERS.to_owned(), 1)]);
    }

    #[test]
    fn two_lines_of_one_function_are_two_causes() {
        assert_eq!(tally(vec![call(vec![running(99, "f:1")]), call(vec![running(99, "f:2")])]).len(), 2);
    }

    #[test]
    fn a_cause_names_no_file_that_only_some_of_its_calls_read() {
        let read = |file| call(vec![blocked(99, "read", file, "load:3")]);
        assert_eq!(tally(vec![read("/a"), read("/a")])[0].why, "waiting in load (shop.c:3), blocked in read on /a");
        assert_eq!(tally(vec![read("/a"), read("/b")])[0].why, "waiting in load (shop.c:3), blocked in read");
    }

    #[test]
    fn causes_past_the_limit_are_still_counted() {
        let causes = tally((1..=40).map(|line| call(vec![running(99, &format!("f:{line}"))])).collect());
        assert_eq!((causes.len(), causes.iter().map(|cause| cause.calls).sum()), (33, 40));
    }

    #[test]
    fn spans_share_a_cause_that_says_only_what_is_proven_of_them_all() {
        let profile = crate::Profile::default();
        let mut tally = Tally::default();
        for (duration, waiting) in [(100, 99), (50, 0)] {
            let gap =
                crate::Gap { from: "ask".to_owned(), to: "reply".to_owned(), duration, waiting, ..Default::default() };
            let span = WorstCall { cost: duration, gaps: vec![gap], ..WorstCall::default() };
            tally.add_call(&Explainer::new(&profile), &Function::default(), span);
        }
        let causes: Vec<_> = tally.causes().into_iter().map(|cause| (cause.why, cause.calls)).collect();
        assert_eq!(causes, [("between ask and reply".to_owned(), 2)]);
    }
}
