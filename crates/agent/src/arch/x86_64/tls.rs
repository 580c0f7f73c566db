//! The thread's state, in initial-exec TLS: any other model can call `malloc` in a library that was loaded late.

use core::arch::asm;

/// Where the calling thread's room is.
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
