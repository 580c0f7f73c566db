//! Turns a thread's registers into those of a continuation, and back.

use core::mem::transmute;

use slowcall_intercept::continuation::{Record, STACK_USED};
use slowcall_intercept::seccomp::SystemCall;

use super::registers::{Phase, Registers};
use crate::arch::Reentry;
use crate::arch::continuation::{MARK, NO_SECOND_CALL, RecordWords, record_address};

/// The record for a thread that is leaving a short transfer, with no second call yet.
pub fn record_of(program: &Registers) -> Record {
    let SystemCall { arguments: [first, second, third, fourth, ..], address, .. } = program.system_call();
    Record {
        return_address: address,
        mark: MARK,
        moved: program.result().cast_unsigned(),
        first_len: NO_SECOND_CALL,
        arguments: [first, second, third, fourth],
        ..Record::default()
    }
}

/// The registers with which that thread asks for the rest with these arguments, in the continuation at `start`.
pub fn entering(program: &Registers, start: u64, arguments: [u64; 6]) -> Registers {
    let rest = SystemCall { arguments, address: start + slowcall_a64::LEN, ..program.system_call() };
    let mut registers = program.before_system_call(rest);
    registers.all.sp = record_address(program);
    registers.phase = Phase::Before(Reentry::AsItStands);
    registers
}

/// Where the continuation starts, if the thread's system call is a continuation's.
pub fn presumed_start(registers: &Registers) -> u64 {
    registers.system_call().address.wrapping_sub(slowcall_a64::LEN)
}

/// The registers with which the program's own call would return now, from those in a continuation's call.
pub fn leaving(registers: &Registers, record: RecordWords) -> Registers {
    // SAFETY: any words are a valid record.
    let record = unsafe { transmute::<RecordWords, Record>(record) };
    let mut program = *registers;
    program.all.regs[..record.arguments.len()].copy_from_slice(&record.arguments);
    program.all.regs[0] = record.moved + registers.result().max(0).cast_unsigned();
    program.all.pc = record.return_address;
    program.all.sp += STACK_USED;
    program.phase = Phase::After(record.arguments[0]);
    program
}
