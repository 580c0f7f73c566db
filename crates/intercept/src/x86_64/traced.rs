//! The registers of a thread that a tracer has stopped.

use libc::user_regs_struct;

/// The kernel's own codes for a system call that it will start again.
const RESTART_UNLESS_HANDLED: i64 = -514;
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
