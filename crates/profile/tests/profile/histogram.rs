use proptest::prelude::*;
use slowcall_profile::{Function, Histogram};

use crate::fixtures::{build, seeded};

/// Buckets as a recorder makes them, 16 to an octave.
fn function_of(costs: &[u64]) -> Function {
    build(|function: &mut Function| {
        let bucket = |&cost: &u64| {
            let spread = (1u64 << cost.max(16).ilog2().saturating_sub(4)) - 1;
            [cost & !spread, cost | spread, 1]
        };
        function.histogram = costs.iter().map(bucket).collect();
        function.min = *costs.iter().min().unwrap();
        function.max = *costs.iter().max().unwrap();
        function.fill_percentiles();
    })
}

#[test]
fn percentiles_use_the_nearest_rank() {
    let histogram: Histogram = (1..=10).rev().map(|cost| [cost, cost, 1]).collect();
    let found = [0.0, 0.5, 0.9, 0.91, 1.0].map(|fraction| histogram.percentile(fraction).unwrap());
    assert_eq!(found, [1, 5, 9, 10, 10]);
}

#[test]
fn an_empty_histogram_has_no_percentile() {
    assert_eq!(Histogram::default().percentile(0.5), None);
}

#[test]
fn equal_buckets_are_added_and_empty_ones_dropped() {
    let histogram: Histogram = [[8, 9, 1], [4, 5, 0], [2, 3, 4], [8, 9, 2]].into_iter().collect();
    assert_eq!(histogram.buckets(), [[2, 3, 4].into(), [8, 9, 3].into()]);
    assert_eq!(histogram.count(), 7);
}

#[test]
fn a_percentile_that_is_the_cheapest_or_costliest_call_is_exact() {
    let function = function_of(&[1_024, 200_081_000]);
    assert_eq!([function.p50, function.p90, function.p999], [1_024, 200_081_000, 200_081_000]);
}

fn cost() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn percentiles_are_within_four_percent(mut costs in prop::collection::vec(cost(), 1..1500)) {
        let function = function_of(&costs);
        costs.sort_unstable();
        for (found, per_mille) in [(function.p50, 500), (function.p90, 900), (function.p99, 990), (function.p999, 999)] {
            let exact = costs[(costs.len() * per_mille).div_ceil(1000) - 1];
            prop_assert!(found.abs_diff(exact) <= exact / 25, "{found} for {exact}");
            prop_assert!((function.min..=function.max).contains(&found));
        }
    }
}
