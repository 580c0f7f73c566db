//! Names what was seen, and adds it to a profile.

mod casebook;
mod jit_names;
mod lighten;
mod naming;
mod notes;
mod tail_calls;

pub use casebook::{Casebook, Reading};
pub use lighten::lighten;
pub use naming::add_stuck;
pub use notes::{interpreter_note, kernel_time_note, notes};
pub use tail_calls::Hook;
