//! The agent's machine code for 64-bit Arm.

mod caller;
pub mod cells;
pub(super) mod fast_entry;
pub(super) mod fast_return;
mod runtime;
pub(super) mod short_entries;
mod start;
pub mod tls;
pub mod vectors;

pub(crate) use caller::{REAL_WORD, jump_with_caller};
pub(crate) use runtime::define_runtime_functions;
pub use start::{learn_machine, run_resolver};

use slowcall_intercept::stubs::{self, Handler};

use super::FastPath;

/// The entry of a function that is hooked only to learn who wakes a late call.
pub(super) fn wake_entry<H: FastPath>() -> usize {
    short_entries::wake::<H> as *const () as usize
}

/// That of a function that is hooked only for what its body does.
pub(super) fn body_entry<H: FastPath>() -> usize {
    short_entries::body::<H> as *const () as usize
}

/// That of a read or a write that is hooked only for stalls. It has no short way of its own.
pub(super) fn transfer_entry<H: FastPath, W: Handler, const IS_WRITE: bool>() -> usize {
    stubs::save_and_enter::<W> as *const () as usize
}
