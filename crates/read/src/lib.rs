//! Internal to slowcall: turns recorder memory into a [`Profile`](slowcall_profile::Profile).
//!
//! The memory may be changing, half written or scribbled on. Every walk is bounded by the size of the region, and a
//! worst call is copied whole or left out.
//!
//! `copy` takes the figures out of that memory, still in ticks. `snapshot` then names them and converts them.

#![forbid(unsafe_code)]

mod catalog;
mod copy;
mod description;
mod sampling;
mod snapshot;
mod time;

pub use catalog::{Catalog, FramesOnly, Hooked, NativeStack, Scale};
pub use copy::{
    LateCall, OpenCall, RecordedThread, Unfinished, WakeUp, median_cost, reclaim, reclaim_spans, take_late_calls,
    take_wake_ups,
};
pub use description::Description;
pub use sampling::{SamplerThread, sample};
pub use snapshot::{Homes, Options, Snapshot, has_working_loop, snapshot, snapshot_with, wait_of_loop};
pub use time::{Nanoseconds, Origin, Timebase, counter_is_reliable};
