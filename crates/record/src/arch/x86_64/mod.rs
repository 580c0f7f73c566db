//! The time-stamp counter of x86-64.

/// Whether this CPU family has a counter that [`counter`] can read.
pub const HAS_COUNTER: bool = true;
/// What Linux calls the counter when it keeps time by it.
pub const CLOCKSOURCE: &str = "tsc";

/// Reads the CPU's counter.
#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { core::arch::x86_64::_rdtsc() }
}
