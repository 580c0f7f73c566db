//! Writes and recognises the `ucontext_t` of a signal frame.

use super::registers::Registers;
use crate::arch::CodePosition;

/// More bytes than [`context`] gives.
pub const CONTEXT_ROOM: usize = 1 << 10;

/// The `ucontext_t` from which `rt_sigreturn` restores these registers, the extended state at `state_at`, and a mask.
pub fn context(registers: &Registers, state_at: u64, mask: u64) -> Vec<u64> {
    const HAS_STATE_AND_STACK_SEGMENT: u64 = 0b111;
    /// The kernel ignores a signal stack with flags that it does not know, and so keeps the thread's.
    const NO_SUCH_FLAGS: u64 = 0x7fff;
    let at = registers.restarted();
    let head = [HAS_STATE_AND_STACK_SEGMENT, 0, 0, NO_SUCH_FLAGS, 0];
    let numbered = [at.r8, at.r9, at.r10, at.r11, at.r12, at.r13, at.r14, at.r15];
    let named = [at.rdi, at.rsi, at.rbp, at.rbx, at.rdx, at.rax, at.rcx, at.rsp, at.rip, at.eflags];
    let rest = [at.cs | at.ss << 48, 0, 0, 0, 0, state_at, 0, 0, 0, 0, 0, 0, 0, 0, mask];
    [&head[..], &numbered, &named, &rest].concat()
}

/// Where the `ucontext_t` is, from the stack pointer with which a handler returns.
pub fn context_at(stack_pointer: u64) -> u64 {
    stack_pointer
}

/// Whether the word at `index` of a stack is the instruction pointer in a signal frame.
pub fn is_saved_by_signal(stack: &[u64], index: usize) -> bool {
    const USER_CODE_SEGMENT: u16 = 0x33;
    /// The `ucontext_t` starts with flags, of which the kernel always sets this one, and a null link.
    const HAS_STACK_SEGMENT: u64 = 2;
    const WORDS_BEFORE: usize = 5 + libc::REG_RIP as usize;
    let Some(context) = index.checked_sub(WORDS_BEFORE).and_then(|start| stack.get(start..index + 3)) else {
        return false;
    };
    let &[flags, link, .., segments] = context else { return false };
    flags < 8 && flags & HAS_STACK_SEGMENT != 0 && link == 0 && segments as u16 == USER_CODE_SEGMENT
}

/// Where a signal interrupted a thread, from the `ucontext_t` at `context`.
pub fn interrupted_position(context: u64, read: impl Fn(u64) -> Option<u64>) -> Option<CodePosition> {
    let registers = context + core::mem::offset_of!(libc::ucontext_t, uc_mcontext.gregs) as u64;
    let register = |index: i32| read(registers + index as u64 * size_of::<u64>() as u64);
    Some(CodePosition {
        instruction_pointer: register(libc::REG_RIP)?,
        stack_pointer: register(libc::REG_RSP)?,
        frame_pointer: register(libc::REG_RBP)?,
        link_register: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn registers() -> Registers {
        let zeros = Registers::default().0;
        Registers(libc::user_regs_struct { rip: 0x1000, rsp: 0x2000, rbp: 0x3000, cs: 0x33, ..zeros })
    }

    #[test]
    fn a_context_has_the_registers_where_the_c_library_expects_them() {
        let words = context(&registers(), 0, 0);
        let position = interrupted_position(0, |address| words.get(address as usize / 8).copied());
        assert_eq!(position, Some(registers().position()));
    }

    #[test]
    fn only_the_instruction_pointer_of_a_context_counts_as_saved() {
        let words = context(&registers(), 0, 0);
        let saved = (0..words.len()).filter(|&index| is_saved_by_signal(&words, index));
        assert_eq!(saved.map(|index| words[index]).collect::<Vec<_>>(), [0x1000]);
    }
}
