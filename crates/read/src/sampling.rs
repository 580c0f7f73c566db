//! Samples every thread's innermost open call, from a thread of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use slowcall_profile::Sampling;
use slowcall_record::Recorder;
use slowcall_record::layout::call_flags::{DEAD, STACK_BOUNDARY};

/// Adds one sample to the innermost open call of every thread. Only one thread may sample a recording at a time.
pub fn sample(recorder: &Recorder) {
    for writer in (0..recorder.thread_slots().len()).filter_map(|thread_slot| recorder.writer_at(thread_slot)) {
        let depth = writer.depth();
        let call = writer.call(depth);
        // A record that is being prepared again has a node of the same parent, so a late look is still a true path.
        let node = call.node.get();
        let flags = call.flags.get();
        if depth > 0 && node != 0 && flags & (DEAD | STACK_BOUNDARY) == 0 && writer.block().ended.get() == 0 {
            writer.node(node).samples.add(1);
        }
    }
}

/// Calls a function at every multiple of an interval, until it is dropped.
#[derive(Debug)]
pub struct SamplerThread {
    thread: Option<JoinHandle<()>>,
    state: Arc<State>,
    interval: Duration,
    /// A forked child has no such thread to wait for.
    pid: u32,
}

#[derive(Debug, Default)]
struct State {
    is_stopped: AtomicBool,
    looks: AtomicU64,
}

impl State {
    fn look_until_stopped(&self, interval: Duration, mut look: impl FnMut()) {
        let start = Instant::now();
        loop {
            let due = next_multiple(start.elapsed(), interval);
            while let Some(left) = due.checked_sub(start.elapsed())
                && !self.is_stopped.load(Ordering::Acquire)
            {
                thread::park_timeout(left);
            }
            if self.is_stopped.load(Ordering::Acquire) {
                return;
            }
            look();
            self.looks.fetch_add(1, Ordering::Release);
        }
    }
}

/// The first multiple of `interval` after `elapsed`.
fn next_multiple(elapsed: Duration, interval: Duration) -> Duration {
    let due = (elapsed.as_nanos() / interval.as_nanos() + 1) * interval.as_nanos();
    Duration::from_nanos(u64::try_from(due).unwrap_or(u64::MAX))
}

impl SamplerThread {
    /// The shortest interval.
    pub const SHORTEST_INTERVAL: Duration = Duration::from_micros(10);

    /// Starts the thread. Looks that it is too late for are left out rather than made up.
    pub fn start(interval: Duration, look: impl FnMut() + Send + 'static) -> io::Result<Self> {
        let interval = interval.max(Self::SHORTEST_INTERVAL);
        let state = Arc::<State>::default();
        let shared = Arc::clone(&state);
        let run = move || shared.look_until_stopped(interval, look);
        let thread = thread::Builder::new().name("slowcall-sample".into()).spawn(run)?;
        Ok(Self { thread: Some(thread), state, interval, pid: std::process::id() })
    }

    /// Its interval, and how often it has looked.
    pub fn sampling(&self) -> Sampling {
        let mut sampling = Sampling::default();
        sampling.interval = u64::try_from(self.interval.as_nanos()).unwrap_or(u64::MAX);
        sampling.ticks = self.state.looks.load(Ordering::Acquire);
        sampling
    }

    /// Ends the thread, and waits for it.
    pub fn stop(&mut self) {
        self.state.is_stopped.store(true, Ordering::Release);
        let Some(thread) = self.thread.take() else { return };
        if self.pid != std::process::id() {
            std::mem::forget(thread);
            return;
        }
        // The thread itself may hold the last handle to its owner, and can't wait for its own end.
        if thread.thread().id() != thread::current().id() {
            thread.thread().unpark();
            thread.join().ok();
        }
    }
}

impl Drop for SamplerThread {
    fn drop(&mut self) {
        self.stop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_look_skips_the_times_that_it_missed() {
        assert_eq!(next_multiple(Duration::from_millis(7), Duration::from_millis(2)), Duration::from_millis(8));
    }
}
