//! Builds the [`Cell`] of a patch whose displaced instructions can fault.

use iced_x86::{Instruction, Mnemonic, OpKind};
use slowcall_protocol::plan::Cell;

use super::instruction;
use crate::image::Image;
use crate::patch::Body;

const JUMP_THROUGH: [u8; 2] = [0xff, 0x25];
const JUMP_LEN: usize = 6;
const TRAP: u8 = 0xcc;
/// What is left for copies, beside the jump that follows them.
const MOST_COPIED: usize = Cell::DETOUR_AT - JUMP_LEN;

/// The cell for as many of the first `displaced` instructions as can be copied unchanged, if one of those can fault.
pub(super) fn build(image: &Image, displaced: &[Instruction], body: &Body) -> Option<Cell> {
    let origin = displaced.first()?.ip();
    let copied = copyable(displaced);
    if !copied.iter().any(can_fault) {
        return None;
    }
    let end = copied.last()?.next_ip();
    let mut code = image.bytes(origin..end).to_vec();
    let mut detour = 0;
    if let Some(branch) = copied.iter().find(|instruction| leaves_copy(instruction, origin, end)) {
        // The flags are unchanged when the body runs its own copy of the branch, so that is taken too.
        detour = body.offset_of(branch.ip())?;
        let branch_end = (branch.next_ip() - origin) as usize;
        code[branch_end - 1] = (Cell::DETOUR_AT - branch_end) as u8;
    }
    append_jump(&mut code, Cell::ONWARD_TARGET_AT);
    code.resize(Cell::DETOUR_AT, TRAP);
    append_jump(&mut code, Cell::DETOUR_TARGET_AT);
    // After a last instruction that never falls through, the body has nothing more.
    let onward = body.offset_of(end).or(body.resumes_at).unwrap_or_default();
    Some(Cell { code: code.try_into().ok()?, origin, onward, detour })
}

/// The longest start that fits, refers to no address, and has at most one branch that leads out of it.
fn copyable(displaced: &[Instruction]) -> &[Instruction] {
    let origin = displaced.first().map_or(0, Instruction::ip);
    let is_copyable = |instruction: &&Instruction| {
        let is_fixed = instruction.is_ip_rel_memory_operand() || instruction::branch_target(instruction).is_some();
        let fits = instruction.next_ip() - origin <= MOST_COPIED as u64;
        fits && !instruction::is_call(instruction) && (!is_fixed || instruction.is_jcc_short())
    };
    let mut copied = &displaced[..displaced.iter().take_while(is_copyable).count()];
    while let [rest @ .., last] = copied
        && copied.iter().filter(|instruction| leaves_copy(instruction, origin, last.next_ip())).count() > 1
    {
        copied = rest;
    }
    copied
}

fn leaves_copy(instruction: &Instruction, start: u64, end: u64) -> bool {
    instruction::branch_target(instruction).is_some_and(|target| !(start..end).contains(&target))
}

/// Whether a signal can be raised at it, or find the thread waiting in it. A push can't be the first to find the end of
/// the stack, since the entry stub has just gone further.
fn can_fault(instruction: &Instruction) -> bool {
    let is_memory = |kind| matches!(kind, OpKind::Memory) || instruction.is_string_instruction();
    match instruction.mnemonic() {
        Mnemonic::Lea | Mnemonic::Nop | Mnemonic::Int3 => false,
        Mnemonic::Div | Mnemonic::Idiv => true,
        _ => instruction.op_kinds().any(is_memory) || instruction::is_trap(instruction),
    }
}

/// Appends a jump to where the cell's word at `target_at` says.
fn append_jump(code: &mut Vec<u8>, target_at: usize) {
    let distance = (target_at - code.len() - JUMP_LEN) as u32;
    code.extend(JUMP_THROUGH);
    code.extend(distance.to_le_bytes());
}
