//! The notes that the entry stub takes by itself, packed into one word so that a site's change at once.
//!
//! ```text
//! bits 0 to 15   the most bytes to keep of a text
//! then           a byte for each note in turn, which is never zero
//! ```

use slowcall_protocol::recipe::{Op, Program, Recipe};
use slowcall_record::layout::ARGUMENTS;

pub const LIMIT_BITS: u32 = u16::BITS;
/// The index of the argument, in a note's byte.
pub const ARGUMENT: u8 = 0b111;
/// For a number, the index of its mask in [`MASKS`], times eight.
pub const WIDTH: u8 = 0b11 << 3;
pub const IS_NUMBER: u8 = 1 << 5;
/// Without [`IS_NUMBER`], the argument points at a text. With it, only the number's highest bit is kept.
pub const IS_TEXT_OR_POW2: u8 = 1 << 6;
/// The note is part of the key. Such notes come last.
pub const IS_KEY: u8 = 1 << 7;

/// The masks of numbers of one, two, four and eight bytes.
pub const MASKS: [u64; 4] = [0xff, 0xffff, 0xffff_ffff, u64::MAX];

/// The word for a recipe, if its entry notes are few, and each is an argument or the text that one points at.
pub fn pack(recipe: &Recipe) -> Option<u64> {
    let mut packed = 0;
    let mut shift = LIMIT_BITS;
    let mut limit = u64::from(u16::MAX);
    for (mut program, role) in [(recipe.entry, 0), (recipe.entry_key, IS_KEY)] {
        while !program.is_empty() {
            let note = take_note(&mut program, &mut limit)?;
            packed |= u64::from(note | role).checked_shl(shift)?;
            shift += u8::BITS;
        }
    }
    (packed != 0).then_some(packed | limit)
}

/// Takes one note's instructions off a program, and gives its byte. A text lowers `limit` to its own.
fn take_note(program: &mut Program, limit: &mut u64) -> Option<u8> {
    let mut take = |op: Op| {
        let (&[_, operand], rest) = program.split_first().filter(|([first, _], _)| *first == op as u64)?;
        *program = rest;
        Some(operand)
    };
    let argument = take(Op::Argument).filter(|&index| index < ARGUMENTS as u64)? as u8;
    if let Some(most) = take(Op::NoteText) {
        *limit = most.min(*limit);
        return Some(argument | IS_TEXT_OR_POW2);
    }
    let mask = take(Op::Mask).unwrap_or(u64::MAX);
    let width = MASKS.iter().position(|&known| known == mask)? as u8;
    let pow2 = take(Op::HighestBit).map_or(0, |_| IS_TEXT_OR_POW2);
    take(Op::NoteScalar)?;
    Some(argument | width << WIDTH.trailing_zeros() | IS_NUMBER | pow2)
}

#[cfg(test)]
mod tests {
    use slowcall_protocol::recipe::Sampler;

    use super::*;

    const TEXT: [[u64; 2]; 2] = [[Op::Argument as u64, 1], [Op::NoteText as u64, 200]];

    fn packed(entry: Program, entry_key: Program) -> Option<[u8; 8]> {
        let recipe =
            Recipe { sampler: Sampler::Wall, sampler_argument: 0, entry, entry_key, return_key: &[], worst: &[] };
        pack(&recipe).map(u64::to_le_bytes)
    }

    #[test]
    fn the_key_follows_the_description() {
        let number = [[Op::Argument as u64, 2], [Op::Mask as u64, 0xffff], [Op::NoteScalar as u64, 0]];
        let notes = [1 | IS_TEXT_OR_POW2, 2 | 8 | IS_NUMBER | IS_KEY];
        assert_eq!(packed(&TEXT, &number), Some([200, 0, notes[0], notes[1], 0, 0, 0, 0]));
    }

    #[test]
    fn a_seventh_note_does_not_fit() {
        assert!(packed([TEXT; 6].as_flattened(), &[]).is_some());
        assert_eq!(packed([TEXT; 6].as_flattened(), &TEXT), None);
    }

    #[test]
    fn a_bit_field_is_left_to_rust() {
        assert_eq!(packed(&[], &[[Op::Argument as u64, 0], [Op::Mask as u64, 0xf0], [Op::NoteScalar as u64, 0]]), None);
    }

    #[test]
    fn an_argument_on_the_stack_is_left_to_rust() {
        assert_eq!(packed(&[[Op::Argument as u64, 6], [Op::NoteScalar as u64, 0]], &[]), None);
    }
}
