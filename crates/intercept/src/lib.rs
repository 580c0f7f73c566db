//! Internal to slowcall: relocating and patching machine code, and catching returns.
//!
//! Apart from the code for tracers, nothing here allocates or calls the C library, whose functions may themselves be hooked.

#![no_std]

#[cfg(feature = "planner")]
extern crate std;

pub mod code;
pub mod confinement;
pub mod freeze;
pub mod gates;
pub mod placement;
pub mod seccomp;
pub mod stopped;
pub mod sys;
pub mod tracee;
mod transfer;
pub mod unwind_table;
mod x86_64;

pub use x86_64::{continuation, jumps, pointer_guard, stubs, traced};
#[cfg(feature = "planner")]
pub use x86_64::{injection, return_trap};
