//! Finds filler that never runs, for a patch to spill into or for a hop: a near jump that a short one can reach.

use super::instruction::{self, NEAR_JUMP_LEN, SHORT_REACH};
use super::listing::Listing;
use super::scan;
use super::survey::Survey;
use crate::image::Image;

/// Only this much of a run of filler is used, which bounds how far from an entry the scan has to look.
pub(super) const MAX_RUN: u64 = 64;
const FUNCTION_ALIGNMENT: u64 = 16;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// A place for a hop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    /// The function before it is so short that its own patch would need these bytes.
    is_wanted: bool,
    /// It lies within a function, whose unwind rules are those of an entry.
    pub is_inside_function: bool,
    pub address: u64,
}

/// Where the free filler that starts at `start` ends. That is `start` itself if there is none.
pub(super) fn free_until(survey: &Survey, owner: &Listing, start: u64) -> u64 {
    let run = scan::within(&owner.filler, &(start..start + 1), |run| run.start).first();
    let Some(run) = run.filter(|_| owner.is_certain) else { return start };
    let end = if run.end == owner.range.end { gap_filler_end(survey.image, run.end) } else { run.end };
    let end = end.min(start + MAX_RUN);
    // Filler that is branched to runs from there on.
    survey.references_into(&(start..end), owner).iter().map(|reference| reference.to).min().unwrap_or(end)
}

/// Every place for a hop that a short branch ending at `origin` can reach, the best first.
pub(super) fn slots(survey: &Survey, origin: u64) -> Vec<Slot> {
    let reach = origin.saturating_sub(SHORT_REACH)..origin + SHORT_REACH;
    let Some(section) = survey.image.section(origin - 1) else { return Vec::new() };
    let starts = reach.start.saturating_sub(MAX_RUN).max(section.start + 1)..reach.end;
    let mut slots = Vec::new();
    let mut next = starts.start - 1;
    while let Some(region) = survey.image.region(next).filter(|_| next < starts.end) {
        next = region.range.end;
        if !region.is_function {
            continue;
        }
        let owner = survey.listing(region);
        let wanted_until = patch_site(survey.image, owner.range.start) + NEAR_JUMP_LEN;
        for run in scan::within(&owner.filler, &starts, |run| run.start) {
            if run.end - run.start < NEAR_JUMP_LEN && run.end < owner.range.end {
                continue;
            }
            let fitting = run.start..(free_until(survey, &owner, run.start) + 1).saturating_sub(NEAR_JUMP_LEN);
            let found = fitting.filter(|address| reach.contains(address)).map(|address| Slot {
                is_wanted: address < wanted_until,
                is_inside_function: address < owner.range.end,
                address,
            });
            slots.extend(found.filter(|slot| !slot.is_inside_function || owner.can_host_hop(survey.image)));
        }
    }
    slots.sort_unstable();
    slots
}

/// Where the patch of the function at `entry` goes: after its `endbr64`, which indirect calls need.
pub(super) fn patch_site(image: &Image, entry: u64) -> u64 {
    let after = entry + ENDBR64.len() as u64;
    if image.bytes(entry..after) == ENDBR64 { after } else { entry }
}

/// Where the filler ends in the gap, if any, that follows a function ending at `start`.
fn gap_filler_end(image: &Image, start: u64) -> u64 {
    let gap = image.region(start).filter(|gap| !gap.is_function && image.section(start - 1) == image.section(start));
    let Some(gap) = gap else { return start };
    let limit = gap.range.end.min(start + MAX_RUN);
    let mut end = start;
    while end < limit {
        end += match image.decoder(end..gap.range.end).decode() {
            filler if instruction::is_filler(&filler) => filler.len() as u64,
            _ if image.bytes(end..end + 1) == [0] => 1,
            _ => break,
        };
    }
    // Otherwise something unknown follows, and it may well begin with nops or zeros of its own.
    let aligned = start.next_multiple_of(FUNCTION_ALIGNMENT);
    match end {
        end if end == gap.range.end => end,
        end if end >= aligned => aligned,
        _ => start,
    }
}
