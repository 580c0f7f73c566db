//! A parent that works for 15 ms around children of 25 and 45 ms has a total of 85 and a self time of 15.

use std::time::{Duration, Instant};

fn work(milliseconds: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(milliseconds) {}
}

fn main() {
    let frames = slowcall::FrameProfiler::new(64);
    frames.enter("import-orders");
    work(15);
    for (name, milliseconds) in [("parse", 25), ("validate", 45)] {
        let _frame = frames.frame(name);
        work(milliseconds);
    }
    frames.leave();
    frames.show();
}
