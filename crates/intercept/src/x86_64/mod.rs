//! Everything that knows the x86-64 instruction set.

pub mod continuation;
pub(crate) mod gate_code;
#[cfg(feature = "planner")]
pub mod injection;
pub mod jumps;
pub mod pointer_guard;
#[cfg(feature = "planner")]
pub mod return_trap;
#[cfg(feature = "planner")]
mod signal_frame;
#[cfg(feature = "planner")]
mod spare_code;
pub mod stubs;
pub(crate) mod syscall;
pub mod traced;
