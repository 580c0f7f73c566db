//! Everything in the agent that knows the x86-64 instruction set.

pub mod cells;
pub mod fast;
mod fast_text;
mod runtime;
pub mod tls;
pub mod vectors;
