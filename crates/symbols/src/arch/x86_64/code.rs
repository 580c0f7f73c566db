//! The few instructions that are recognised by their bytes, without a decoder.

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
/// `jmp *slot(%rip)`.
const JUMP_THROUGH_SLOT: &[u8] = &[0xff, 0x25];
const BND_PREFIX: &[u8] = &[0xf2];
/// `mov $index, %r11d`, with which mold's stubs tell the loader their symbol.
const LOAD_INDEX: &[u8] = &[0x41, 0xbb];
/// `mov slot(%rip), %r11`, with which a stub starts that jumps through a retpoline.
const LOAD_SLOT: &[u8] = &[0x4c, 0x8b, 0x1d];

/// The length of the landing pad for indirect branches that `code` starts with, or zero.
pub(crate) fn landing_pad_len(code: &[u8]) -> usize {
    if code.starts_with(ENDBR64) { ENDBR64.len() } else { 0 }
}

/// The target of the short jump that `code`, which is at `address`, seems to end with.
pub(crate) fn final_short_jump(address: u64, code: &[u8]) -> Option<u64> {
    let [.., SHORT_JUMP, distance] = *code else { return None };
    let end = address + code.len() as u64;
    Some(end.wrapping_add_signed(distance.cast_signed().into()))
}

/// The targets of the calls, jumps and relative operands in `code`, which is at `address`, and some others: every byte
/// that could introduce a displacement is taken to do so.
pub(crate) fn possible_targets(address: u64, code: &[u8]) -> impl Iterator<Item = u64> {
    code.windows(5).enumerate().filter_map(move |(offset, window)| {
        let is_relative_operand = window[0] & 0xc7 == 0x05;
        if !(is_relative_operand || matches!(window[0], CALL | JUMP)) {
            return None;
        }
        displacement_target(address + offset as u64 + 1, &window[1..])
    })
}

/// The GOT slot that `code`, which is at `address`, jumps through as a PLT stub does.
pub(crate) fn slot_jumped_through(address: u64, code: &[u8]) -> Option<u64> {
    let mut rest = &code[landing_pad_len(code)..];
    if let Some(index) = rest.strip_prefix(LOAD_INDEX) {
        rest = index.get(size_of::<u32>()..)?;
    }
    rest = rest.strip_prefix(BND_PREFIX).unwrap_or(rest);
    let operand = rest.strip_prefix(JUMP_THROUGH_SLOT)?;
    displacement_target(address + (code.len() - operand.len()) as u64, operand)
}

/// The GOT slot that a PLT stub loads for a retpoline. An ordinary function can start with the same instruction.
pub(crate) fn slot_loaded_by_stub(address: u64, code: &[u8]) -> Option<u64> {
    let operand = code[landing_pad_len(code)..].strip_prefix(LOAD_SLOT)?;
    displacement_target(address + (code.len() - operand.len()) as u64, operand)
}

/// Where the 32-bit displacement that is stored at `address`, and ends its instruction, points.
fn displacement_target(address: u64, operand: &[u8]) -> Option<u64> {
    address.checked_add(4)?.checked_add_signed(i32::from_le_bytes(*operand.first_chunk()?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A jump through the slot that is 0x100 past the jump's end.
    const JUMP_THROUGH: &[u8] = &[0xff, 0x25, 0, 1, 0, 0];

    #[test]
    fn a_plain_stub_gives_its_slot() {
        assert_eq!(slot_jumped_through(0x1000, JUMP_THROUGH), Some(0x1106));
    }

    #[test]
    fn a_landing_pad_and_a_bnd_prefix_are_stepped_over() {
        assert_eq!(slot_jumped_through(0x1000, &[ENDBR64, BND_PREFIX, JUMP_THROUGH].concat()), Some(0x110b));
    }

    #[test]
    fn mold_s_index_is_stepped_over() {
        assert_eq!(slot_jumped_through(0x1000, &[LOAD_INDEX, &[7, 0, 0, 0], JUMP_THROUGH].concat()), Some(0x110c));
    }

    #[test]
    fn a_call_backwards_is_a_possible_target() {
        let code = [0x90, CALL, 0xf0, 0xff, 0xff, 0xff];
        assert_eq!(Vec::from_iter(possible_targets(0x1000, &code)), [0xff6]);
    }
}
