//! Opens and closes the records of calls, in every case that the fast path leaves alone.

pub mod callers;
pub mod enter;
pub mod frames;
pub mod gate;
pub mod leave;
pub mod listeners;
mod sampled;
pub mod span_calls;
mod spans;
pub mod stacks;
