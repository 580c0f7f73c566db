//! Counts a function's late calls by cause.

use std::cmp::Reverse;

pub use crate::explain::Explainer;
use crate::explain::{Diagnosis, Precision};
use crate::model::{Cause, Function, Moment, WorstCall};
use crate::{cause_stacks, moments};

/// Any further causes of one function are counted together.
const MOST_CAUSES: usize = 32;
pub(crate) const OTHERS: &str = "other causes, too many to list";
const UNEXAMINED: &str = "not examined: late calls came faster than they could be";

/// Once the costliest causes have this many frames, the others keep only their heaviest stacks. After as many again,
/// they keep only the time in each state.
const MOST_FRAMES: usize = 25_000;
const FEWEST_STACKS: usize = 3;
/// Over all causes.
const MOST_MOMENTS: usize = 20_000;

/// How much of each cause a profile gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All but the stacks and moments of its calls, which take longer to copy than the rest of a profile takes to make.
    Brief,
    /// Everything.
    Whole,
}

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
        let mut cause = Cause { calls: 1, total: call.cost, max: call.cost, ..Cause::default() };
        cause_stacks::add(&mut cause.inside, call.inside.as_ref(), call.cost);
        cause.moments.push(Moment::of(&call));
        cause.worst = Some(call);
        self.add_known(cause, diagnosis);
    }

    /// Forgets the moments of the calls that ended before this time, in Unix nanoseconds. They are still counted.
    pub fn expire(&mut self, before: u64) {
        self.sums_mut().for_each(|cause| cause.moments.retain(|moment| moment.ended() >= before));
    }

    /// Each cause as it is so far, for [`lighten`].
    pub fn sums_mut(&mut self) -> impl Iterator<Item = &mut Cause> {
        self.known.iter_mut().map(|(cause, _)| cause).chain(&mut self.nameless)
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
        self.causes_with(None, Extent::Whole)
    }

    /// The same, with one more that the tally does not count.
    pub fn causes_with(&self, more: Option<Cause>, extent: Extent) -> Vec<Cause> {
        let copy = |cause: &Cause| match extent {
            Extent::Brief => Cause {
                why: cause.why.clone(),
                worst: cause.worst.clone(),
                inside: None,
                moments: Vec::new(),
                ..*cause
            },
            Extent::Whole => cause.clone(),
        };
        let mut causes: Vec<_> = self.nameless.iter().map(copy).collect();
        causes.extend(more);
        for (cause, diagnosis) in &self.known {
            add_by_words(&mut causes, Cause { why: diagnosis.summary(cause.varied), ..copy(cause) });
        }
        for cause in &mut causes {
            cause_stacks::settle(&mut cause.inside, cause.total);
        }
        causes.sort_by_key(|cause| Reverse(cause.total));
        causes
    }
}

/// The cause of late calls of which only the costs are known, if there are any.
pub fn unexamined(calls: u64, total: u64, max: u64) -> Option<Cause> {
    (calls > 0).then(|| Cause { why: UNEXAMINED.to_owned(), calls, total, max, ..Cause::default() })
}

/// Bounds the stacks and the moments that the causes of all functions have between them.
pub fn lighten<'a>(causes: impl Iterator<Item = &'a mut Cause>) {
    let mut causes: Vec<_> = causes.collect();
    causes.sort_by_key(|cause| Reverse(cause.total));
    let mut frames = 0;
    let mut room_for_moments = MOST_MOMENTS;
    for cause in causes {
        if let Some(inside) = &mut cause.inside {
            if frames > MOST_FRAMES {
                cause_stacks::fold_lighter(inside, if frames > 2 * MOST_FRAMES { 0 } else { FEWEST_STACKS });
            }
            frames += inside.stacks.iter().map(|stack| stack.frames.len()).sum::<usize>();
        }
        // Each takes only a part of the room that is left, so that the cheaper ones get some too.
        moments::keep_costliest(&mut cause.moments, room_for_moments.div_ceil(20));
        room_for_moments -= cause.moments.len();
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
    cause_stacks::add(&mut sum.inside, more.inside.as_ref(), more.total);
    moments::add(&mut sum.moments, more.moments);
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

    fn seen_and_unseen(cause: &Cause) -> [u64; 2] {
        let inside = cause.inside.as_ref().unwrap();
        [inside.stacks.iter().map(|stack| stack.time).sum::<u64>() / MS, inside.unseen / MS]
    }

    #[test]
    fn a_cause_has_the_stacks_of_all_its_calls() {
        let causes = tally(vec![call(vec![running(90, "f:1"), running(5, "g:2")]), call(vec![running(99, "f:1")])]);
        let inside = causes[0].inside.as_ref().unwrap();
        assert_eq!((&inside.stacks, inside.unseen), (&vec![running(189, "f:1"), running(5, "g:2")], 6 * MS));
    }

    #[test]
    fn a_cause_has_a_moment_for_each_call_in_order_of_time() {
        let at =
            |started: u64| WorstCall { started, description: format!("#{started}"), ..call(vec![running(99, "f:1")]) };
        let cause = tally(vec![at(3), at(1), at(2)]).remove(0);
        assert!(cause.moments.iter().map(|moment| &moment.description).eq(["#1", "#2", "#3"]));
    }

    #[test]
    fn causes_that_are_counted_together_bring_their_stacks_and_moments() {
        let causes = tally((1..=40).map(|line| call(vec![running(99, &format!("f:{line}"))])).collect());
        assert_eq!((causes[0].why.as_str(), causes[0].moments.len()), (OTHERS, 8));
        assert_eq!(seen_and_unseen(&causes[0]), [8 * 99, 8]);
    }

    #[test]
    fn an_expired_call_loses_its_moment_and_is_still_counted() {
        let profile = profile(10_000, Vec::new());
        let mut tally = Tally::default();
        for started in [0, 1000 * MS] {
            let call = WorstCall { started, ..call(vec![running(99, "f:1")]) };
            tally.add_call(&Explainer::new(&profile), &profile.functions[0], call);
        }
        tally.expire(500 * MS);
        let cause = tally.causes().remove(0);
        assert_eq!((cause.calls, cause.moments.len(), cause.moments[0].started), (2, 1, 1000 * MS));
    }

    #[test]
    fn many_causes_share_a_bound_on_moments() {
        let mut causes = vec![Cause { moments: vec![Moment::default(); 500], ..Cause::default() }; 100];
        lighten(causes.iter_mut());
        assert!(causes.iter().map(|cause| cause.moments.len()).sum::<usize>() <= MOST_MOMENTS);
        assert_eq!([causes[0].moments.len(), causes[99].moments.len().min(1)], [500, 1]);
    }

    #[test]
    fn many_causes_share_a_bound_on_frames_and_keep_their_time() {
        let mut causes = vec![tally(vec![call(vec![running(99, &"f:1 ".repeat(1000))])]).remove(0); 100];
        lighten(causes.iter_mut());
        assert_eq!(causes[99].inside.as_ref().unwrap().stacks[0].frames, []);
        assert_eq!(seen_and_unseen(&causes[99]), [99, 1]);
    }

    #[test]
    fn a_brief_cause_lacks_only_its_stacks_and_moments() {
        let profile = profile(10_000, Vec::new());
        let mut tally = Tally::default();
        tally.add_call(&Explainer::new(&profile), &profile.functions[0], call(vec![running(99, "f:1")]));
        let expected = Cause { inside: None, moments: Vec::new(), ..tally.causes().remove(0) };
        assert_eq!(tally.causes_with(None, Extent::Brief), [expected]);
    }
}
