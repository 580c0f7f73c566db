//! Names what was seen, and adds it to a profile.

mod casebook;
mod naming;
mod notes;

pub use casebook::{Casebook, Reading};
pub use naming::add_stuck;
pub use notes::notes;
