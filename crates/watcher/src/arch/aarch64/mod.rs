//! The registers in a perf sample on 64-bit Arm, whose numbers there are DWARF's.

use slowcall_symbols::{Position, Registers, RuntimeAddress};

/// The registers that a callee preserves, and then x30, sp and pc, as `sample_regs_user` names them.
pub const SAMPLED_REGISTERS: u64 = (1 << 33) - (1 << 19);

pub type Sampled = [u64; SAMPLED_REGISTERS.count_ones() as usize];
/// DWARF's numbers for the registers that a callee preserves.
pub const PRESERVED: [u16; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
pub type Preserved = [u64; PRESERVED.len()];

/// A sample has its registers in the order of their numbers.
pub fn sampled_registers(sampled: Sampled) -> (Registers, Preserved) {
    let [preserved @ .., link_register, stack_pointer, instruction] = sampled;
    let registers = Registers {
        position: Position::Interrupted(RuntimeAddress(instruction)),
        stack_pointer: RuntimeAddress(stack_pointer),
        frame_pointer: preserved.last().copied(),
        link_register: Some(link_register),
    };
    (registers, preserved)
}
