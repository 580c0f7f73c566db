//! The registers in a perf sample on x86-64.

use perf_event_open_sys::bindings::{
    PERF_REG_X86_BP, PERF_REG_X86_BX, PERF_REG_X86_IP, PERF_REG_X86_R12, PERF_REG_X86_SP,
};
use slowcall_symbols::{Position, Registers, RuntimeAddress};

/// The registers that unwinding needs and those that a callee preserves, as `sample_regs_user` names them.
pub const SAMPLED_REGISTERS: u64 = 1 << PERF_REG_X86_BX
    | 1 << PERF_REG_X86_BP
    | 1 << PERF_REG_X86_SP
    | 1 << PERF_REG_X86_IP
    | 0b1111 << PERF_REG_X86_R12;

pub type Sampled = [u64; SAMPLED_REGISTERS.count_ones() as usize];
/// DWARF's numbers for the registers that a callee preserves.
pub const PRESERVED: [u16; 6] = [3, 6, 12, 13, 14, 15];
pub type Preserved = [u64; PRESERVED.len()];

/// A sample has its registers in the order of their numbers.
pub fn sampled_registers(sampled: Sampled) -> (Registers, Preserved) {
    let [rbx, frame_pointer, stack_pointer, instruction, r12, r13, r14, r15] = sampled;
    let registers = Registers {
        position: Position::Interrupted(RuntimeAddress(instruction)),
        stack_pointer: RuntimeAddress(stack_pointer),
        frame_pointer: Some(frame_pointer),
        link_register: None,
    };
    (registers, [rbx, frame_pointer, r12, r13, r14, r15])
}
