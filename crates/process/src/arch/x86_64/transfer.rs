//! Turns a thread's registers into those of a continuation, and back.

use core::mem::transmute;

use libc::user_regs_struct;
use slowcall_intercept::continuation::{Record, STACK_USED};
use slowcall_intercept::seccomp::SystemCall;

use super::registers::{RESTART_UNLESS_HANDLED, Registers, SYSCALL_LEN};
use crate::arch::continuation::{MARK, NO_SECOND_CALL, RecordWords, record_address};

/// The record for a thread that is leaving a short transfer, with no second call yet.
pub fn record_of(program: &Registers) -> Record {
    let user_regs_struct { rip, rax, orig_rax, eflags, rdi, rsi, rdx, r10, .. } = program.0;
    Record {
        return_address: rip,
        mark: MARK,
        moved: rax,
        first_len: NO_SECOND_CALL,
        number: orig_rax,
        flags: eflags,
        arguments: [rdi, rsi, rdx, r10],
        ..Record::default()
    }
}

/// The registers with which that thread asks for the rest with these arguments, in the continuation at `start`.
///
/// They are as if the rest had been interrupted at once: the kernel makes the call, unless a handler is to run first.
pub fn entering(program: &Registers, start: u64, arguments: [u64; 6]) -> Registers {
    let rest = SystemCall { arguments, address: start + SYSCALL_LEN, ..program.system_call() };
    let mut registers = program.in_system_call(rest);
    registers.0.rsp = record_address(program);
    registers.set_result(RESTART_UNLESS_HANDLED);
    registers
}

/// Where the continuation starts, if the thread's system call is a continuation's.
pub fn presumed_start(registers: &Registers) -> u64 {
    registers.instruction_pointer().wrapping_sub(SYSCALL_LEN)
}

/// The registers with which the program's own call would return now, from those in a continuation's call.
pub fn leaving(registers: &Registers, record: RecordWords) -> Registers {
    // SAFETY: any words are a valid record.
    let record = unsafe { transmute::<RecordWords, Record>(record) };
    let [rdi, rsi, rdx, r10] = record.arguments;
    Registers(user_regs_struct {
        rip: record.return_address,
        rsp: registers.stack_pointer() + STACK_USED,
        rax: record.moved + registers.result().max(0).cast_unsigned(),
        eflags: record.flags,
        rdi,
        rsi,
        rdx,
        r10,
        ..registers.0
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::continuation::words_of;

    #[test]
    fn a_second_short_result_adds_to_the_first() {
        let mut program = Registers::default();
        program.0.rsp = 0x8000;
        program.set_result(100);
        let mut continuing = entering(&program, 0x5000, [0; 6]);
        continuing.set_result(20);
        assert_eq!(leaving(&continuing, words_of(record_of(&program))).result(), 120);
    }
}
