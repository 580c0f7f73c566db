//! Has a stopped thread run code of ours, in such a way that it goes on unharmed even if the tracer dies.

mod borrowed;
mod context;
mod return_trap;
mod spare_code;
mod stepping;
mod supervise;

pub use borrowed::Borrowed;
pub use context::ThreadContext;
pub use return_trap::run_until_return;
pub use supervise::{Call, FailedCall, Outcome};
