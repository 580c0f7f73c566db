//! Any sequence of enters and leaves, against a naive model.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slowcall::FrameProfiler;

use crate::{MS, manual};

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_call_and_no_time_is_lost(
        steps in prop::collection::vec((prop::option::weighted(0.55, 0..4u8), 0..5u64), 0..120),
        limit in 2..40usize,
        cap in 1..7usize,
    ) {
        let (frames, work) = manual(FrameProfiler::builder().max_paths(limit).max_depth(cap).memory(0));
        // The calls and self time of each path that is within the cap.
        let (mut model, mut open) = (BTreeMap::<Vec<String>, (u64, u64)>::new(), Vec::<String>::new());
        let (mut entered, mut too_deep, mut covered) = (0, 0, 0);
        for (name, milliseconds) in steps.iter().copied().chain(std::iter::repeat_n((None, 1), steps.len())) {
            if let Some(name) = name {
                open.push(name.to_string());
                frames.enter(name.to_string());
                entered += 1;
                match open.len() <= cap {
                    true => model.entry(open.clone()).or_default().0 += 1,
                    false => too_deep += 1,
                }
            } else {
                open.pop();
                frames.leave();
            }
            prop_assert_eq!(frames.depth(), open.len().min(cap));
            work(milliseconds);
            if let Some((_, self_time)) = model.get_mut(&open[..open.len().min(cap)]) {
                (*self_time, covered) = (*self_time + milliseconds * MS, covered + milliseconds * MS);
            }
        }
        let profile = frames.snapshot();
        let rows = &profile.paths;
        prop_assert_eq!(rows.len(), model.len().min(limit));
        prop_assert_eq!(rows.iter().map(|row| row.self_time).sum::<u64>(), covered);
        prop_assert_eq!(rows.iter().filter(|row| row.path.len() == 1).map(|row| row.total).sum::<u64>(), covered);
        prop_assert_eq!(rows.iter().map(|row| row.calls).sum::<u64>(), entered - too_deep);
        prop_assert_eq!(profile.functions.iter().map(|function| function.calls).sum::<u64>(), entered);
        prop_assert_eq!(profile.functions.iter().map(|function| function.untimed).sum::<u64>(), too_deep);
        for row in rows.iter().filter(|row| row.path != ["_overflow"]) {
            prop_assert_eq!((row.calls, row.self_time), model[&row.path]);
        }
    }
}
