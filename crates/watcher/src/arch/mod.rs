//! Everything that knows the CPU. Each CPU's folder offers the same items.

mod x86_64;

pub use x86_64::*;
