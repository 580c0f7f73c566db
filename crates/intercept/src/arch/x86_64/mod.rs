//! Everything that knows the x86-64 instruction set.

pub mod continuation;
pub(crate) mod gate_code;
pub mod jumps;
pub mod pointer_guard;
pub mod stubs;
pub(crate) mod syscall;

/// The size of a page.
pub const PAGE: usize = 4096;
/// How far apart a module's far end and its generated code may be, with a margin for targets just outside the module.
pub const REACH: usize = (1 << 31) - (1 << 20);
