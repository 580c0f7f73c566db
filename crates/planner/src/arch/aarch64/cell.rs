//! Builds the [`Cell`] of a patch whose one displaced instruction can fault.
//!
//! A cell is entered with its own address in x16, which its unwind rule reads.

use slowcall_a64::{Flow, Instruction, LEN, Register};
use slowcall_protocol::plan::Cell;

use crate::patch::Body;

pub(super) fn build(displaced: &[(u64, Instruction)], body: &Body) -> Option<Cell> {
    let &[(origin, instruction)] = displaced else { return None };
    let keeps_both = [Register::X16, Register::X17].into_iter().all(|register| is_kept(register, instruction));
    if !can_fault(instruction) || instruction.relative(origin).is_some() || !keeps_both {
        return None;
    }
    let onward = Instruction::load_literal(Register::X17, (Cell::ONWARD_TARGET_AT as u64 - LEN) as u32);
    let instructions = [instruction, onward, Instruction::jump_to(Register::X17)];
    let mut code: Vec<u8> = instructions.iter().flat_map(|instruction| instruction.0.to_le_bytes()).collect();
    code.resize(Cell::CODE_LEN, 0);
    Some(Cell { code: code.try_into().ok()?, origin, onward: body.resumes_at.unwrap_or_default(), detour: 0 })
}

fn is_kept(register: Register, instruction: Instruction) -> bool {
    !instruction.written().contains(register) || !instruction.may_name(register)
}

/// The making of a frame is left out, since the cell's rule would be wrong just after it.
fn can_fault(instruction: Instruction) -> bool {
    let is_on_stack = instruction.access().is_some_and(|access| access.base == Register::STACK_POINTER);
    instruction.flow() == Flow::Trap || instruction.touches_memory() && !is_on_stack
}
