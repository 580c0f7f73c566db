//! Finishes a transfer that a stop has cut short.
//!
//! A blocking `write` that has moved some of its bytes returns their number when its thread is stopped, and the kernel
//! does not start it again. So the thread is sent to a few instructions that ask for the rest, and then return the sum
//! to where the call was made. They need no tracer, and work from a [`Record`] just below the program's stack pointer.
//!
//! The way back takes a register, and x17 is the one that compilers use last.

use core::arch::naked_asm;
use core::mem::offset_of;

/// The length of [`code`].
pub const LEN: usize = 128;
/// How far the continuation's stack pointer is below the program's.
pub const STACK_USED: u64 = size_of::<Record>().next_multiple_of(16) as u64;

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
    /// The second and third arguments of that second call.
    pub second_call: [u64; 2],
    /// The program's first four arguments.
    pub arguments: [u64; 4],
    /// An `iovec` for the first call.
    pub element: [u64; 2],
    /// A `msghdr` for each call.
    pub messages: [[u64; 7]; 2],
}

/// The instructions, which run at any address and leave the flags alone. Only this copy has an unwind entry.
///
/// # Safety
/// It is not to be called.
#[unsafe(naked)]
pub unsafe extern "C" fn finish_transfer() {
    naked_asm!(
        // The program may still have its own return address in x30, so this frame's goes in the column of the pc.
        ".cfi_startproc",
        ".cfi_signal_frame",
        ".cfi_return_column 32",
        ".cfi_def_cfa sp, {used}",
        ".cfi_escape 0x16, 32, 3, 0x8f,0, 0x06",
        ".Lslowcall_transfer:",
        "svc #0",
        "tbnz x0, #63, .Lslowcall_transfer_failed",
        "ldr x17, [sp, #{moved}]",
        "add x17, x17, x0",
        "str x17, [sp, #{moved}]",
        "ldr x17, [sp, #{first_len}]",
        "eor x17, x17, x0",
        "cbnz x17, .Lslowcall_transfer_done",
        "mov x17, #-1",
        "str x17, [sp, #{first_len}]",
        "ldr x0, [sp, #{arguments}]",
        "ldp x1, x2, [sp, #{second_call}]",
        "b .Lslowcall_transfer",
        // The kernel would report the bytes that it moved, and keep a connection's error for the next call. This call
        // has taken that error, so it is reported instead. Any other error is one that the next call meets again.
        ".Lslowcall_transfer_failed:",
        "add x17, x0, #{first_network_error} - 1",
        "tbz x17, #63, .Lslowcall_transfer_done",
        "str x0, [sp, #{moved}]",
        ".Lslowcall_transfer_done:",
        "ldr x0, [sp, #{moved}]",
        "ldp x1, x2, [sp, #{arguments} + 8]",
        "ldr x3, [sp, #{arguments} + 24]",
        "ldr x17, [sp], #{used}",
        ".cfi_def_cfa_offset 0",
        ".cfi_escape 0x16, 32, 2, 0x81,0",
        "ret x17",
        ".cfi_endproc",
        ".org .Lslowcall_transfer + {len}, 0",
        used = const STACK_USED,
        len = const LEN,
        first_network_error = const libc::ENETDOWN,
        moved = const offset_of!(Record, moved),
        first_len = const offset_of!(Record, first_len),
        second_call = const offset_of!(Record, second_call),
        arguments = const offset_of!(Record, arguments),
    )
}

/// The bytes of [`finish_transfer`].
pub fn code() -> &'static [u8; LEN] {
    // SAFETY: the function is padded to this length, and code is readable.
    unsafe { &*(finish_transfer as *const [u8; LEN]) }
}
