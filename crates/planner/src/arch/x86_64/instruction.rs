//! What the planner needs to know about a single instruction.

use iced_x86::{Code, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

/// The length of `jmp rel32`.
pub(super) const NEAR_JUMP_LEN: u64 = 5;
/// The length of `jmp rel8`.
pub(super) const SHORT_JUMP_LEN: u64 = 2;
/// No 8-bit displacement spans more than this.
pub(super) const SHORT_REACH: u64 = 128;
pub(super) const NEAR_JUMP: u8 = 0xe9;
pub(super) const SHORT_JUMP: u8 = 0xeb;
pub(super) const NEAR_CALL: u8 = 0xe8;

/// Whether the next instruction may run after this one. A call is assumed to return.
pub(super) fn falls_through(instruction: &Instruction) -> bool {
    !leaves(instruction) && !matches!(instruction.mnemonic(), Mnemonic::Ud1 | Mnemonic::Ud2 | Mnemonic::Hlt)
}

/// Whether this is a return or an unconditional jump.
pub(super) fn leaves(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret)
}

pub(super) fn is_call(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Call
}

/// Whether this enters the kernel, which shows its address to signal handlers and to thread cancellation.
pub(super) fn is_trap(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Hlt)
        || matches!(instruction.flow_control(), FlowControl::Interrupt | FlowControl::Exception)
}

pub(super) fn is_filler(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

/// Whether this jumps to a place that its code works out, unlike a tail call through the GOT.
pub(super) fn is_computed_jump(instruction: &Instruction) -> bool {
    instruction.code() == Code::Jmp_rm64 && !instruction.is_ip_rel_memory_operand()
}

/// Where a direct jump, call, loop or `xbegin` leads.
pub(super) fn branch_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

pub(super) fn jump_target(instruction: &Instruction) -> Option<u64> {
    branch_target(instruction).filter(|_| !is_call(instruction))
}

pub(super) fn is_short_branch(instruction: &Instruction) -> bool {
    instruction.is_jmp_short() || instruction.is_jcc_short() || has_only_short_form(instruction)
}

pub(super) fn has_only_short_form(branch: &Instruction) -> bool {
    branch.is_jcx_short() || branch.is_loop() || branch.is_loopcc()
}

/// The address that a RIP-relative `lea` computes, or an immediate that would be one in code at a fixed address.
pub(super) fn address_taken(instruction: &Instruction) -> Option<u64> {
    match instruction.code() {
        Code::Lea_r64_m | Code::Lea_r32_m if instruction.is_ip_rel_memory_operand() => {
            Some(instruction.ip_rel_memory_address())
        }
        Code::Mov_r32_imm32 | Code::Mov_r64_imm64 | Code::Mov_rm64_imm32 => Some(instruction.immediate(1)),
        Code::Pushq_imm32 => Some(instruction.immediate(0)),
        _ => None,
    }
}

/// Whether the unwind rules could differ after this: it writes the stack pointer or a callee-saved register.
pub(super) fn changes_frame(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> bool {
    use Register::{R12, R13, R14, R15, RBP, RBX, RSP};
    !leaves(instruction)
        && factory.info(instruction).used_registers().iter().any(|used| {
            !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
                && matches!(used.register().full_register(), RSP | RBP | RBX | R12 | R13 | R14 | R15)
        })
}
