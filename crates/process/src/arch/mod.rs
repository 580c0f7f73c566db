//! Everything that knows the CPU: registers, instruction bytes, signal frames and the system calls that only some have.
//!
//! It works on values, and touches no process.

mod x86_64;

pub use x86_64::*;
