//! Makes code that was written as data visible to instruction fetches. The kernel does that itself for `/proc/PID/mem`.

use core::arch::asm;
use core::ops::Range;

/// # Safety
/// The range must be readable.
pub unsafe fn synchronize(code: Range<usize>) {
    /// No CPU has shorter lines, so this step misses none, even where the cores differ.
    const LINE: usize = 16;
    let lines = || (code.start & !(LINE - 1)..code.end).step_by(LINE);
    // SAFETY: cache maintenance changes no memory, and needs only that it is readable.
    unsafe {
        lines().for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", options(nostack, preserves_flags));
        lines().for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", "isb", options(nostack, preserves_flags));
    }
}
