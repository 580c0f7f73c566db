//! Everything that differs by CPU, which is only how to read its counter.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::{CLOCKSOURCE, HAS_COUNTER, counter};

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::{CLOCKSOURCE, HAS_COUNTER, counter};

#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
mod other;
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
pub use other::{CLOCKSOURCE, HAS_COUNTER, counter};
