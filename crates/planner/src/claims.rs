//! The bytes that existing plans change or have copied.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Debug, Default)]
pub(crate) struct Claims {
    /// Disjoint ranges by their start, each with its end and the entry of its plan.
    ranges: BTreeMap<u64, (u64, u64)>,
}

impl Claims {
    pub fn insert(&mut self, range: Range<u64>, entry: u64) {
        self.ranges.insert(range.start, (range.end, entry));
    }

    /// The entry of a plan that depends on part of `range`.
    pub fn holder(&self, range: &Range<u64>) -> Option<u64> {
        let (_, &(end, entry)) = self.ranges.range(..range.end).next_back()?;
        (end > range.start).then_some(entry)
    }
}
