//! The recording's clock beside the monotonic one, which perf events and traces go by.

use std::time::Duration;

use slowcall_control::Recording;
use slowcall_read::Timebase;
use slowcall_record::Ticks;

use crate::kernel::monotonic;

/// Both clocks at one moment.
#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Duration,
    ticks: Ticks,
    timebase: Timebase,
}

impl Clock {
    pub fn read(recording: &Recording) -> Self {
        let timebase = recording.timebase();
        let reading = || (recording.now(), monotonic(), recording.now());
        // This thread may be preempted between the clocks, but hardly twice.
        let (before, now, _) =
            std::cmp::min_by_key(reading(), reading(), |&(before, _, after)| after.wrapping_sub(before));
        Self { now, ticks: Ticks(before), timebase }
    }

    pub fn moment(&self, ticks: Ticks) -> Duration {
        let later = self.length(ticks.saturating_sub(self.ticks));
        self.now.saturating_add(later).saturating_sub(self.length(self.ticks.saturating_sub(ticks)))
    }

    pub fn length(&self, ticks: Ticks) -> Duration {
        Duration::from_nanos(self.timebase.nanoseconds(ticks))
    }

    pub fn ticks(&self, length: Duration) -> Ticks {
        Ticks(self.timebase.ticks(u64::try_from(length.as_nanos()).unwrap_or(u64::MAX)))
    }
}
