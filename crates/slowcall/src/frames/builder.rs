//! A profiler's settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use slowcall_record::{Region, Settings};

use super::FrameProfiler;

/// Sets up a [`FrameProfiler`]. Values outside a setting's range are taken as the nearest inside it.
///
/// ```
/// let frames = slowcall::FrameProfiler::builder().max_paths(1000).max_depth(64).keep(10).build();
/// assert_eq!(frames.depth(), 0);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) settings: Settings,
    pub(super) clock: Option<ManualClock>,
    pub(super) sampling_only: bool,
}

impl Default for Builder {
    fn default() -> Self {
        let settings = Settings { capacity: 64 << 20, max_depth: 32, note_words: 256, ..Settings::default() };
        Self { settings, clock: None, sampling_only: false }.max_paths(4096)
    }
}

impl Builder {
    /// The most rows in the tree, `_overflow` among them. At least 2; the default is 4,096.
    pub fn max_paths(mut self, paths: usize) -> Self {
        self.settings.max_paths = u32::try_from(paths.max(2) - 1).unwrap_or(u32::MAX);
        self.settings.max_names = self.settings.max_paths.clamp(256, 16_384);
        self
    }

    /// The most open frames on one thread, up to 1,024. The default is 32. Deeper frames are counted but not timed.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.settings.max_depth = depth.min(Settings::MAX_DEPTH as usize) as u32;
        self
    }

    /// How many worst calls each frame keeps, up to 1,000. The default is 5.
    pub fn keep(mut self, calls: usize) -> Self {
        self.settings.keep = calls.min(Settings::MAX_KEEP as usize) as u32;
        self
    }

    /// The most memory to use, from 1 MiB to 2 GiB. The default is 64 MiB, of which only what is needed is touched.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.settings.capacity = bytes.clamp(Settings::MIN_CAPACITY as usize, Region::MAX_CAPACITY) as u32;
        self
    }

    /// Starts it in [sampling-only mode](FrameProfiler::set_sampling_only).
    pub fn sampling_only(mut self, is_on: bool) -> Self {
        self.sampling_only = is_on;
        self
    }

    /// Times frames with a clock that moves only when it is told to.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Makes the profiler.
    pub fn build(self) -> FrameProfiler {
        FrameProfiler::from_builder(self, false)
    }
}

/// A clock for tests. Clones are handles to one clock.
///
/// ```
/// use std::time::Duration;
///
/// let clock = slowcall::ManualClock::new();
/// let frames = slowcall::FrameProfiler::builder().clock(clock.clone()).build();
/// frames.enter("work");
/// clock.advance(Duration::from_millis(15));
/// frames.leave();
/// assert_eq!(frames.paths()[0].total, 15_000_000);
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands still.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves it on.
    pub fn advance(&self, time: Duration) {
        self.0.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
    }

    pub(super) fn nanoseconds(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
