//! What decoding one region from start to end reveals.

use std::cell::OnceCell;
use std::ops::Range;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic};

use super::reference::{Kind, Reference};
use super::{instruction, scan, tables};
use crate::image::{Image, MAX_DECODED, Region};

pub(super) struct Listing {
    pub range: Range<u64>,
    /// Whether it all decoded. If not, the region may hold data, and instructions may have been missed or imagined.
    pub is_certain: bool,
    /// The filler after each instruction that does not fall through, in order. Many of these are empty.
    pub filler: Vec<Range<u64>>,
    has_computed_jump: bool,
    /// Sorted by target.
    references: Vec<Reference>,
    is_frameless: OnceCell<bool>,
}

impl Listing {
    pub fn new(image: &Image, region: &Region) -> Self {
        let range = region.range.clone();
        let mut listing = Self {
            is_certain: range.end - range.start <= MAX_DECODED,
            range,
            filler: Vec::new(),
            has_computed_jump: false,
            references: Vec::new(),
            is_frameless: OnceCell::new(),
        };
        if listing.is_certain {
            listing.decode(image, region.is_function);
        }
        if listing.has_computed_jump {
            listing.references.extend(tables::cases(image, &listing.range));
        }
        listing.references.sort_unstable_by_key(|reference| reference.to);
        listing
    }

    fn decode(&mut self, image: &Image, is_function: bool) {
        let bytes = image.bytes(self.range.clone());
        let mut decoder = image.decoder(self.range.clone());
        let mut instruction = Instruction::default();
        let mut reached = false;
        while decoder.can_decode() {
            // Between functions, an odd number of zeros would throw the decoder out of step.
            let position = decoder.position();
            if !is_function && !reached && bytes[position] == 0 && decoder.set_position(position + 1).is_ok() {
                decoder.set_ip(decoder.ip() + 1);
                continue;
            }
            decoder.decode_out(&mut instruction);
            self.is_certain &= !instruction.is_invalid();
            if instruction::is_filler(&instruction) {
                if let Some(run) = self.filler.last_mut().filter(|run| run.end == instruction.ip()) {
                    run.end = instruction.next_ip();
                }
                continue;
            }
            reached = instruction::falls_through(&instruction);
            if !reached {
                self.filler.push(instruction.next_ip()..instruction.next_ip());
            }
            self.has_computed_jump |= instruction::is_computed_jump(&instruction);
            self.references.extend(reference_of(&instruction));
        }
    }

    pub fn references_into(&self, range: &Range<u64>) -> &[Reference] {
        scan::within(&self.references, range, |reference| reference.to)
    }

    pub fn jumps_into(&self, range: &Range<u64>) -> bool {
        self.references_into(range).iter().any(|reference| reference.kind == Kind::Jump)
    }

    /// Whether a hop may sit in this function's own filler.
    ///
    /// An unwinder that stops on the hop applies the function's rules, so they must be those of an entry throughout:
    /// it returns, and never changes its frame. A computed jump could lead to any of the filler.
    pub fn can_host_hop(&self, image: &Image) -> bool {
        let is_frameless = || {
            let mut factory = InstructionInfoFactory::new();
            let mut returns = false;
            let keeps_frame = image.decoder(self.range.clone()).into_iter().all(|instruction| {
                returns |= instruction.mnemonic() == Mnemonic::Ret;
                !instruction::changes_frame(&instruction, &mut factory)
            });
            keeps_frame && returns
        };
        !self.has_computed_jump && *self.is_frameless.get_or_init(is_frameless)
    }
}

fn reference_of(instruction: &Instruction) -> Option<Reference> {
    let (to, kind) = match instruction::branch_target(instruction) {
        Some(target) if instruction::is_call(instruction) => (target, Kind::Call),
        Some(target) => (target, Kind::Jump),
        None if instruction.is_ip_rel_memory_operand() => (instruction.ip_rel_memory_address(), Kind::Address),
        None => (instruction::address_taken(instruction)?, Kind::Address),
    };
    Some(Reference { from: instruction.ip(), to, kind })
}
