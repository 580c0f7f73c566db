//! A CPU whose counter slowcall can't read. Its recordings use the system's clock.

/// Whether this CPU family has a counter that [`counter`] can read.
pub const HAS_COUNTER: bool = false;
/// Without a counter there is no name for it.
pub const CLOCKSOURCE: &str = "";

/// Always zero.
#[inline(always)]
pub fn counter() -> u64 {
    0
}
