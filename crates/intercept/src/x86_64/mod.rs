//! Everything that knows the x86-64 instruction set.

pub mod continuation;
pub(crate) mod gate_code;
pub mod jumps;
pub mod pointer_guard;
pub mod stubs;
pub(crate) mod syscall;
