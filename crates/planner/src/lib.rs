//! Works out how to hook functions, from the bytes of their module.
//!
//! A `patch` overwrites a function's first bytes with a jump, and a *body* elsewhere runs the instructions that were
//! there. `arch` chooses the patch, and is the only part that reads instructions. `claims` remembers the bytes that
//! earlier plans depend on, and `encode` writes the bytes that [`Plan`](slowcall_protocol::plan::Plan) reads.

#![forbid(unsafe_code)]

mod answers;
mod arch;
mod claims;
mod critical_sections;
mod encode;
mod image;
mod patch;
mod planner;
mod refusal;
mod results;

pub use answers::{Callees, Origin, SlotUse};
pub use arch::{Prologue, load_decoder};
pub use image::Image;
pub use planner::Planner;
pub use refusal::Refusal;
