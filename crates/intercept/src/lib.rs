//! Internal to slowcall: relocating and patching machine code, and catching returns.
//!
//! Nothing here allocates or calls the C library, whose functions may themselves be hooked.

#![no_std]

pub mod code;
pub mod confinement;
pub mod gates;
pub mod placement;
pub mod seccomp;
pub mod sys;
pub mod unwind_table;
mod x86_64;

pub use x86_64::{continuation, jumps, pointer_guard, stubs};
