//! Internal to slowcall: looks inside late calls, from outside their process.
//!
//! A thread of the supervisor *looks* at every thread's open calls about once a millisecond. While one is late, its
//! thread is sampled: by perf events while it runs, and through `/proc` while it is blocked. Neither stops it.
//!
//! `kernel` asks the kernel, `stacks` unwinds what it gives, and `trace` turns that into slices of time. `watch`
//! decides whom to sample, and cuts each late call's slices out when it ends. `report` names them and counts causes.

mod arch;
mod kernel;
mod report;
mod stacks;
mod threshold;
mod trace;
mod watch;
mod watcher;

pub use watch::{Method, Settings};
pub use watcher::Watcher;
