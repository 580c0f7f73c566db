//! Frames: brackets that the program sets itself.
//!
//! A [`FrameProfiler`] has one `Store` at a time, which holds recorder memory. Each thread that enters a frame has a
//! `ThreadSlot` in that store, which it keeps for as long as it has a guard there. Most guarded frames pass the thread
//! slot by, and take the way in `quick`.

mod async_call;
mod awaits;
mod backdated;
mod builder;
mod fork;
mod frame;
mod future;
mod global;
mod guard;
mod host;
#[cfg(feature = "tracing")]
mod layer;
mod polls;
mod profiler;
mod quick;
mod reports;
mod sampler;
mod shared;
mod store;
mod text;
mod thread_slot;
mod thread_slots;

pub use backdated::BackdatedCall;
pub use builder::{Builder, ManualClock};
pub use frame::Frame;
pub use future::Profiled;
pub use global::{global, is_enabled};
pub use guard::{Described, Guard};
#[cfg(feature = "tracing")]
pub use layer::FrameLayer;
pub use polls::Polls;
pub use profiler::FrameProfiler;
pub use text::CallText;
