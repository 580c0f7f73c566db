//! Chooses how to patch one function.
//!
//! The entry gets a near jump, or a short one to a hop. The body copies just the instructions under that jump, or
//! goes on to the end of a loop that leads back to them. Any other branch into them is re-aimed at the body.

use std::ops::Range;
use std::rc::Rc;

use iced_x86::Instruction;

use super::instruction::{self, NEAR_JUMP, NEAR_JUMP_LEN, SHORT_JUMP, SHORT_JUMP_LEN, SHORT_REACH};
use super::listing::Listing;
use super::reference::{Kind, Reference};
use super::survey::Survey;
use super::{cell, padding, scan};
use crate::claims::Claims;
use crate::image::{MAX_DECODED, Region};
use crate::patch::{Aim, Body, Edit, Patch};
use crate::refusal::Refusal;

/// The most that is copied of a loop at the start of a function.
const MAX_LOOP: u64 = 256;
/// The most branches that one patch re-aims.
const MAX_REAIMED: usize = 1024;
/// How far from the entry a short branch is re-aimed through a hop.
const MAX_HOP_ORIGIN: u64 = scan::NEIGHBOURHOOD - SHORT_REACH - padding::MAX_RUN;

impl Edit {
    fn near_jump(address: u64, aim: Aim) -> Self {
        Self { address, replacement: [NEAR_JUMP, 0, 0, 0, 0].into(), aim }
    }
}

/// One way of patching a function.
struct Choice {
    patch: Patch,
    cost: Cost,
}

/// The drawbacks of a patch, the gravest first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    moves_trap: bool,
    moves_call: bool,
    reaims_branches: bool,
    copies_loop: bool,
    hops: bool,
}

/// The least intrusive patch for `entry` that keeps clear of `claims`.
pub(crate) fn choose(survey: &Survey, claims: &Claims, entry: u64) -> Result<Patch, Refusal> {
    let function = Function::new(survey, claims, entry)?;
    if let Some(other) = claims.holder(&(entry..entry + 1)) {
        return Err(Refusal::Overlaps { other });
    }
    let mut best = function.patch(NEAR_JUMP_LEN, function.site);
    for (jump_len, with_loop) in [(SHORT_JUMP_LEN, false), (NEAR_JUMP_LEN, true), (SHORT_JUMP_LEN, true)] {
        let at_best = Cost { copies_loop: with_loop, hops: jump_len == SHORT_JUMP_LEN, ..Cost::default() };
        let beats = |best: &Result<Choice, _>, cost| best.as_ref().ok().is_none_or(|best| cost < best.cost);
        if !beats(&best, at_best) {
            break;
        }
        let copy_until = if with_loop { function.loop_end(jump_len) } else { Some(function.site) };
        if let Some(choice) = copy_until.and_then(|until| function.patch(jump_len, until).ok())
            && beats(&best, choice.cost)
        {
            best = Ok(choice);
        }
    }
    best.map(|best| best.patch)
}

struct Function<'a> {
    survey: &'a Survey<'a>,
    claims: &'a Claims,
    listing: Rc<Listing>,
    entry: u64,
    /// Where the jump goes.
    site: u64,
    /// The jumps to `entry` that are not calls.
    loops: Vec<Reference>,
}

impl<'a> Function<'a> {
    fn new(survey: &'a Survey<'a>, claims: &'a Claims, entry: u64) -> Result<Self, Refusal> {
        let range = survey.image.function_from(entry).ok_or(Refusal::NotCode)?;
        if range.end - range.start > MAX_DECODED {
            return Err(Refusal::TooLarge);
        }
        let mut starts = survey.image.decoder(range.clone()).into_iter().map(|instruction| instruction.ip());
        if starts.find(|&start| start >= entry) != Some(entry) {
            return Err(Refusal::NotCode);
        }
        let listing = survey.listing(Region { range, is_function: true });
        let loops = survey.loops_to(entry, &listing);
        Ok(Self { survey, claims, listing, entry, site: padding::patch_site(survey.image, entry), loops })
    }

    /// What leads to the code from the entry up to `end`, other than calls of the function.
    fn intruders(&self, end: u64) -> Vec<Reference> {
        let mut found = self.survey.references_into(&(self.site.max(self.entry + 1)..end), &self.listing);
        found.retain(|reference| reference.to > self.site || reference.kind != Kind::Call);
        found.extend(&self.loops);
        found
    }

    /// The end of the shortest stretch that holds the nearby branches back into it, if it is longer than the jump.
    fn loop_end(&self, jump_len: u64) -> Option<u64> {
        let nearby = self.site..self.listing.range.end.min(self.site + MAX_LOOP);
        let mut end = self.site + jump_len;
        while let Some(last) = self
            .intruders(end)
            .iter()
            .filter(|branch| branch.kind == Kind::Jump && branch.from >= end && nearby.contains(&branch.from))
            .map(|branch| branch.from)
            .max()
        {
            end = self.decode(last).next_ip();
        }
        (end > self.site + jump_len).then_some(end)
    }

    fn decode(&self, address: u64) -> Instruction {
        self.survey.image.decoder(address..u64::MAX).decode()
    }

    /// The patch that writes a jump of `jump_len` bytes, and copies at least up to `copy_until`.
    fn patch(&self, jump_len: u64, copy_until: u64) -> Result<Choice, Refusal> {
        let overwritten = self.site..self.site + jump_len;
        let displaced = self.displace(overwritten.end, copy_until)?;
        let last = displaced.last().ok_or(Refusal::TooShort { len: 0 })?;
        let end = last.next_ip().max(overwritten.end);
        if let Some(other) = self.claims.holder(&(self.entry..end)) {
            return Err(Refusal::Overlaps { other });
        }
        let resumes = !instruction::leaves(last) && !instruction::is_call(last) && last.next_ip() == end;
        let body = Body::new(self.survey.image, self.entry, &displaced, resumes.then_some(end))?;

        // The original of a copied loop still branches into the patch, so nothing may enter any of it.
        let copies_loop = copy_until > overwritten.end;
        let intruders = self.intruders(if copies_loop { end } else { overwritten.end });
        self.check_for_hidden_labels(&displaced, &intruders)?;
        let mut hops = Hops { function: self, own: self.entry..end, edits: Vec::new() };
        let mut reaimed = Vec::new();
        for intruder in intruders {
            let offset = body.offset_of(intruder.to.max(self.site));
            let refusal = Refusal::BranchesIntoPatch { from: intruder.from };
            match (intruder.kind, offset) {
                (Kind::Address | Kind::Case, None) => {}
                (Kind::Address | Kind::Case | Kind::Entry, _) => {
                    return Err(Refusal::EnteredIndirectly { address: intruder.to });
                }
                (_, None) => return Err(refusal),
                (_, Some(_)) if body.offset_of(intruder.from).is_some() => {}
                (_, Some(_)) if reaimed.len() == MAX_REAIMED => return Err(refusal),
                (_, Some(offset)) => reaimed.push(self.reaim(intruder.from, offset, &mut hops).ok_or(refusal)?),
            }
        }
        let jump = if jump_len == NEAR_JUMP_LEN {
            Edit::near_jump(self.site, Aim::Thunk)
        } else {
            let distance = hops.reach(overwritten.end, Aim::Thunk).ok_or(Refusal::TooShort { len: jump_len })?;
            Edit { address: self.site, replacement: [SHORT_JUMP, distance].into(), aim: Aim::Nowhere }
        };

        let cost = Cost {
            moves_trap: displaced.iter().any(instruction::is_trap),
            moves_call: instruction::is_call(last),
            reaims_branches: !reaimed.is_empty(),
            copies_loop,
            hops: jump_len == SHORT_JUMP_LEN,
        };
        let replaces_one_instruction = displaced.len() == 1 && reaimed.is_empty();
        let edits = hops.edits.into_iter().chain(reaimed).chain([jump]).collect();
        let cell = cell::build(self.survey.image, &displaced, &body);
        let patch = Patch { entry: self.entry, body, cell, edits, replaces_one_instruction, end, far: None };
        Ok(Choice { patch, cost })
    }

    /// The instructions that must move for a jump that ends at `jump_end`, and any more up to `copy_until`.
    fn displace(&self, jump_end: u64, copy_until: u64) -> Result<Vec<Instruction>, Refusal> {
        let mut displaced = Vec::new();
        let mut room = self.site;
        for instruction in self.survey.image.decoder(self.site..self.listing.range.end) {
            let (address, end) = (instruction.ip(), instruction.next_ip());
            if instruction.is_invalid() {
                return Err(Refusal::Immovable { address });
            }
            if instruction::is_call(&instruction) && end < jump_end.max(copy_until) {
                return Err(Refusal::ReturnsIntoPatch { address });
            }
            displaced.push(instruction);
            room = if end < jump_end { padding::free_until(self.survey, &self.listing, end) } else { end };
            if room >= jump_end && end >= copy_until {
                return Ok(displaced);
            }
        }
        Err(Refusal::TooShort { len: room - self.site })
    }

    /// Code that is neither fallen into nor branched to must be reached in a way that can't be seen.
    fn check_for_hidden_labels(&self, displaced: &[Instruction], intruders: &[Reference]) -> Result<(), Refusal> {
        let mut reached = true;
        for instruction in displaced {
            reached |= intruders.iter().any(|intruder| intruder.to == instruction.ip());
            if !reached && !instruction::is_filler(instruction) {
                return Err(Refusal::EnteredIndirectly { address: instruction.ip() });
            }
            reached &= instruction::falls_through(instruction);
        }
        Ok(())
    }

    /// The edit that sends the branch at `address` to `offset` in the body.
    fn reaim(&self, address: u64, offset: usize, hops: &mut Hops) -> Option<Edit> {
        let branch = self.decode(address);
        let range = address..branch.next_ip();
        let is_certain = if self.listing.range.contains(&address) {
            self.listing.is_certain
        } else {
            self.survey.listing(self.survey.image.region(address)?).is_certain
        };
        if !is_certain || self.claims.holder(&range).is_some() || branch.code() == iced_x86::Code::Xbegin_rel16 {
            return None;
        }
        let mut replacement = self.survey.image.bytes(range).to_vec();
        if !instruction::is_short_branch(&branch) {
            return Some(Edit { address, replacement, aim: Aim::Body(offset) });
        }
        *replacement.last_mut()? = hops.reach(branch.next_ip(), Aim::Body(offset))?;
        Some(Edit { address, replacement, aim: Aim::Nowhere })
    }
}

/// The hops of one patch.
struct Hops<'a> {
    function: &'a Function<'a>,
    /// What the patch takes at the entry.
    own: Range<u64>,
    edits: Vec<Edit>,
}

impl Hops<'_> {
    /// The 8-bit displacement from `origin` to a hop that leads to `aim`, which is added if there is none yet.
    fn reach(&mut self, origin: u64, aim: Aim) -> Option<u8> {
        let distance = |address: u64| i8::try_from(address.wrapping_sub(origin).cast_signed()).ok();
        if let Some(distance) = self.edits.iter().filter(|hop| hop.aim == aim).find_map(|hop| distance(hop.address)) {
            return Some(distance.cast_unsigned());
        }
        if origin.abs_diff(self.function.entry) > MAX_HOP_ORIGIN {
            return None;
        }
        let has_entry_frame = matches!(aim, Aim::Thunk | Aim::Body(0));
        let slot = padding::slots(self.function.survey, origin).into_iter().find(|slot| {
            let range = slot.address..slot.address + NEAR_JUMP_LEN;
            let mut taken = self.edits.iter().map(Edit::range).chain([self.own.clone()]);
            (has_entry_frame || !slot.is_inside_function)
                && self.function.claims.holder(&range).is_none()
                && taken.all(|taken| taken.end <= range.start || range.end <= taken.start)
        })?;
        self.edits.push(Edit::near_jump(slot.address, aim));
        distance(slot.address).map(i8::cast_unsigned)
    }
}
