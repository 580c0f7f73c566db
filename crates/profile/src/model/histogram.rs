//! The distribution of a function's costs.

use serde::{Deserialize, Serialize};

/// How many calls had a cost from `low` to `high`, both included. Saved as `[low, high, count]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
#[non_exhaustive]
pub struct Bucket {
    /// The least cost in the bucket.
    pub low: u64,
    /// The greatest cost in the bucket.
    pub high: u64,
    /// How many calls fell in it.
    pub count: u64,
}

impl From<[u64; 3]> for Bucket {
    fn from([low, high, count]: [u64; 3]) -> Self {
        Self { low, high, count }
    }
}

impl From<Bucket> for [u64; 3] {
    fn from(bucket: Bucket) -> Self {
        [bucket.low, bucket.high, bucket.count]
    }
}

/// The buckets that hold at least one call, cheapest first.
///
/// Collect one from `[low, high, count]` triples in any order. Those with equal bounds are added up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Bucket>")]
pub struct Histogram(Vec<Bucket>);

impl Histogram {
    /// The buckets, cheapest first.
    pub fn buckets(&self) -> &[Bucket] {
        &self.0
    }

    /// How many calls it holds.
    pub fn count(&self) -> u64 {
        self.0.iter().fold(0, |sum, bucket| sum.saturating_add(bucket.count))
    }

    /// The cost that `fraction` (0 to 1) of the calls did not exceed, as the middle of its bucket. `None` if empty.
    pub fn percentile(&self, fraction: f64) -> Option<u64> {
        self.cost_at(self.rank(fraction))
    }

    /// A percentile, improved by knowing the cheapest and costliest calls exactly.
    pub(crate) fn percentile_within(&self, fraction: f64, min: u64, max: u64) -> Option<u64> {
        let rank = self.rank(fraction);
        let estimate = self.cost_at(rank)?;
        Some(match rank {
            _ if rank == self.count() => max,
            1 => min,
            _ => estimate.max(min).min(max),
        })
    }

    /// The nearest rank, counted from 1. Integer arithmetic keeps 0.9 of 10 from rounding up to the tenth.
    fn rank(&self, fraction: f64) -> u64 {
        const SCALE: u128 = 1_000_000_000;
        let scaled = (fraction.clamp(0.0, 1.0) * SCALE as f64).round() as u128;
        ((u128::from(self.count()) * scaled).div_ceil(SCALE) as u64).max(1)
    }

    fn cost_at(&self, rank: u64) -> Option<u64> {
        let mut seen = 0u64;
        let bucket = self.0.iter().find(|bucket| {
            seen = seen.saturating_add(bucket.count);
            seen >= rank
        })?;
        Some(bucket.low.midpoint(bucket.high))
    }
}

impl From<Vec<Bucket>> for Histogram {
    fn from(mut buckets: Vec<Bucket>) -> Self {
        buckets.retain(|bucket| bucket.count > 0);
        buckets.sort_by_key(|bucket| (bucket.low, bucket.high));
        buckets.dedup_by(|next, kept| {
            let same = (next.low, next.high) == (kept.low, kept.high);
            if same {
                kept.count = kept.count.saturating_add(next.count);
            }
            same
        });
        Self(buckets)
    }
}

impl<B: Into<Bucket>> FromIterator<B> for Histogram {
    fn from_iter<I: IntoIterator<Item = B>>(buckets: I) -> Self {
        buckets.into_iter().map(Into::into).collect::<Vec<_>>().into()
    }
}
