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
            let symbols = self.function_symbols();
            let of_symbols = symbols.map(|symbol| symbol.address..symbol.address.saturating_add(symbol.size));
            make_disjoint(with_others(self.fdes().extents().collect(), of_symbols), &self.code)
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

/// Adds `others` to `extents`, but for most of those that are there already. Nearly every symbol repeats what the unwind
/// information says, and the repeats would be most of the work of sorting.
fn with_others(mut extents: Vec<Range<u64>>, others: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    // The index of one extent for each hash of a start.
    let mut indices = vec![0_u32; (4 * extents.len()).next_power_of_two()];
    let mask = indices.len() - 1;
    let hash = |extent: &Range<u64>| (extent.start.wrapping_mul(GOLDEN_RATIO) >> 32) as usize & mask;
    for (index, extent) in (0..).zip(&extents) {
        indices[hash(extent)] = index;
    }
    others.for_each(|other| {
        if extents.get(indices[hash(&other)] as usize) != Some(&other) {
            extents.push(other);
        }
    });
    extents
}

/// One range for each distinct start among `extents` that is in one of the `sections`.
fn make_disjoint(mut extents: Vec<Range<u64>>, sections: &[Range<u64>]) -> Vec<Range<u64>> {
    // Those from unwind information are in order already, which only the stable sort makes use of.
    extents.sort_by_key(|extent| extent.start);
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
    fn only_an_exact_repeat_is_left_out() {
        assert_eq!(with_others(vec![10..20, 30..40], [10..20, 30..50].into_iter()), [10..20, 30..40, 30..50]);
    }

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
