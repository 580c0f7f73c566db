//! What changed between two profiles.
//!
//! A percentile has shifted if two things hold. Its confidence intervals in the two profiles, which come from order
//! statistics, do not overlap. And it has moved by more than two runs of one program commonly differ, since a machine
//! drifts in ways that no number of calls averages out. A single worst call is shown, and is never evidence.

mod render;

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::comparable::Samplers;
use crate::names::Names;
use crate::{Function, Incomparable, Profile};

/// Standard deviations for a confidence of 99.9%.
const CONFIDENCE: f64 = 3.3;
/// Each percentile's name, its fraction, the least ratio that is a shift, and the most calls that count as independent:
/// neighbouring calls meet the same noise.
const PERCENTILES: [(&str, f64, f64, u64); 3] =
    [("p50", 0.5, 1.15, 1000), ("p90", 0.9, 1.5, 1000), ("p99", 0.99, 3.0, 2000)];
const LEAST_RATIO_OF_CALLS: f64 = 1.1;

/// The result of [`Profile::diff`]. It displays as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The functions that changed, the largest change first.
    pub changes: Vec<Change>,
    /// How many were called in both profiles and did not.
    pub unchanged: usize,
}

/// How one function changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its name, with its module if that is needed.
    pub name: String,
    /// The unit of its costs.
    pub unit: String,
    /// Its calls and percentiles, then its worst call's cost.
    pub figures: Vec<Shift>,
    /// The descriptions of its worst call, before and after.
    pub worst: [String; 2],
}

/// One figure, before and after.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Shift {
    /// `calls`, `p50`, `p90`, `p99` or `max`.
    pub figure: &'static str,
    /// In the earlier profile, if it was measured.
    pub old: Option<u64>,
    /// In the later one.
    pub new: Option<u64>,
    /// Whether the difference is more than noise.
    pub significant: bool,
}

impl Profile {
    /// What changed from this profile to a later one. It fails if they measure a function with different samplers.
    pub fn diff(&self, later: &Self) -> Result<Diff, Incomparable> {
        let mut samplers = Samplers::default();
        samplers.admit("the old profile", self)?;
        samplers.admit("the new profile", later)?;
        let (old_names, new_names, absent) = (Names::new(self), Names::new(later), Function::default());
        let mut earlier: HashMap<_, _> =
            self.functions.iter().map(|function| (function.identity(), function)).collect();
        // A program may have been renamed, as when two builds sit side by side.
        let staying: HashSet<_> = later.functions.iter().map(Function::identity).collect();
        let left = self.functions.iter().rev().filter(|old| !staying.contains(&old.identity()));
        let namesakes: HashMap<_, _> = left.map(|old| ((&old.name, &old.sampler, old.kind), old)).collect();
        let mut pairs = Vec::new();
        for new in &later.functions {
            let renamed = || namesakes.get(&(&new.name, &new.sampler, new.kind)).map(|old| old.identity());
            let old = earlier.remove(&new.identity()).or_else(|| earlier.remove(&renamed()?));
            pairs.push((new_names.of(new), old.unwrap_or(&absent), new));
        }
        let gone = self.functions.iter().filter(|old| earlier.contains_key(&old.identity()));
        pairs.extend(gone.map(|old| (old_names.of(old), old, &absent)));
        pairs.retain(|(_, old, new)| old.calls > 0 || new.calls > 0);
        let compared = pairs.len();
        let mut changes: Vec<_> =
            pairs.into_iter().filter_map(|(name, old, new)| Change::between(name, old, new)).collect();
        changes.sort_by(|left, right| right.size().total_cmp(&left.size()));
        Ok(Diff { unchanged: compared - changes.len(), changes })
    }
}

impl Change {
    fn between(name: String, old: &Function, new: &Function) -> Option<Self> {
        let beyond_chance =
            old.calls.abs_diff(new.calls) as f64 > CONFIDENCE * (old.calls as f64 + new.calls as f64).sqrt();
        let significant =
            old.calls.min(new.calls) == 0 || (beyond_chance && ratio(old.calls, new.calls) >= LEAST_RATIO_OF_CALLS);
        let mut figures = vec![Shift { figure: "calls", old: Some(old.calls), new: Some(new.calls), significant }];
        for (figure, fraction, least_ratio, most_calls) in PERCENTILES {
            let at = |function: &Function, fraction| {
                function.histogram.percentile_within(fraction, function.min, function.max)
            };
            let bound = |function: &Function, side: f64| {
                let calls = function.histogram.count().min(most_calls) as f64;
                let fraction = fraction + side * CONFIDENCE * (fraction * (1.0 - fraction) / calls).sqrt();
                (0.0..1.0).contains(&fraction).then(|| at(function, fraction))?
            };
            let is_below = |low, high| bound(low, 1.0).zip(bound(high, -1.0)).is_some_and(|(low, high)| low < high);
            let (before, after) = (at(old, fraction), at(new, fraction));
            let is_large = before.zip(after).is_some_and(|(before, after)| ratio(before, after) >= least_ratio);
            figures.push(Shift {
                figure,
                old: before,
                new: after,
                significant: is_large && (is_below(old, new) || is_below(new, old)),
            });
        }
        let [before, after] = [old, new].map(|function| function.is_measured().then_some(function.max));
        figures.push(Shift { figure: "max", old: before, new: after, significant: false });
        let worst =
            [old, new].map(|function| function.worst.first().map(|call| call.description.clone()).unwrap_or_default());
        let unit = if new.calls > 0 { new } else { old }.unit.clone();
        figures.iter().any(|shift| shift.significant).then_some(Self { name, unit, figures, worst })
    }

    fn size(&self) -> f64 {
        let sizes = self
            .figures
            .iter()
            .filter(|shift| shift.significant)
            .filter_map(|shift| Some(ratio(shift.old?, shift.new?)));
        sizes.filter(|size| size.is_finite()).fold(0.0, f64::max)
    }
}

/// The larger over the smaller.
fn ratio(one: u64, other: u64) -> f64 {
    one.max(other) as f64 / one.min(other) as f64
}
