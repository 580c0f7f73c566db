//! The thread's state, in initial-exec TLS: any other model can call `malloc` in a library that was loaded late.

use core::arch::asm;

/// Sets the register `$to` to the calling thread's room, and changes `$scratch`.
macro_rules! load_thread {
    ($to:literal, $scratch:literal) => {
        concat!(
            "adrp ",
            $to,
            ", :gottprel:slowcall_thread\n",
            "ldr ",
            $to,
            ", [",
            $to,
            ", :gottprel_lo12:slowcall_thread]\n",
            "mrs ",
            $scratch,
            ", tpidr_el0\n",
            "add ",
            $to,
            ", ",
            $to,
            ", ",
            $scratch,
            "\n",
        )
    };
}
pub(super) use load_thread;

/// Where the calling thread's room is.
#[inline(always)]
pub fn address() -> *const u8 {
    let address;
    // SAFETY: it adds the variable's offset to the thread pointer, and writes nothing.
    unsafe { asm!(load_thread!("{0}", "{1}"), out(reg) address, out(reg) _, options(nostack, pure, readonly)) };
    address
}
