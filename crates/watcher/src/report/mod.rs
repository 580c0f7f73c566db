//! Names what was seen, and adds it to a profile.

mod busiest;
mod casebook;
mod jit_names;
mod lighten;
mod naming;
mod notes;
mod python_names;
mod slices;
mod sources;
mod tail_calls;
mod unseen_waits;

pub use self::busiest::busiest;
pub use self::unseen_waits::drop_loops_with_unseen_waits;
pub use casebook::{Casebook, Reading};
pub use lighten::lighten;
pub use naming::add_stuck;
pub use notes::{interpreter_note, kernel_time_note, notes};
pub use sources::add_sources;
pub use tail_calls::Hook;
