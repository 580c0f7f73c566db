//! Photographs every thread's active path, from a thread of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use slowcall_profile::Sampling;
use slowcall_record::Recorder;
use slowcall_record::layout::call_flags::{DEAD, STACK_BOUNDARY};

/// Adds one sample to the innermost open call of every thread. Only one sampler may run on a recording at a time.
pub fn sample(recorder: &Recorder) {
    for writer in (0..recorder.thread_slots().len()).filter_map(|thread_slot| recorder.writer_at(thread_slot)) {
        let depth = writer.depth();
        let call = writer.call(depth);
        // A record that is being prepared again has a node of the same parent, so a late look is still a true path.
        let (node, flags) = (call.node.get(), call.flags.get());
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
    ticks: AtomicU64,
}

impl SamplerThread {
    /// The shortest interval.
    pub const SHORTEST_INTERVAL: Duration = Duration::from_micros(10);

    /// Starts the thread. Ticks that it is too late for are left out rather than made up.
    pub fn start(interval: Duration, mut look: impl FnMut() + Send + 'static) -> io::Result<Self> {
        let (state, interval) = (Arc::<State>::default(), interval.max(Self::SHORTEST_INTERVAL));
        let shared = Arc::clone(&state);
        let run = move || {
            let start = Instant::now();
            loop {
                let due = (start.elapsed().as_nanos() / interval.as_nanos() + 1) * interval.as_nanos();
                let due = Duration::from_nanos(u64::try_from(due).unwrap_or(u64::MAX));
                while let Some(left) =
                    due.checked_sub(start.elapsed()).filter(|_| !shared.is_stopped.load(Ordering::Acquire))
                {
                    thread::park_timeout(left);
                }
                if shared.is_stopped.load(Ordering::Acquire) {
                    return;
                }
                look();
                shared.ticks.fetch_add(1, Ordering::Release);
            }
        };
        let thread = thread::Builder::new().name("slowcall-sample".into()).spawn(run)?;
        Ok(Self { thread: Some(thread), state, interval, pid: std::process::id() })
    }

    /// Its interval, and how often it has looked.
    pub fn sampling(&self) -> Sampling {
        let mut sampling = Sampling::default();
        sampling.interval = u64::try_from(self.interval.as_nanos()).unwrap_or(u64::MAX);
        sampling.ticks = self.state.ticks.load(Ordering::Acquire);
        sampling
    }

    /// Ends the thread, and waits for it.
    pub fn stop(&mut self) {
        self.state.is_stopped.store(true, Ordering::Release);
        match self.thread.take() {
            // The thread itself may hold the last handle to its owner.
            Some(thread) if self.pid == std::process::id() && thread.thread().id() != thread::current().id() => {
                thread.thread().unpark();
                thread.join().ok();
            }
            Some(own) if self.pid == std::process::id() => drop(own),
            gone => std::mem::forget(gone),
        }
    }
}

impl Drop for SamplerThread {
    fn drop(&mut self) {
        self.stop();
    }
}
