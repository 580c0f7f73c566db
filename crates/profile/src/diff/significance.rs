//! Whether a count or a common percentile differs by more than noise.
//!
//! A percentile has shifted if two things hold. Its confidence intervals in the two profiles, which come from order
//! statistics, do not overlap. And it has moved by more than two runs of one program commonly differ, since a machine
//! drifts in ways that no number of calls averages out.

use crate::model::Function;

/// Standard deviations for a confidence of 99.9%.
pub(super) const CONFIDENCE: f64 = 3.3;
const LEAST_RATIO_OF_CALLS: f64 = 1.1;

pub(super) struct Percentile {
    pub(super) name: &'static str,
    pub(super) fraction: f64,
    /// The least ratio that is a shift.
    least_ratio: f64,
    /// The most calls that count as independent: neighbouring calls meet the same noise.
    most_calls: u64,
}

pub(super) const PERCENTILES: [Percentile; 3] = [
    Percentile { name: "p50", fraction: 0.5, least_ratio: 1.15, most_calls: 1000 },
    Percentile { name: "p90", fraction: 0.9, least_ratio: 1.5, most_calls: 1000 },
    Percentile { name: "p99", fraction: 0.99, least_ratio: 3.0, most_calls: 2000 },
];

impl Percentile {
    pub(super) fn has_shifted(&self, old: &Function, new: &Function) -> bool {
        let costs = old.percentile(self.fraction).zip(new.percentile(self.fraction));
        let is_large = costs.is_some_and(|(before, after)| ratio(before, after) >= self.least_ratio);
        is_large && (self.is_surely_below(old, new) || self.is_surely_below(new, old))
    }

    fn is_surely_below(&self, cheaper: &Function, costlier: &Function) -> bool {
        let upper = self.bound(cheaper, CONFIDENCE);
        let lower = self.bound(costlier, -CONFIDENCE);
        upper.zip(lower).is_some_and(|(upper, lower)| upper < lower)
    }

    /// One end of the confidence interval. `None` if there are too few calls to have one.
    fn bound(&self, function: &Function, deviations: f64) -> Option<u64> {
        let calls = function.histogram.count().min(self.most_calls) as f64;
        let fraction = self.fraction + deviations * (self.fraction * (1.0 - self.fraction) / calls).sqrt();
        if (0.0..1.0).contains(&fraction) { function.percentile(fraction) } else { None }
    }
}

pub(super) fn calls_have_changed(old: u64, new: u64) -> bool {
    let is_beyond_chance = old.abs_diff(new) as f64 > CONFIDENCE * (old as f64 + new as f64).sqrt();
    old.min(new) == 0 || (is_beyond_chance && ratio(old, new) >= LEAST_RATIO_OF_CALLS)
}

/// The larger over the smaller.
pub(super) fn ratio(one: u64, other: u64) -> f64 {
    one.max(other) as f64 / one.min(other) as f64
}
