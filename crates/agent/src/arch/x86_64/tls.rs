//! The thread's state, in initial-exec TLS: any other model can call `malloc` in a library that was loaded late.

use core::arch::asm;

/// Makes room in each thread for a `$type`, which starts as `$first_word` and then zeros.
macro_rules! define_thread_storage {
    ($type:ty, $first_word:expr) => {
        core::arch::global_asm!(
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
            first = const $first_word,
            size = const size_of::<$type>(),
        );
    };
}
pub(crate) use define_thread_storage;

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
