//! Internal to slowcall: what runs in the target to divert calls and catch returns. That is gates, stubs and the
//! writing of code, with the system calls that those need.
//!
//! Nothing here allocates or calls the C library, whose functions may themselves be hooked.

#![no_std]

mod arch;
pub mod code;
mod gate_table;
pub mod gates;
pub mod placement;
pub mod sys;
pub mod unwind_table;

pub use arch::{continuation, jumps, machine, pointer_guard, stubs};
pub use sys::{confinement, seccomp};
