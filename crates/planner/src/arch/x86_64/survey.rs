//! Answers "what leads into these bytes?", decoding no more than the answer needs.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

use super::instruction::NEAR_CALL;
use super::listing::Listing;
use super::reference::{Kind, Reference};
use super::scan::{self, Scan};
use crate::image::{Image, Region};

/// The longest immediate that can follow a RIP-relative displacement.
const MAX_IMMEDIATE: u64 = 4;

/// What is known about the code within [`scan::NEIGHBOURHOOD`] of some entries.
pub(crate) struct Survey<'a> {
    pub image: &'a Image<'a>,
    scan: Scan,
    known_entries: &'a BTreeSet<u64>,
    listings: RefCell<HashMap<Region, Rc<Listing>>>,
}

impl<'a> Survey<'a> {
    pub fn new(image: &'a Image<'a>, scan: Scan, known_entries: &'a BTreeSet<u64>) -> Self {
        Self { image, scan, known_entries, listings: RefCell::default() }
    }

    pub(super) fn listing(&self, region: Region) -> Rc<Listing> {
        let mut listings = self.listings.borrow_mut();
        Rc::clone(listings.entry(region).or_insert_with_key(|region| Rc::new(Listing::new(self.image, region))))
    }

    /// Everything that refers to `range`, which lies in `owner` or in the padding after it.
    pub(super) fn references_into(&self, range: &Range<u64>, owner: &Listing) -> Vec<Reference> {
        let mut found = owner.references_into(range).to_vec();
        if range.is_empty() {
            return found;
        }
        let unexplained = |to, kind| Reference { from: to, to, kind };
        found.extend(self.scan.pointers_into(range).iter().map(|&to| unexplained(to, Kind::Address)));
        found.extend(self.known_entries.range(range.clone()).map(|&to| unexplained(to, Kind::Entry)));

        let mut candidates = scan::short_branches_into(self.image, range);
        let near = self.scan.displacements_into(&(range.start.saturating_sub(MAX_IMMEDIATE)..range.end));
        candidates.extend(near.iter().filter(|candidate| candidate.target >= range.start || candidate.is_operand()));
        candidates.sort_unstable_by_key(|candidate| candidate.source);
        let mut holder: Option<Rc<Listing>> = None;
        for candidate in candidates {
            let is_certain = if owner.range.contains(&candidate.source) {
                owner.is_certain
            } else if let Some(holder) = holder.as_ref().filter(|holder| holder.range.contains(&candidate.source)) {
                holder.is_certain
            } else if let Some(region) = self.image.region(candidate.source) {
                let listing = holder.insert(self.listing(region));
                found.extend(listing.references_into(range).iter().filter(|to| !owner.range.contains(&to.from)));
                listing.is_certain
            } else {
                false
            };
            if !is_certain && candidate.target >= range.start {
                found.push(unexplained(candidate.target, Kind::Address));
            }
        }
        found
    }

    /// The ways in which the function in `owner` goes back to `entry` without calling itself.
    ///
    /// A jump from another function is a tail call. But a compiler splits off cold code as if it were a function; it
    /// shows itself by jumps both ways, one of which leads past the other's start.
    pub(super) fn loops_to(&self, entry: u64, owner: &Listing) -> Vec<Reference> {
        let start = entry..entry + 1;
        let own = owner.references_into(&start).iter().filter(|reference| reference.from >= entry);
        let mut loops: Vec<_> = own.filter(|reference| matches!(reference.kind, Kind::Jump | Kind::Case)).collect();
        let mut parts: Vec<Rc<Listing>> = Vec::new();
        for candidate in self.scan.displacements_into(&start) {
            if candidate.opcode == NEAR_CALL || owner.range.contains(&candidate.source) {
                continue;
            }
            let Some(region) = self.image.region(candidate.source) else { continue };
            let Range { start, end } = region.range;
            if region.is_function && owner.jumps_into(&region.range) && parts.iter().all(|p| p.range.start != start) {
                let part = self.listing(region);
                if owner.jumps_into(&(start + 1..end)) || part.jumps_into(&(entry + 1..owner.range.end)) {
                    parts.push(part);
                }
            }
        }
        let from_parts = parts.iter().flat_map(|part| part.references_into(&start));
        loops.extend(from_parts.filter(|reference| reference.kind == Kind::Jump));
        loops.into_iter().copied().collect()
    }
}
