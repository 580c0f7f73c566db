//! Memory that others may change at any moment: atomic fields, and a mapping that no offset can leave.

mod cell;
mod region;

pub use cell::{Half, TickWord, Word};
pub(crate) use cell::{fill, with_sequence};
pub(crate) use region::falling_chain;
pub use region::{Offset, Region, Shared};
