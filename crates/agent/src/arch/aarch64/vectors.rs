//! Saves what the stubs leave alone, around code that is not the agent's. That is only the floating-point status.

use core::arch::asm;

/// There is nothing to find out about this CPU.
pub fn prepare() {}

/// Calls `work` with `argument`.
#[inline(always)]
pub fn preserving<T, F: FnMut(&mut T)>(work: &mut F, argument: &mut T) {
    let status: u64;
    // SAFETY: it reads a register.
    unsafe { asm!("mrs {}, fpsr", out(reg) status, options(nostack)) };
    work(argument);
    // SAFETY: it puts back the exception flags that the program had.
    unsafe { asm!("msr fpsr, {}", in(reg) status, options(nostack)) };
}
