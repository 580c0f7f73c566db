//! Keeps addr2line away from units that would overflow its stack. It recurses for each nested inlined function.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use gimli::{Dwarf, UnitHeader, UnitType, constants as dw};

use crate::elf::Reader;
use crate::files::units::{headers, open_unit};

/// Compilers stay well below this, and it takes a small part of a thread's stack.
const DEEPEST_INLINING: usize = 400;

/// The units that a lookup may read. Each is checked when an address in it is first asked about.
pub(super) struct NestingGuard<'a>(Vec<Guarded<'a>>);

struct Guarded<'a> {
    header: UnitHeader<Reader<'a>>,
    /// `None` if the unit does not say, so that it may have any address.
    ranges: Option<Vec<Range<u64>>>,
    is_shallow: OnceCell<bool>,
}

impl<'a> NestingGuard<'a> {
    pub fn new(dwarf: &Dwarf<Reader<'a>>) -> Self {
        let mut listed = listed_ranges(dwarf);
        let has_code = |header: &UnitHeader<_>| !matches!(header.type_(), UnitType::Type { .. } | UnitType::Partial);
        let guard = |header: UnitHeader<Reader<'a>>| {
            let mut ranges = stated_ranges(dwarf, header);
            if let Some(ranges) = &mut ranges {
                ranges.extend(listed.remove(&header.offset().0).unwrap_or_default());
            }
            Guarded { header, ranges, is_shallow: OnceCell::new() }
        };
        Self(headers(dwarf).filter(has_code).map(guard).collect())
    }

    /// Whether it is safe to look `address` up.
    pub fn admits(&self, dwarf: &Dwarf<Reader<'a>>, address: u64) -> bool {
        let covers = |ranges: &Vec<Range<u64>>| ranges.iter().any(|range| range.contains(&address));
        let mut units = self.0.iter().filter(|unit| unit.ranges.as_ref().is_none_or(covers));
        units.all(|unit| *unit.is_shallow.get_or_init(|| is_shallow(dwarf, unit.header)))
    }
}

/// Whether a unit's inlined functions nest to a harmless depth, as far as it can be read.
pub(super) fn is_shallow<'a>(dwarf: &Dwarf<Reader<'a>>, header: UnitHeader<Reader<'a>>) -> bool {
    let Ok(abbreviations) = dwarf.abbreviations(&header) else { return true };
    let Ok(mut entries) = header.entries_raw(&abbreviations, None) else { return true };
    // The depths of the inlined functions around the entry at hand.
    let mut around: Vec<isize> = Vec::new();
    while !entries.is_empty() && around.len() <= DEEPEST_INLINING {
        let depth = entries.next_depth();
        let Ok(abbreviation) = entries.read_abbreviation() else { break };
        let Some(abbreviation) = abbreviation else { continue };
        around.truncate(around.partition_point(|&outer| outer < depth));
        if abbreviation.tag() == dw::DW_TAG_inlined_subroutine {
            around.push(depth);
        }
        if entries.skip_attributes(abbreviation.attributes()).is_err() {
            break;
        }
    }
    around.len() <= DEEPEST_INLINING
}

/// The addresses that a unit's root entry gives, if it gives any.
fn stated_ranges<'a>(dwarf: &Dwarf<Reader<'a>>, header: UnitHeader<Reader<'a>>) -> Option<Vec<Range<u64>>> {
    let mut stated = dwarf.unit_ranges(&open_unit(dwarf, header)?).ok()?;
    let mut ranges = Vec::new();
    while let Some(range) = stated.next().ok()? {
        ranges.push(range.begin..range.end);
    }
    ranges.iter().any(|range| !range.is_empty()).then_some(ranges)
}

/// The addresses that `.debug_aranges` gives, by the offset of their unit.
fn listed_ranges(dwarf: &Dwarf<Reader>) -> HashMap<usize, Vec<Range<u64>>> {
    let mut listed = HashMap::<_, Vec<_>>::new();
    let mut sets = dwarf.debug_aranges.headers();
    while let Ok(Some(set)) = sets.next() {
        let mut entries = set.entries();
        let ranges = std::iter::from_fn(|| entries.next().transpose()).flatten().map(|entry| entry.range());
        listed.entry(set.debug_info_offset().0).or_default().extend(ranges.map(|range| range.begin..range.end));
    }
    listed
}
