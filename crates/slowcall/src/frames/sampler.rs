//! The thread that samples a profiler's open frames.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use slowcall_read::SamplerThread;
use slowcall_record::layout::Misuse;

use super::FrameProfiler;
use super::fork::{self, ForkLock};

#[derive(Default)]
pub(super) struct Sampler {
    started: ForkLock<Option<Started>>,
    interval: AtomicU64,
}

struct Started {
    /// Stops when it is dropped.
    _thread: SamplerThread,
    generation: u32,
}

impl Started {
    /// A forked child has none of its parent's other threads.
    fn is_running(&self) -> bool {
        self.generation == fork::generation()
    }
}

impl Sampler {
    /// The interval that it last ran at, in nanoseconds, or zero.
    pub fn interval(&self) -> u64 {
        self.interval.load(Ordering::Relaxed)
    }

    fn start(&self, interval: Duration, look: impl FnMut() + Send + 'static) -> io::Result<()> {
        self.started.with(|started| {
            if !started.as_ref().is_some_and(Started::is_running) {
                let thread = SamplerThread::start(interval, look)?;
                self.interval.store(thread.sampling().interval, Ordering::Relaxed);
                *started = Some(Started { _thread: thread, generation: fork::generation() });
            }
            Ok(())
        })
    }
}

impl FrameProfiler {
    /// Starts a thread that notes every thread's innermost frame at each multiple of `interval`, down to 10 µs. It
    /// does nothing if one is running, and fails for an interval of zero.
    pub fn start_sampling(&self, interval: Duration) -> io::Result<()> {
        if interval.is_zero() {
            self.misuse(Misuse::ZeroInterval);
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the sampling interval is zero; give one such as 2 ms",
            ));
        }
        let shared = Arc::downgrade(&self.0);
        self.0.sampler.start(interval, move || {
            let Some(store) = shared.upgrade().map(|shared| shared.store()) else { return };
            slowcall_read::sample(&store.recorder);
            store.looks.fetch_add(1, Ordering::Relaxed);
        })
    }

    /// Stops the sampler, if it runs. Its counts stay.
    pub fn stop_sampling(&self) {
        drop(self.0.sampler.started.with(Option::take));
    }

    /// Whether the sampler runs.
    pub fn is_sampling(&self) -> bool {
        self.0.sampler.started.with(|started| started.as_ref().is_some_and(Started::is_running))
    }

    /// How often the sampler has looked, whether or not any frame was open.
    pub fn ticks(&self) -> u64 {
        self.0.store().looks.load(Ordering::Relaxed)
    }
}
