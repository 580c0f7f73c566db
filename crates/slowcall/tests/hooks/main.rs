//! The Profiler, the samplers and the Interceptor, on this test program's own functions.

#![allow(clippy::undocumented_unsafe_blocks, reason = "every call is of a function in these files")]

mod interceptor;
mod machine;
mod profiler;
mod races;
mod samplers;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The tests share functions and counters, so one runs at a time.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}
