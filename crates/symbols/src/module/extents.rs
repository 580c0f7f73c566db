//! Where a module's functions lie.

use std::ops::Range;

use super::Module;
use crate::elf::{Fde, FdeIndex};

impl Module {
    /// The extents of all known code, sorted and disjoint, from unwind information and symbols together.
    ///
    /// A function that starts inside another splits it, and one of unknown size extends to the next start.
    pub fn function_ranges(&self) -> &[Range<u64>] {
        self.function_ranges.get_or_init(|| {
            let mut extents: Vec<_> = self.fdes().extents().collect();
            let symbols = self.function_symbols();
            extents.extend(symbols.map(|symbol| symbol.address..symbol.address.saturating_add(symbol.size)));
            make_disjoint(extents, &self.code)
        })
    }

    /// The extent of the function around `address`.
    pub(crate) fn function_range_at(&self, address: u64) -> Option<&Range<u64>> {
        range_at(self.function_ranges(), address)
    }

    /// The executable section around `address`.
    #[inline]
    pub(crate) fn code_at(&self, address: u64) -> Option<&Range<u64>> {
        range_at(&self.code, address)
    }

    /// The entry of `.eh_frame` that covers `address`.
    pub(crate) fn fde_at(&self, address: u64) -> Option<Fde<'_>> {
        self.fdes().find(self.elf(), address)
    }

    /// The code that the entry of `.eh_frame` around `address` covers.
    pub(crate) fn fde_extent(&self, address: u64) -> Option<Range<u64>> {
        self.fdes().extent_at(address)
    }

    fn fdes(&self) -> &FdeIndex {
        self.fdes.get_or_init(|| FdeIndex::read(self.elf(), |address| self.code_at(address).is_some()))
    }
}

/// One range for each distinct start among `extents` that is in one of the `sections`.
fn make_disjoint(mut extents: Vec<Range<u64>>, sections: &[Range<u64>]) -> Vec<Range<u64>> {
    extents.sort_unstable_by_key(|extent| extent.start);
    let mut ranges: Vec<Range<u64>> = Vec::new();
    let mut covered_until = 0;
    for same_start in extents.chunk_by(|left, right| left.start == right.start) {
        let start = same_start[0].start;
        let Some(section) = range_at(sections, start) else { continue };
        for extent in same_start {
            covered_until = covered_until.max(extent.end.min(section.end));
        }
        if let Some(previous) = ranges.last_mut() {
            previous.end = previous.end.min(start);
        }
        let end = if covered_until > start { covered_until } else { section.end };
        ranges.push(start..end);
    }
    ranges
}

/// The one of these sorted, disjoint ranges that holds `address`.
#[inline]
fn range_at(ranges: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    ranges.get(ranges.partition_point(|range| range.end <= address)).filter(|range| range.start <= address)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECTIONS: [Range<u64>; 2] = [0..100, 200..300];

    #[test]
    fn a_function_inside_another_splits_it() {
        assert_eq!(make_disjoint(vec![20..30, 10..50], &SECTIONS), [10..20, 20..50]);
    }

    #[test]
    fn a_function_without_a_size_extends_to_the_next() {
        assert_eq!(make_disjoint(vec![10..10, 40..50], &SECTIONS), [10..40, 40..50]);
    }

    #[test]
    fn a_function_ends_with_its_section() {
        assert_eq!(make_disjoint(vec![90..250, 150..160, 210..220], &SECTIONS), [90..100, 210..220]);
    }
}
