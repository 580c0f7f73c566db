//! What changed between two profiles. A single worst call is shown, and is never evidence.

mod causes;
mod render;
mod significance;
mod tail;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use serde::Serialize;

pub use self::causes::CauseChange;
use self::significance::{PERCENTILES, ratio};
use self::tail::{P999, TAIL_PERCENTILES, TailPercentile};
use crate::comparable::{Incomparable, Samplers};
use crate::model::{Function, Profile};
use crate::names::Names;

/// The result of [`Profile::diff`]. It displays as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The functions that changed, the largest change first.
    pub changes: Vec<Change>,
    /// How many were called in both profiles and did not.
    pub unchanged: usize,
    /// The causes of late calls that are new or have grown, the costliest change first. They have no part in
    /// `changes` and `unchanged`.
    pub causes: Vec<CauseChange>,
    /// The functions that have causes in the later profile, and were not watched for late calls in the earlier one.
    pub causes_not_compared: Vec<String>,
}

/// How one function changed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its name, with its module if that is needed.
    pub name: String,
    /// The unit of its costs.
    pub unit: String,
    /// Its calls and percentiles, then its worst call's cost. Percentiles beyond p99 are there only if the tail of
    /// some function has shifted, and then every change has the same ones.
    pub figures: Vec<Shift>,
    /// The descriptions of its worst call, before and after.
    pub worst: [String; 2],
}

/// One figure, before and after.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Shift {
    /// `calls`, `p50`, `p90`, `p99`, a rarer percentile such as `p99.9`, or `max`.
    pub figure: &'static str,
    /// In the earlier profile, if it was measured.
    pub old: Option<u64>,
    /// In the later one.
    pub new: Option<u64>,
    /// Whether the difference is more than noise.
    pub significant: bool,
}

/// One function in both profiles.
struct Pair<'a> {
    name: String,
    old: &'a Function,
    new: &'a Function,
}

impl Profile {
    /// What changed from this profile to a later one. It fails if they measure a function with different samplers.
    pub fn diff(&self, later: &Self) -> Result<Diff, Incomparable> {
        let mut samplers = Samplers::default();
        samplers.admit("the old profile", self)?;
        samplers.admit("the new profile", later)?;
        let absent = Function::default();
        let pairs = pair_functions(self, later, &absent);
        let shifted_tails: Vec<_> = pairs.iter().map(|pair| tail::shifted(pair.old, pair.new)).collect();
        let tail_columns = tail_columns(&shifted_tails);

        let mut changes = Vec::new();
        for (pair, shifted_tail) in pairs.iter().zip(shifted_tails) {
            let change = Change::between(pair, &tail_columns, shifted_tail);
            if change.figures.iter().any(|shift| shift.significant) {
                changes.push(change);
            }
        }
        changes.sort_by(|left, right| right.size().total_cmp(&left.size()));

        let runs = LazyCell::new(|| [self, later].map(causes::Run::new));
        let with_causes = pairs.iter().filter(|pair| !pair.new.causes.is_empty());
        let mut causes: Vec<_> = with_causes.clone().flat_map(|pair| causes::changes(pair, &runs)).collect();
        causes.sort_by(|left, right| right.added_cost().total_cmp(&left.added_cost()));
        let is_unwatched = |pair: &&Pair| pair.old.is_measured() && pair.old.watched_calls() == 0;
        let causes_not_compared = with_causes.filter(is_unwatched).map(|pair| pair.name.clone()).collect();
        Ok(Diff { unchanged: pairs.len() - changes.len(), changes, causes, causes_not_compared })
    }
}

/// The functions that either profile called. `absent` stands in where one profile lacks a function.
fn pair_functions<'a>(earlier: &'a Profile, later: &'a Profile, absent: &'a Function) -> Vec<Pair<'a>> {
    let mut unpaired: HashMap<_, _> = earlier.functions.iter().map(|old| (old.identity(), old)).collect();
    // A program may have been renamed, as when two builds sit side by side.
    let staying: HashSet<_> = later.functions.iter().map(Function::identity).collect();
    let departed = earlier.functions.iter().rev().filter(|old| !staying.contains(&old.identity()));
    let namesakes: HashMap<_, _> = departed.map(|old| ((&old.name, &old.sampler, old.kind), old)).collect();

    let mut pairs = Vec::new();
    let new_names = Names::new(later);
    for new in &later.functions {
        let renamed = || namesakes.get(&(&new.name, &new.sampler, new.kind)).map(|old| old.identity());
        let old = unpaired.remove(&new.identity()).or_else(|| unpaired.remove(&renamed()?));
        pairs.push(Pair { name: new_names.of(new), old: old.unwrap_or(absent), new });
    }
    let old_names = Names::new(earlier);
    for old in earlier.functions.iter().filter(|old| unpaired.contains_key(&old.identity())) {
        pairs.push(Pair { name: old_names.of(old), old, new: absent });
    }
    pairs.retain(|pair| pair.old.calls > 0 || pair.new.calls > 0);
    pairs
}

/// The percentiles beyond p99 that every change shows, commonest first.
fn tail_columns(shifted_tails: &[Option<TailPercentile>]) -> Vec<TailPercentile> {
    let shifted: HashSet<_> = shifted_tails.iter().flatten().map(|percentile| percentile.name).collect();
    if shifted.is_empty() {
        return Vec::new();
    }
    let mut columns = TAIL_PERCENTILES.to_vec();
    columns.retain(|column| column.name == P999.name || shifted.contains(column.name));
    columns.sort_by(|left, right| left.fraction.total_cmp(&right.fraction));
    columns
}

impl Change {
    fn between(pair: &Pair, tail_columns: &[TailPercentile], shifted_tail: Option<TailPercentile>) -> Self {
        let Pair { old, new, .. } = *pair;
        let percentile = |figure, fraction, significant| Shift {
            figure,
            old: old.percentile(fraction),
            new: new.percentile(fraction),
            significant,
        };
        let max = |function: &Function| function.is_measured().then_some(function.max);
        let worst = |function: &Function| function.worst.first().map(|call| call.description.clone());

        let significant = significance::calls_have_changed(old.calls, new.calls);
        let mut figures = vec![Shift { figure: "calls", old: Some(old.calls), new: Some(new.calls), significant }];
        for column in &PERCENTILES {
            figures.push(percentile(column.name, column.fraction, column.has_shifted(old, new)));
        }
        for column in tail_columns {
            let significant = shifted_tail.is_some_and(|shifted| shifted.name == column.name);
            figures.push(percentile(column.name, column.fraction, significant));
        }
        figures.push(Shift { figure: "max", old: max(old), new: max(new), significant: false });
        Self {
            name: pair.name.clone(),
            unit: if new.calls > 0 { new.unit.clone() } else { old.unit.clone() },
            figures,
            worst: [worst(old).unwrap_or_default(), worst(new).unwrap_or_default()],
        }
    }

    /// The greatest ratio among its significant shifts.
    fn size(&self) -> f64 {
        let significant = self.figures.iter().filter(|shift| shift.significant);
        let ratios = significant.filter_map(|shift| Some(ratio(shift.old?, shift.new?)));
        ratios.filter(|ratio| ratio.is_finite()).fold(0.0, f64::max)
    }
}
