//! The virtual counter of 64-bit Arm.

/// Whether this CPU family has a counter that [`counter`] can read.
pub const HAS_COUNTER: bool = true;
/// What Linux calls the counter when it keeps time by it.
pub const CLOCKSOURCE: &str = "arch_sys_counter";

/// Reads the CPU's counter. Without the barrier, the CPU could do that long before the code that is being timed.
#[inline(always)]
pub fn counter() -> u64 {
    let ticks;
    // SAFETY: a kernel that keeps time by the counter lets programs read it, and that touches no memory.
    unsafe { core::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
    ticks
}
