//! The CPU's time-stamp counter. The recorder stores raw ticks, and the reader converts them.

/// Whether this CPU family has a counter that [`counter`] can read.
pub const HAS_COUNTER: bool = cfg!(target_arch = "x86_64");

/// Reads the counter, or gives zero without [`HAS_COUNTER`].
#[inline(always)]
pub fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    return unsafe { core::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}
