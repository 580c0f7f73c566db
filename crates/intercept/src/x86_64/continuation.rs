//! Finishes a transfer that a stop has cut short.
//!
//! A blocking `write` that has moved some of its bytes returns their number when its thread is stopped, and the kernel
//! does not start it again. So the thread is sent to a few instructions that ask for the rest, and then return the sum
//! to where the call was made. They need no tracer. What they work from is a [`Record`] on the thread's stack:
//!
//! ```text
//! the program's stack pointer ─►  ┌──────────┐
//!                                 │ red zone │
//!                                 │ Record   │
//! the continuation's ──────────►  └──────────┘
//! ```

use core::arch::naked_asm;
use core::mem::{offset_of, transmute};

use libc::user_regs_struct;

use super::traced::{RED_ZONE, RESTART_UNLESS_HANDLED, SYSCALL_LEN};
use crate::seccomp::SystemCall;
use crate::stopped::Stopped;
use crate::sys::Errno;
use crate::tracee::Tracee;
use crate::transfer::{self, Bytes};

/// The length of [`code`].
pub const LEN: usize = 128;

const MARK: u64 = u64::from_le_bytes(*b"slowcall");
const RECORD_WORDS: usize = size_of::<Record>() / size_of::<u64>();
const STACK_USED: u64 = size_of::<Record>() as u64 + RED_ZONE;
/// A `first_len` that no result equals.
const NO_SECOND_CALL: u64 = u64::MAX;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Record {
    return_address: u64,
    mark: u64,
    /// The bytes moved so far.
    moved: u64,
    /// A vector takes two calls: one for the rest of the element that was cut, and one for the elements after it.
    /// The second is made if the first moves this many bytes.
    first_len: u64,
    number: u64,
    /// The second and third arguments of that second call.
    second_call: [u64; 2],
    /// The program's flags.
    flags: u64,
    /// The program's first four arguments.
    arguments: [u64; 4],
    /// An `iovec` for the first call.
    element: [u64; 2],
    /// A `msghdr` for each call.
    messages: [[u64; 7]; 2],
}

/// The instructions, which run at any address. Only this copy has an unwind entry.
///
/// # Safety
/// It is not to be called.
#[unsafe(naked)]
pub unsafe extern "C" fn finish_transfer() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa rsp, {used}",
        ".cfi_offset rip, -{used}",
        ".Lslowcall_transfer:",
        "syscall",
        "test rax, rax",
        // The kernel too reports the bytes that it moved before an error, rather than the error.
        "js .Lslowcall_transfer_done",
        "add [rsp + {moved}], rax",
        "cmp rax, [rsp + {first_len}]",
        "jne .Lslowcall_transfer_done",
        "mov qword ptr [rsp + {first_len}], -1",
        "mov rax, [rsp + {number}]",
        "mov rsi, [rsp + {second_call}]",
        "mov rdx, [rsp + {second_call} + 8]",
        "jmp .Lslowcall_transfer",
        ".Lslowcall_transfer_done:",
        "mov rax, [rsp + {moved}]",
        "mov rdi, [rsp + {arguments}]",
        "mov rsi, [rsp + {arguments} + 8]",
        "mov rdx, [rsp + {arguments} + 16]",
        "mov r10, [rsp + {arguments} + 24]",
        "push qword ptr [rsp + {flags}]",
        ".cfi_adjust_cfa_offset 8",
        "popfq",
        ".cfi_adjust_cfa_offset -8",
        "ret {used} - 8",
        ".cfi_endproc",
        ".org .Lslowcall_transfer + {len}, 0xcc",
        used = const STACK_USED,
        len = const LEN,
        moved = const offset_of!(Record, moved),
        first_len = const offset_of!(Record, first_len),
        number = const offset_of!(Record, number),
        second_call = const offset_of!(Record, second_call),
        flags = const offset_of!(Record, flags),
        arguments = const offset_of!(Record, arguments),
    )
}

/// The bytes of [`finish_transfer`].
pub fn code() -> &'static [u8; LEN] {
    // SAFETY: the function is padded to this length, and code is readable.
    unsafe { &*(finish_transfer as *const [u8; LEN]) }
}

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
    let call = SystemCall::of(&program);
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
    let rest = transfer::whole_transfer(tracee, &call).and_then(|bytes| record.plan(thread, call, bytes, record_at));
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
    thread.set_registers(&user_regs_struct { rax, rsp: record_at, ..rest.put_in(&program) })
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

impl Record {
    /// Gives the arguments that ask for the rest, if there is any. The record is going to be at `address`.
    fn plan(&mut self, thread: &Stopped, call: SystemCall, bytes: Bytes, address: u64) -> Option<[u64; 6]> {
        let mut arguments = call.arguments;
        let left_of = |total: u64| total.checked_sub(self.moved).filter(|&left| left != 0);
        let element_at = address + offset_of!(Self, element) as u64;
        match bytes {
            Bytes::Buffer(index) => {
                arguments[index + 1] = left_of(arguments[index + 1])?;
                arguments[index] += self.moved;
            }
            Bytes::Counted => arguments[3] = left_of(arguments[3])?,
            Bytes::Vector => {
                self.second_call = self.split_vector(thread, arguments[1], arguments[2])?;
                arguments[1] = element_at;
                arguments[2] = 1;
            }
            Bytes::Message => {
                let [_name, _name_len, vector, count, control, _, _] = thread.read(arguments[1])?;
                // The kernel has overwritten the size of the room for control messages, which the rest could bring.
                if call.number == libc::SYS_recvmsg && control != 0 {
                    return None;
                }
                let [later, later_count] = self.split_vector(thread, vector, count)?;
                self.messages = [[0, 0, element_at, 1, 0, 0, 0], [0, 0, later, later_count, 0, 0, 0]];
                arguments[1] = address + offset_of!(Self, messages) as u64;
                self.second_call = [arguments[1] + size_of::<libc::msghdr>() as u64, arguments[2]];
            }
        }
        Some(arguments)
    }

    /// Notes the rest of the element that was cut, and gives the address and number of those after it.
    fn split_vector(&mut self, thread: &Stopped, vector: u64, count: u64) -> Option<[u64; 2]> {
        const ELEMENT: u64 = size_of::<libc::iovec>() as u64;
        let mut passed = self.moved;
        for index in 0..count {
            let [start, len] = thread.read(vector + index * ELEMENT)?;
            if passed < len {
                let next = index + 1;
                self.element = [start + passed, len - passed];
                self.first_len = if next < count { len - passed } else { NO_SECOND_CALL };
                return Some([vector + next * ELEMENT, count - next]);
            }
            passed -= len;
        }
        None
    }
}
