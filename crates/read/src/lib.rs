//! Internal to slowcall: turns recorder memory into a [`Profile`](slowcall_profile::Profile).
//!
//! The memory may be changing, half written or scribbled on. Every walk is bounded by the size of the region, and a
//! worst call is copied whole or left out.

#![forbid(unsafe_code)]

mod calls;
mod catalog;
mod context;
mod copy;
mod figures;
mod groups;
mod in_flight;
mod sampling;
mod snapshot;
mod time;
mod tree;
mod usage;
mod usual;

pub use catalog::{Catalog, Description, FramesOnly, Hooked, NativeStack, Scale};
pub use in_flight::{Unfinished, reclaim};
pub use sampling::{SamplerThread, sample};
pub use snapshot::{Options, snapshot};
pub use time::{Origin, Timebase, counter_is_reliable};
