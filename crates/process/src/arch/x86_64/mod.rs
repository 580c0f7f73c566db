//! x86-64.

pub mod call_routine;
pub mod code;
pub mod continuation;
mod extended_state;
mod registers;
pub mod signal_frame;
pub mod syscalls;

pub use extended_state::ExtendedState;
pub use registers::{CodePosition, Registers};

/// The register set that only a thread with a shadow stack has.
pub const SHADOW_STACK_REGISTER_SET: usize = 0x204;
/// The field of a thread's `status` file that tells of a shadow stack, and the word in it that does.
pub const SHADOW_STACK_STATUS: (&str, &str) = ("x86_Thread_features", "shstk");
