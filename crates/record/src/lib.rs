//! Internal to slowcall: the recorder's fixed memory layout and its writer.
//!
//! The memory may be shared with other processes, any of which may die or scribble on it. So it holds offsets rather
//! than pointers, every field is an atomic, and [`Region`] keeps every access inside the mapping whatever the offset.
//! Nothing here locks, allocates, panics or calls the C library.
//!
//! `memory` makes such a mapping safe to touch, [`layout`] says what is in it, and `write` fills it. [`host`] is how
//! the library has the agent write its frames too.

#![cfg_attr(not(test), no_std)]

mod arch;
pub mod clock;
pub mod host;
pub mod layout;
mod memory;
mod write;

pub use clock::Ticks;
pub use layout::{KEY_MULTIPLIER, Owner, Settings, Usage, UsageReading, histogram, notes};
pub use memory::{Half, Offset, Region, Shared, TickWord, Word, read_between_writes};
pub use write::{
    BareDraft, Closed, Closing, FrameEnd, FrameText, Left, Measure, OUTLIER_FACTOR, OpenFrame, Outcome, Passing,
    Polled, Recorder, SHORTEST_STALL, Shortcut, Side, SpanId, SpanPlace, SpanTable, System, Ticket, Top, Writer,
    explanation,
};
