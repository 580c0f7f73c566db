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
use core::mem::offset_of;

/// The length of [`code`].
pub const LEN: usize = 128;

/// The bytes below the stack pointer that a function may use.
const RED_ZONE: u64 = 128;
/// How far the continuation's stack pointer is below the program's.
pub const STACK_USED: u64 = size_of::<Record>() as u64 + RED_ZONE;

/// What [`finish_transfer`] works from. The tracer writes it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Record {
    /// The instruction after the program's system call.
    pub return_address: u64,
    /// Lets a tracer recognise the record on a stack.
    pub mark: u64,
    /// The bytes moved so far.
    pub moved: u64,
    /// A vector takes two calls: one for the rest of the element that was cut, and one for the elements after it.
    /// The second is made if the first moves this many bytes.
    pub first_len: u64,
    /// The system call's number.
    pub number: u64,
    /// The second and third arguments of that second call.
    pub second_call: [u64; 2],
    /// The program's flags.
    pub flags: u64,
    /// The program's first four arguments.
    pub arguments: [u64; 4],
    /// An `iovec` for the first call.
    pub element: [u64; 2],
    /// A `msghdr` for each call.
    pub messages: [[u64; 7]; 2],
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
        "js .Lslowcall_transfer_failed",
        "add [rsp + {moved}], rax",
        "cmp rax, [rsp + {first_len}]",
        "jne .Lslowcall_transfer_done",
        "mov qword ptr [rsp + {first_len}], -1",
        "mov rax, [rsp + {number}]",
        "mov rsi, [rsp + {second_call}]",
        "mov rdx, [rsp + {second_call} + 8]",
        "jmp .Lslowcall_transfer",
        // The kernel would report the bytes that it moved, and keep a connection's error for the next call. This call
        // has taken that error, so it is reported instead. Any other error is one that the next call meets again.
        ".Lslowcall_transfer_failed:",
        "cmp eax, -{first_network_error}",
        "jg .Lslowcall_transfer_done",
        "mov [rsp + {moved}], rax",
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
        first_network_error = const libc::ENETDOWN,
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
