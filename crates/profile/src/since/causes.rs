//! The late calls that lie between two snapshots.

use std::cmp::Reverse;

use super::subtract;
use crate::cause_stacks;
use crate::causes::OTHERS;
use crate::explain::{Explainer, Precision};
use crate::model::{Cause, Function};

/// The causes of `later` without the calls that `earlier` had. `explainer` gives that of the later profile.
pub(super) fn since<'a, 'profile: 'a>(
    later: &Function,
    earlier: &Function,
    explainer: impl Fn() -> &'a Explainer<'profile>,
) -> Vec<Cause> {
    let mut causes = later.causes.clone();
    for before in &earlier.causes {
        // A cause is worded after its costliest call, which may be another by now.
        let by_words = |why: &str| later.causes.iter().position(|cause| cause.why == why);
        let by_diagnosis = || {
            let diagnose = |cause: &Cause| Some(explainer().diagnose(later, cause.worst.as_ref()?));
            let before = diagnose(before)?;
            let is_same = |cause| diagnose(cause).is_some_and(|now| now.matches(&before, Precision::Line));
            later.causes.iter().position(is_same)
        };
        if let Some(row) = by_words(&before.why).or_else(by_diagnosis).or_else(|| by_words(OTHERS)) {
            subtract(&mut causes[row].calls, before.calls);
            subtract(&mut causes[row].total, before.total);
            cause_stacks::subtract(&mut causes[row].inside, before.inside.as_ref());
        }
    }
    causes.retain(|cause| cause.calls > 0);
    for cause in &mut causes {
        cause_stacks::settle(&mut cause.inside, cause.total);
    }
    causes.sort_by_key(|cause| Reverse(cause.total));
    causes
}

#[cfg(test)]
mod tests {
    use crate::example_runs::{calls_in, cause_rows, watched};
    use crate::examples::{MS, blocked, call, running};
    use crate::model::{Profile, WorstCall};

    /// The first calls ended within the run's first second, and the others came after.
    fn between(first: Vec<WorstCall>, mut others: Vec<WorstCall>) -> Profile {
        for call in &mut others {
            call.started = 2000 * MS;
        }
        let mut earlier = watched(first.clone());
        earlier.duration = 1000 * MS;
        watched([first, others].concat()).since(&earlier)
    }

    #[test]
    fn only_the_later_calls_of_a_cause_are_counted() {
        let window = between(calls_in("f:1", 3, 100), calls_in("f:1", 2, 50));
        assert_eq!(cause_rows(&window), [("running in f (shop.c:1)", 2, 100)]);
    }

    #[test]
    fn late_calls_are_those_of_the_causes() {
        let late = between(calls_in("f:1", 3, 100), calls_in("g:2", 2, 50)).functions[0].late.unwrap();
        assert_eq!((late.calls, late.total), (2, 100 * MS));
    }

    #[test]
    fn a_cause_with_no_later_call_is_gone() {
        assert_eq!(cause_rows(&between(calls_in("f:1", 3, 100), Vec::new())), []);
    }

    #[test]
    fn an_earlier_call_is_neither_the_example_nor_the_max() {
        let window = between(calls_in("f:1", 3, 100), calls_in("f:1", 2, 20));
        let cause = &window.functions[0].causes[0];
        assert_eq!((&cause.worst, cause.max), (&None, 20 * MS));
    }

    #[test]
    fn a_cause_whose_words_have_changed_is_the_same() {
        let read = |file| vec![call(vec![blocked(99, "read", file, "load:3")])];
        assert_eq!(
            cause_rows(&between(read("/a"), read("/b"))),
            [("waiting in load (shop.c:3), blocked in read", 1, 100)]
        );
    }

    #[test]
    fn only_the_later_calls_have_their_stacks_in_a_cause() {
        let window = between(calls_in("f:1", 3, 100), calls_in("f:1", 2, 50));
        let inside = window.functions[0].causes[0].inside.as_ref().unwrap();
        assert_eq!((&inside.stacks, inside.unseen), (&vec![running(98, "f:1")], 2 * MS));
    }

    #[test]
    fn only_the_later_calls_have_moments() {
        let window = between(calls_in("f:1", 3, 100), calls_in("f:1", 2, 50));
        assert!(window.functions[0].causes[0].moments.iter().map(|moment| moment.cost).eq([50 * MS; 2]));
    }
}
