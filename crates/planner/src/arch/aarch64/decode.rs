//! Decodes a module's bytes.

use std::ops::Range;

use slowcall_a64::{Addresses, Flow, Instruction, LEN};

use crate::image::{Image, MAX_DECODED};

/// How far a function of unknown size is followed.
const MAX_GUESSED: u64 = 16 << 10;

/// This decoder has no tables to build.
pub fn load_decoder() {}

/// Where a direct branch at `address` leads.
pub(super) fn target_of(address: u64, instruction: Instruction) -> Option<u64> {
    Some(address.wrapping_add_signed(instruction.distance()?))
}

/// The same, unless it is a call.
pub(super) fn jump_target(address: u64, instruction: Instruction) -> Option<u64> {
    target_of(address, instruction).filter(|_| !instruction.is_call())
}

impl<'a> Image<'a> {
    pub(super) fn instructions(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Instruction)> + Clone + use<'a> {
        Instruction::all(range.start, self.bytes(range))
    }

    pub(super) fn instruction_at(&self, address: u64) -> Option<Instruction> {
        Instruction::first(self.bytes(address..address.checked_add(LEN)?))
    }

    /// The extent of the function that is entered at `entry`.
    ///
    /// Assembly often has neither a size nor unwind information. Such a function is taken to end at the first
    /// instruction that does not fall through and that no conditional branch leads past.
    pub(super) fn function_from(&self, entry: u64) -> Option<Range<u64>> {
        let region = self.region(entry).filter(|_| entry.is_multiple_of(LEN))?;
        if region.is_function {
            return Some(region.range);
        }
        let limit = region.range.end.min(entry + MAX_GUESSED);
        let mut furthest = entry;
        for (address, instruction) in self.instructions(entry..limit) {
            if let Flow::Conditional(distance) = instruction.flow() {
                furthest = furthest.max(address.wrapping_add_signed(distance).min(limit));
            }
            if !instruction.falls_through() && address >= furthest {
                return Some(entry..address + LEN);
            }
        }
        Some(entry..limit)
    }

    /// The instructions of the function that is entered at `entry`, from there on.
    pub(super) fn code_from(&self, entry: u64) -> impl Iterator<Item = (u64, Instruction)> + Clone + use<'a> {
        let end = self.function_from(entry).map_or(entry, |function| function.end.min(entry + MAX_DECODED));
        self.instructions(entry..end)
    }

    /// The addresses that the function at `entry` takes, from there on.
    pub(crate) fn addresses_taken(&self, entry: u64) -> Vec<u64> {
        let mut addresses = Addresses::default();
        self.code_from(entry).filter_map(|(address, instruction)| addresses.step(address, instruction)).collect()
    }
}
