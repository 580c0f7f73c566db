//! The thread's state, in initial-exec TLS: any other model can call `malloc` in a library that was loaded late.

use core::arch::{asm, global_asm};

use crate::thread::{NOT_FAST, Thread};

const _: () = assert!(Thread::FAST_EPOCH_AT == 0);

global_asm!(
    ".pushsection .tdata, \"awT\", @progbits",
    ".p2align 4",
    ".globl slowcall_thread",
    ".hidden slowcall_thread",
    ".type slowcall_thread, @object",
    "slowcall_thread:",
    ".quad {first}",
    ".zero {size} - 8",
    ".size slowcall_thread, {size}",
    ".popsection",
    first = const NOT_FAST,
    size = const size_of::<Thread>(),
);

#[inline(always)]
pub fn address() -> *const u8 {
    let address;
    // SAFETY: it adds the variable's offset to the thread pointer, and writes nothing.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + slowcall_thread@GOTTPOFF]",
            "add {0}, qword ptr fs:[0]",
            out(reg) address,
            options(nostack, pure, readonly),
        );
    }
    address
}
