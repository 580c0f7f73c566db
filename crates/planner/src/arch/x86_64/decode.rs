//! Decodes a module's bytes.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};

use super::instruction;
use crate::image::Image;

/// How far a function of unknown size is followed.
const MAX_GUESSED: u64 = 16 << 10;

/// Builds the decoder's tables, which otherwise adds a millisecond to the first question about any code.
pub fn load_decoder() {
    drop(Decoder::new(64, &[], DecoderOptions::NONE));
}

impl<'a> Image<'a> {
    pub(super) fn decoder(&self, range: Range<u64>) -> Decoder<'a> {
        Decoder::with_ip(64, self.bytes(range.clone()), range.start, DecoderOptions::NONE)
    }

    /// The extent of the function that is entered at `entry`.
    ///
    /// Assembly often has neither a size nor unwind information. Such a function is taken to end at the first
    /// instruction that does not fall through and that no conditional branch leads past.
    pub(super) fn function_from(&self, entry: u64) -> Option<Range<u64>> {
        let region = self.region(entry)?;
        if region.is_function {
            return Some(region.range);
        }
        let limit = region.range.end.min(entry + MAX_GUESSED);
        let mut furthest = entry;
        for instruction in self.decoder(entry..limit) {
            let stays_inside = instruction.is_jmp_short() || instruction::falls_through(&instruction);
            if let Some(target) = instruction::jump_target(&instruction).filter(|&to| stays_inside && to < limit) {
                furthest = furthest.max(target);
            }
            if !instruction::falls_through(&instruction) && instruction.next_ip() > furthest {
                return Some(entry..instruction.next_ip());
            }
        }
        Some(entry..limit)
    }

    /// The addresses that the function at `entry` takes, from there on.
    pub(crate) fn addresses_taken(&self, entry: u64) -> Vec<u64> {
        let Some(function) = self.function_from(entry) else { return Vec::new() };
        self.decoder(entry..function.end).into_iter().filter_map(|found| instruction::address_taken(&found)).collect()
    }
}
