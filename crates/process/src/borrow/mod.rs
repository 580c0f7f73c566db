//! Finds a thread that can be made to call a function without harm, and a moment at which it can.

mod choose;
mod disturbance;
mod safe_point;
mod stack;
mod target;
mod tracer;

pub use target::Target;
pub use tracer::{as_tracer, take_turn, wait_until_gone};
