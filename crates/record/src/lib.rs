//! Internal to slowcall: the recorder's fixed memory layout and its writer.
//!
//! The memory may be shared with other processes, any of which may die or scribble on it. So it holds offsets rather
//! than pointers, every field is an atomic, and [`Region`] keeps every access inside the mapping whatever the offset.
//! Nothing here locks, allocates, panics or calls the C library.

#![no_std]

mod cell;
pub mod clock;
mod close;
mod context;
pub mod explanation;
mod frames;
mod functions;
mod groups;
pub mod histogram;
pub mod host;
pub mod layout;
pub mod notes;
mod outliers;
mod recorder;
mod region;
mod shortcut;
mod surcharge;
mod tree;
mod upkeep;
mod usage;
mod worst;
mod writer;

pub use cell::{Half, Word};
pub use close::{Closed, Measure, Outcome};
pub use frames::Ticket;
pub use outliers::OUTLIER_FACTOR;
pub use recorder::{Owner, Recorder, Settings};
pub use region::{Offset, Region, Shared};
pub use shortcut::Shortcut;
pub use surcharge::Side;
pub use tree::KEY_MULTIPLIER;
pub use usage::{Reading, System, Usage};
pub use writer::Writer;
