//! Frames: brackets that the program sets itself.
//!
//! A [`FrameProfiler`] has one `Store` at a time, which holds recorder memory. Each thread that enters a frame has a
//! `ThreadSlot` in that store, which it keeps for as long as it has a guard there.

mod builder;
mod frame;
mod future;
mod guard;
#[cfg(feature = "tracing")]
mod layer;
mod profiler;
mod quick;
mod reports;
mod store;
mod thread_slot;

pub use builder::{Builder, ManualClock};
pub use frame::Frame;
pub use future::{Polls, Profiled, Span};
pub use guard::{Described, Guard};
#[cfg(feature = "tracing")]
pub use layer::FrameLayer;
pub use profiler::{FrameProfiler, global, is_enabled};
pub use thread_slot::Words;
#[cfg(unix)]
pub(crate) use thread_slot::forget_last as forget_thread_slot;
