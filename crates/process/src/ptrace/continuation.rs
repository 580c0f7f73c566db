//! Sends a thread whose transfer a stop has cut short to the code that finishes it.

use core::mem::{offset_of, transmute};

use libc::user_regs_struct;
pub use slowcall_intercept::continuation::{LEN, code};
use slowcall_intercept::continuation::{Record, STACK_USED};

use crate::arch::traced::{RESTART_UNLESS_HANDLED, SYSCALL_LEN};
use crate::ptrace::stopped::Stopped;
use crate::ptrace::tracee::Tracee;
use crate::ptrace::transfer::{self, Bytes};
use crate::sys::Errno;
use slowcall_intercept::seccomp::SystemCall;

const MARK: u64 = u64::from_le_bytes(*b"slowcall");
const RECORD_WORDS: usize = size_of::<Record>() / size_of::<u64>();
/// A `first_len` that no result equals.
const NO_SECOND_CALL: u64 = u64::MAX;

/// Whether the word at `index` of a stack is where a continuation returns to.
pub(crate) fn is_return_address(stack: &[u64], index: usize) -> bool {
    stack.get(index + 1) == Some(&MARK)
}

/// If the stop has cut a transfer short, has the thread finish it when it goes on.
pub(crate) fn arrange(tracee: &Tracee, thread: &Stopped) -> Result<(), Errno> {
    let registers = thread.registers()?;
    if registers.orig_rax.cast_signed() < 0 || registers.rax.cast_signed() <= 0 {
        return Ok(());
    }
    let program = program_registers(tracee, thread, &registers).unwrap_or(registers);
    let call = crate::arch::traced::system_call(&program);
    let [rdi, rsi, rdx, r10, ..] = call.arguments;
    let mut record = Record {
        return_address: program.rip,
        mark: MARK,
        moved: program.rax,
        first_len: NO_SECOND_CALL,
        number: program.orig_rax,
        flags: program.eflags,
        arguments: [rdi, rsi, rdx, r10],
        ..Record::default()
    };
    let record_at = program.rsp.wrapping_sub(STACK_USED);
    let rest =
        transfer::whole_transfer(tracee, &call).and_then(|bytes| plan(&mut record, thread, call, bytes, record_at));
    let Some(arguments) = rest.filter(|_| !thread.has_shadow_stack()) else { return Ok(()) };
    if !has_code(tracee, tracee.continuation) {
        tracee.write_code(Some(thread), tracee.continuation, code())?;
    }
    // SAFETY: a record is so many words, with no padding.
    if thread.write(record_at, &unsafe { transmute::<Record, [u64; RECORD_WORDS]>(record) }).is_err() {
        // The stack is full, so the short result stands.
        return Ok(());
    }
    // As if the rest had been interrupted at its start: the kernel makes the call, unless a handler is to run first.
    let rest = SystemCall { number: call.number, arguments, address: tracee.continuation + SYSCALL_LEN };
    let rax = RESTART_UNLESS_HANDLED.cast_unsigned();
    thread.set_registers(&user_regs_struct { rax, rsp: record_at, ..crate::arch::traced::put_in(rest, &program) })
}

fn has_code(tracee: &Tracee, address: u64) -> bool {
    let mut found = [0; LEN];
    tracee.memory.read_at(address, &mut found).is_ok() && found == *code()
}

/// For a thread whose call is a continuation's, the registers with which the program's own call would return now.
pub fn program_registers(tracee: &Tracee, thread: &Stopped, registers: &user_regs_struct) -> Option<user_regs_struct> {
    if !has_code(tracee, registers.rip.wrapping_sub(SYSCALL_LEN)) {
        return None;
    }
    // SAFETY: any words are a valid record.
    let record = unsafe { transmute::<[u64; RECORD_WORDS], Record>(thread.read(registers.rsp)?) };
    let [rdi, rsi, rdx, r10] = record.arguments;
    Some(user_regs_struct {
        rip: record.return_address,
        rsp: registers.rsp + STACK_USED,
        rax: record.moved + registers.rax.cast_signed().max(0).cast_unsigned(),
        eflags: record.flags,
        rdi,
        rsi,
        rdx,
        r10,
        ..*registers
    })
}

/// Gives the arguments that ask for the rest, if there is any. The record is going to be at `address`.
fn plan(record: &mut Record, thread: &Stopped, call: SystemCall, bytes: Bytes, address: u64) -> Option<[u64; 6]> {
    let mut arguments = call.arguments;
    let left_of = |total: u64| total.checked_sub(record.moved).filter(|&left| left != 0);
    let element_at = address + offset_of!(Record, element) as u64;
    match bytes {
        Bytes::Buffer(index) => {
            arguments[index + 1] = left_of(arguments[index + 1])?;
            arguments[index] += record.moved;
        }
        Bytes::Counted => arguments[3] = left_of(arguments[3])?,
        Bytes::Vector => {
            record.second_call = split_vector(record, thread, arguments[1], arguments[2])?;
            arguments[1] = element_at;
            arguments[2] = 1;
        }
        Bytes::Message => {
            let [_name, _name_len, vector, count, control, _, _] = thread.read(arguments[1])?;
            // The kernel has overwritten the size of the room for control messages, which the rest could bring.
            if call.number == libc::SYS_recvmsg && control != 0 {
                return None;
            }
            let [later, later_count] = split_vector(record, thread, vector, count)?;
            record.messages = [[0, 0, element_at, 1, 0, 0, 0], [0, 0, later, later_count, 0, 0, 0]];
            arguments[1] = address + offset_of!(Record, messages) as u64;
            record.second_call = [arguments[1] + size_of::<libc::msghdr>() as u64, arguments[2]];
        }
    }
    Some(arguments)
}

/// Notes the rest of the element that was cut, and gives the address and number of those after it.
fn split_vector(record: &mut Record, thread: &Stopped, vector: u64, count: u64) -> Option<[u64; 2]> {
    const ELEMENT: u64 = size_of::<libc::iovec>() as u64;
    let mut passed = record.moved;
    for index in 0..count {
        let [start, len] = thread.read(vector + index * ELEMENT)?;
        if passed < len {
            let next = index + 1;
            record.element = [start + passed, len - passed];
            record.first_len = if next < count { len - passed } else { NO_SECOND_CALL };
            return Some([vector + next * ELEMENT, count - next]);
        }
        passed -= len;
    }
    None
}
