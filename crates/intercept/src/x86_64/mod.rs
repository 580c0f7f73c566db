//! Everything that knows the x86-64 instruction set.

pub(crate) mod gate_code;
#[cfg(feature = "planner")]
pub mod injection;
pub mod jumps;
#[cfg(feature = "planner")]
pub mod planner;
pub mod pointer_guard;
pub mod stubs;
pub(crate) mod syscall;
pub mod traced;
