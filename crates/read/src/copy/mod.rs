//! Copies figures out of memory that its writers may be changing. Times stay in ticks, and functions are offsets.

mod allowance;
mod block;
mod figures;
mod groups;
mod in_flight;
mod late;
mod sequence;
mod spans;
mod sums;
mod worst;

pub(crate) use allowance::Allowance;
pub(crate) use block::{BlockFigures, NodeCopy};
pub(crate) use figures::{Callees, Figures, Tally};
pub(crate) use groups::{GroupFigures, GroupTable};
pub use in_flight::{Unfinished, reclaim};
pub use late::{LateCall, OpenCall, RecordedThread, WakeUp, median_cost, take_late_calls, take_wake_ups};
pub(crate) use spans::open_spans;
pub use spans::reclaim_spans;
pub(crate) use sums::{add, add_ticks, sum};
pub(crate) use worst::WorstCopy;
