//! Finds, in one pass over a module, the direct branches that lead to the code near some entries.

use std::collections::BTreeSet;
use std::ops::Range;

use slowcall_a64::LEN;

use super::decode::target_of;
use crate::image::Image;

/// No patch displaces code that is further from its entry.
pub(super) const NEIGHBOURHOOD: u64 = 40 * LEN;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Branch {
    pub to: u64,
    pub from: u64,
}

/// Those branches, in order of their targets.
#[derive(Debug)]
pub(crate) struct Scan(Vec<Branch>);

impl Scan {
    pub fn new(image: &Image, entries: &[u64]) -> Self {
        let mut entries = entries.to_vec();
        entries.sort_unstable();
        let is_near = |branch: &Branch| {
            let before = &entries[..entries.partition_point(|&entry| entry <= branch.to)];
            before.last().is_some_and(|entry| branch.to - entry < NEIGHBOURHOOD)
        };
        let code = image.code.iter().flat_map(|code| image.instructions(code.start.next_multiple_of(LEN)..code.end));
        let branches = code.filter_map(|(from, instruction)| Some(Branch { to: target_of(from, instruction)?, from }));
        let mut found: Vec<_> = branches.filter(is_near).collect();
        found.sort_unstable();
        Self(found)
    }

    pub(super) fn branches_into(&self, range: Range<u64>) -> &[Branch] {
        let rest = &self.0[self.0.partition_point(|branch| branch.to < range.start)..];
        &rest[..rest.partition_point(|branch| branch.to < range.end)]
    }
}

/// What is known about the code near some entries.
pub(crate) struct Survey<'a> {
    pub(super) image: &'a Image<'a>,
    pub(super) scan: Scan,
    pub(super) known_entries: &'a BTreeSet<u64>,
}

impl<'a> Survey<'a> {
    pub fn new(image: &'a Image<'a>, scan: Scan, known_entries: &'a BTreeSet<u64>) -> Self {
        Self { image, scan, known_entries }
    }
}
