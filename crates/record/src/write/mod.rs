//! Writing a recording. A [`Recorder`] is the whole of one, and gives each thread a [`Writer`] for a block of its own.
//!
//! A call is opened by `open`, on a node that `tree` finds, and ended by `close`. If it is among its function's worst,
//! `worst` keeps it and `explanation` adds its facts. `late` hands it to the watcher. `frames` and `frame_end` do the same for frames, and `shortcut`
//! is their fast path.

mod allocator;
mod bare;
mod baselines;
mod close;
mod context;
mod detached;
pub mod explanation;
mod frame_end;
mod frames;
mod groups;
mod late;
mod names;
mod open;
mod outliers;
mod recorder;
mod rounds;
mod sampled;
mod shortcut;
mod span_steps;
mod span_table;
mod spans;
mod stretches;
mod surcharge;
#[cfg(test)]
mod testing;
mod thread_slots;
mod tree;
mod upkeep;
mod worst;
mod writer;

pub use bare::{BareDraft, Top};
pub use baselines::System;
pub use close::{Closed, Measure, Outcome, Polled};
pub use frame_end::{FrameEnd, FrameText, Left};
pub use frames::{OpenFrame, Ticket};
pub use outliers::OUTLIER_FACTOR;
pub use recorder::Recorder;
pub use shortcut::{Closing, Shortcut};
pub use span_table::{SpanId, SpanPlace, SpanTable};
pub use spans::Passing;
pub use stretches::SHORTEST_STALL;
pub use surcharge::Side;
pub use writer::Writer;
