//! The frame profiler, timed by a clock that the tests move.

mod awaits;
mod futures;
mod misuse;
mod model;
mod reference;
mod worst;

use std::time::Duration;

use slowcall::{Builder, CallPath, FrameProfiler, ManualClock};

const MS: u64 = 1_000_000;

fn manual(builder: Builder) -> (FrameProfiler, impl Fn(u64) + Clone + Send) {
    let clock = ManualClock::new();
    (builder.clock(clock.clone()).build(), move |milliseconds| clock.advance(Duration::from_millis(milliseconds)))
}

fn names(rows: &[CallPath]) -> Vec<String> {
    rows.iter().map(|row| row.path.join(";")).collect()
}

fn row(frames: &FrameProfiler, path: &str) -> CallPath {
    frames.paths().into_iter().find(|row| row.path.join(";") == path).unwrap_or_else(|| panic!("{}", frames.explain()))
}
