//! The registers of a thread that a tracer has stopped.

use libc::user_regs_struct;

use slowcall_intercept::seccomp::SystemCall;

/// The register set that only a thread with a shadow stack has.
pub(crate) const SHADOW_STACK_POINTER: usize = 0x204;
/// The length of the instruction that makes a system call.
pub(crate) const SYSCALL_LEN: u64 = 2;

/// The kernel's own codes for a system call that it will start again.
pub(crate) const RESTART_UNLESS_HANDLED: i64 = -514;
const RESTART_WITH_REMAINDER: i64 = -516;
const RESTART_CODES: core::ops::RangeInclusive<i64> = -516..=-512;

/// Some calls, `epoll_wait` among them, fail with `EINTR` after any stop. This has the kernel start such a call again,
/// unless a signal handler runs first. Says whether it changed anything.
pub fn hide_interruption(registers: &mut user_regs_struct) -> bool {
    let number = registers.orig_rax.cast_signed();
    let never_twice = [libc::SYS_close, libc::SYS_rt_sigreturn];
    let was_interrupted =
        number >= 0 && !never_twice.contains(&number) && registers.rax.cast_signed() == -i64::from(libc::EINTR);
    if was_interrupted {
        registers.rax = RESTART_UNLESS_HANDLED.cast_unsigned();
    }
    was_interrupted
}

/// Whether the thread was stopped in a system call that the kernel will start again.
pub fn will_restart(registers: &user_regs_struct) -> bool {
    registers.orig_rax.cast_signed() >= 0 && RESTART_CODES.contains(&registers.rax.cast_signed())
}

/// Has an interrupted sleep start over, where the kernel would resume it with `restart_syscall`.
pub fn avoid_restart_syscall(registers: &mut user_regs_struct) {
    if will_restart(registers) && registers.rax.cast_signed() == RESTART_WITH_REMAINDER {
        registers.rax = RESTART_UNLESS_HANDLED.cast_unsigned();
    }
}

/// The one that a thread is entering or leaving. Its number is negative if there is none.
pub fn system_call(registers: &user_regs_struct) -> SystemCall {
    let &user_regs_struct { orig_rax, rdi, rsi, rdx, r10, r8, r9, rip, .. } = registers;
    SystemCall { number: orig_rax.cast_signed(), arguments: [rdi, rsi, rdx, r10, r8, r9], address: rip }
}

/// `registers`, changed to be in this call.
pub(crate) fn put_in(call: SystemCall, registers: &user_regs_struct) -> user_regs_struct {
    let [rdi, rsi, rdx, r10, r8, r9] = call.arguments;
    let orig_rax = call.number.cast_unsigned();
    user_regs_struct { orig_rax, rdi, rsi, rdx, r10, r8, r9, rip: call.address, ..*registers }
}

/// Whether the word at `index` of a stack is the instruction pointer in a signal frame.
pub(crate) fn is_saved_by_signal(stack: &[u64], index: usize) -> bool {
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

/// The instruction pointer, stack pointer and frame pointer that a signal interrupted, from the `ucontext_t` at
/// `context`.
pub fn interrupted_by_signal(context: u64, read: impl Fn(u64) -> Option<u64>) -> Option<[u64; 3]> {
    let registers = context + core::mem::offset_of!(libc::ucontext_t, uc_mcontext.gregs) as u64;
    let register = |index: i32| read(registers + index as u64 * size_of::<u64>() as u64);
    Some([register(libc::REG_RIP)?, register(libc::REG_RSP)?, register(libc::REG_RBP)?])
}

/// Its stack pointer.
pub fn stack_pointer(registers: &user_regs_struct) -> u64 {
    registers.rsp
}

/// Its frame pointer, if the code keeps one.
pub fn frame_pointer(registers: &user_regs_struct) -> u64 {
    registers.rbp
}

/// The address of its control block.
pub fn thread_pointer(registers: &user_regs_struct) -> u64 {
    registers.fs_base
}

/// The address that the thread goes on at.
pub fn next_instruction(registers: &user_regs_struct) -> u64 {
    registers.rip
}

/// Changes that.
pub fn go_on_at(registers: &mut user_regs_struct, address: u64) {
    registers.rip = address;
}

/// Where the jump that these bytes start with leads, if they were at `address`.
pub fn jump_target(address: u64, bytes: &[u8]) -> Option<u64> {
    let [0xe9, a, b, c, d, ..] = *bytes else { return None };
    Some(address.wrapping_add(5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}
