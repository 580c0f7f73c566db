//! Profiles whose late calls are counted by cause, as tests write them.

use crate::causes::{Explainer, Tally};
use crate::examples::{MS, call, profile, running};
use crate::model::{Late, Profile, WorstCall};

/// A run of 1,000 calls, which took 1 ms each but for these late ones.
pub(crate) fn watched(late_calls: Vec<WorstCall>) -> Profile {
    let mut profile = profile(MS, late_calls.iter().take(5).cloned().collect());
    let calls = late_calls.len() as u64;
    let total = late_calls.iter().map(|call| call.cost).sum();
    let function = &mut profile.functions[0];
    let late_buckets = late_calls.iter().map(|call| [call.cost, call.cost, 1]);
    function.histogram = late_buckets.chain([[MS, MS, function.calls - calls]]).collect();
    function.total = total + (function.calls - calls) * MS;
    function.min = MS;
    function.max = late_calls.iter().map(|call| call.cost).max().unwrap_or(MS);
    function.fill_percentiles();
    function.late = Some(Late { threshold: 3 * MS, calls, total, unwatched: 0 });

    let explainer = Explainer::new(&profile);
    let mut tally = Tally::default();
    for call in late_calls {
        tally.add_call(&explainer, &profile.functions[0], call);
    }
    profile.functions[0].causes = tally.causes();
    profile.explain();
    profile
}

/// So many calls that ran in these frames for all but a usual call's time.
pub(crate) fn calls_in(frames: &str, count: usize, milliseconds: u64) -> Vec<WorstCall> {
    vec![WorstCall { cost: milliseconds * MS, ..call(vec![running(milliseconds - 1, frames)]) }; count]
}

/// The words, calls and total in milliseconds of each cause of the first function.
pub(crate) fn cause_rows(profile: &Profile) -> Vec<(&str, u64, u64)> {
    profile.functions[0].causes.iter().map(|cause| (cause.why.as_str(), cause.calls, cause.total / MS)).collect()
}
