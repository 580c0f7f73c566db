//! The registers in a perf sample on x86-64.

use perf_event_open_sys::bindings::{PERF_REG_X86_BP, PERF_REG_X86_IP, PERF_REG_X86_SP};
use slowcall_symbols::{Position, Registers, RuntimeAddress};

/// The registers that unwinding needs, as `sample_regs_user` names them.
pub const SAMPLED_REGISTERS: u64 = 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;

/// A sample has its registers in the order of their numbers.
pub fn sampled_registers([frame_pointer, stack_pointer, instruction]: [u64; 3]) -> Registers {
    Registers {
        position: Position::Interrupted(RuntimeAddress(instruction)),
        stack_pointer: RuntimeAddress(stack_pointer),
        frame_pointer: Some(frame_pointer),
    }
}
