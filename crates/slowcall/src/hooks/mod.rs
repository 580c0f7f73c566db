//! Hooks on any native function of this process, with no change to its source.
//!
//! A [`Profiler`] keeps the worst calls of the functions that it instruments. An [`Interceptor`] runs your own code
//! around a function, or instead of it. Both can be set up and dropped while other threads run those functions.
//!
//! ```
//! use slowcall::hooks::{Describe, Profiler, samplers::WallClock};
//!
//! let profiler = Profiler::new()?;
//! profiler.instrument("getenv@libc", WallClock, Describe::template("{arg0:str}")?)?;
//! let _ = std::env::var("HOME");
//! assert_eq!(profiler.generate_report().functions[0].worst[0].description, "\"HOME\"");
//! # Ok::<(), slowcall::hooks::Error>(())
//! ```
//!
//! A function stays patched once it has been hooked, and just passes its calls on when nothing uses the hook. The
//! first patch of a function briefly stops the other threads with ptrace. Where a sandbox or a debugger rules that
//! out, set the hooks before starting any thread.

mod call;
mod callback;
mod describe;
mod engine;
mod error;
mod interceptor;
mod listener;
mod profiler;
pub mod samplers;
mod target;

pub use call::{Entry, Return};
pub use describe::{Describe, Value, WorstCall};
pub use error::Error;
pub use interceptor::{Batch, Interceptor};
pub use listener::{Ignoring, Listener};
pub use profiler::Profiler;
pub use samplers::Sampler;
pub use target::Target;
