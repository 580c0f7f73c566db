//! What a function's instructions refer to, and the few that are recognised by themselves.

use slowcall_a64::{Addresses, Content, Flow, Instruction, LEN, Register};

/// A PLT stub has a landing pad, three instructions that load, one that authenticates, and its jump.
const LONGEST_STUB: usize = 6;

/// The length of the landing pad for indirect branches that `code` starts with, or zero. glibc has a `nop` for none.
pub(crate) fn landing_pad_len(code: &[u8]) -> usize {
    let is_pad = |first: Instruction| first.is_landing_pad() || first == Instruction::NOP;
    if Instruction::first(code).is_some_and(is_pad) { LEN as usize } else { 0 }
}

/// No jump is too short to be among the [`possible_targets`].
pub(crate) fn final_short_jump(_address: u64, _code: &[u8]) -> Option<u64> {
    None
}

/// The targets of the branches in `code`, which is at `address`, and the addresses that it builds.
pub(crate) fn possible_targets(address: u64, code: &[u8]) -> impl Iterator<Item = u64> {
    let mut addresses = Addresses::default();
    Instruction::all(address, code).filter_map(move |(at, instruction)| {
        addresses.step(at, instruction).or(instruction.distance().map(|distance| at.wrapping_add_signed(distance)))
    })
}

/// The GOT slot that `code`, which is at `address`, jumps through as a PLT stub does.
pub(crate) fn slot_jumped_through(address: u64, code: &[u8]) -> Option<u64> {
    let mut addresses = Addresses::default();
    let mut slot = None;
    for (at, instruction) in Instruction::all(address, code).take(LONGEST_STUB) {
        let changes_other = (0..32).map(Register).any(|register| {
            instruction.written().contains(register) && ![Register::X16, Register::X17].contains(&register)
        });
        match instruction.flow() {
            Flow::IndirectJump(Register::X17) => return slot,
            Flow::Next if !changes_other => addresses.step(at, instruction),
            _ => return None,
        };
        if let Some(Content::Loaded(loaded)) = addresses.content(Register::X17) {
            slot = Some(loaded);
        }
    }
    None
}

/// Every stub jumps through its slot itself.
pub(crate) fn slot_loaded_by_stub(_address: u64, _code: &[u8]) -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `adrp x16, . + 0x1000; ldr x17, [x16, #0x18]; add x16, x16, #0x18`.
    const LOADS: [u32; 3] = [0xb000_0010, 0xf940_0e11, 0x9100_6210];
    const BTI_C: u32 = 0xd503_245f;
    const AUTIA1716: u32 = 0xd503_219f;
    const BR_X17: u32 = 0xd61f_0220;

    fn slot(parts: &[&[u32]]) -> Option<u64> {
        slot_jumped_through(0x2040, &Vec::from_iter(parts.concat().into_iter().flat_map(u32::to_le_bytes)))
    }

    #[test]
    fn a_plain_stub_gives_its_slot() {
        assert_eq!(slot(&[&LOADS, &[BR_X17]]), Some(0x3018));
    }

    #[test]
    fn a_landing_pad_and_an_authentication_are_stepped_over() {
        assert_eq!(slot(&[&[BTI_C], &LOADS, &[AUTIA1716, BR_X17]]), Some(0x3018));
    }

    #[test]
    fn a_function_that_changes_an_argument_first_is_no_stub() {
        // mov w0, #1
        assert_eq!(slot(&[&[0x5280_0020], &LOADS, &[BR_X17]]), None);
    }
}
