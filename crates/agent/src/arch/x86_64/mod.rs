//! The agent's machine code for x86-64.

mod caller;
pub mod cells;
#[macro_use]
mod fast_group;
#[macro_use]
mod fast_note_taking;
// These two use the macros of those above.
pub(super) mod fast_entry;
pub(super) mod fast_return;
mod runtime;
pub mod tls;
mod transfer_entry;
pub mod vectors;
mod wake_entry;

pub(crate) use caller::{REAL_WORD, jump_with_caller};
pub(crate) use runtime::define_runtime_functions;
use slowcall_intercept::stubs::Handler;

use super::FastPath;

/// The entry of a function that is hooked only to learn who wakes a late call.
pub(super) fn wake_entry<H: FastPath>() -> usize {
    wake_entry::enter::<H> as *const () as usize
}

/// That of a function that is hooked only for what its body does, which no function needs on this CPU.
pub(super) fn body_entry<H: FastPath>() -> usize {
    fast_entry::enter::<H> as *const () as usize
}

/// That of a read or a write that is hooked only for stalls.
pub(super) fn transfer_entry<H: FastPath, W: Handler, const IS_WRITE: bool>() -> usize {
    transfer_entry::enter::<H, W, IS_WRITE> as *const () as usize
}

/// There is nothing to learn of this CPU as the agent starts.
///
/// # Safety
/// Nothing may be hooked yet.
pub unsafe fn learn_machine() {}

/// Asks an IFUNC resolver for its choice.
///
/// # Safety
/// `resolver` must be the address of one, in a module that has been relocated.
pub unsafe fn run_resolver(resolver: usize) -> u64 {
    // SAFETY: the caller's promise. On this CPU a resolver takes no arguments.
    unsafe { core::mem::transmute::<usize, extern "C" fn() -> u64>(resolver)() }
}
