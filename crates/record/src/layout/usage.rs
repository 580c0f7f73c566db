//! What a thread has used of the machine.

use crate::clock::Ticks;
use crate::memory::{Word, fill};

/// What a thread has used since it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Nanoseconds on a CPU.
    pub cpu: u64,
    /// How often it gave up the CPU to wait.
    pub waits: u64,
    /// How often it was taken off the CPU.
    pub preemptions: u64,
    /// Page faults that needed no I/O.
    pub minor_faults: u64,
    /// Page faults that needed I/O.
    pub major_faults: u64,
}

impl Usage {
    pub(crate) fn has_switched_since(&self, earlier: &Self) -> bool {
        self.waits != earlier.waits || self.preemptions != earlier.preemptions
    }
}

/// A thread's usage at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UsageReading {
    /// The moment, or zero if there is no reading.
    pub at: Ticks,
    /// What the kernel said.
    pub usage: Usage,
    /// The least time on a CPU that [`Usage::cpu`] lacks.
    pub least_lag: Ticks,
    /// The most time that it lacks.
    pub most_lag: Ticks,
    /// Whether the thread has lately waited so briefly that it may do so again before the next baseline.
    pub waits_briefly: bool,
    /// Its minor faults since the reading before.
    pub recent_faults: u64,
}

impl UsageReading {
    /// Its size in words.
    pub const WORDS: usize = 10;

    /// The form that records hold.
    pub fn to_words(self) -> [u64; Self::WORDS] {
        [
            self.at.0,
            self.usage.cpu,
            self.usage.waits,
            self.usage.preemptions,
            self.usage.minor_faults,
            self.usage.major_faults,
            self.least_lag.0,
            self.most_lag.0,
            self.waits_briefly.into(),
            self.recent_faults,
        ]
    }

    /// The inverse of [`UsageReading::to_words`].
    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [at, cpu, waits, preemptions, minor_faults, major_faults, least_lag, most_lag, brief, recent_faults] =
            words;
        let usage = Usage { cpu, waits, preemptions, minor_faults, major_faults };
        Self {
            at: Ticks(at),
            usage,
            least_lag: Ticks(least_lag),
            most_lag: Ticks(most_lag),
            waits_briefly: brief != 0,
            recent_faults,
        }
    }

    pub(crate) fn uncertainty(&self) -> Ticks {
        self.most_lag.saturating_sub(self.least_lag)
    }

    pub(crate) fn with_exact_cpu_time(self, cpu: u64) -> Self {
        Self { usage: Usage { cpu, ..self.usage }, least_lag: Ticks::ZERO, most_lag: Ticks::ZERO, ..self }
    }
}

/// Where a [`UsageReading`] is kept.
#[repr(C)]
pub struct Baseline {
    pub(crate) words: [Word; UsageReading::WORDS],
}

impl Baseline {
    pub(crate) fn get(&self) -> UsageReading {
        UsageReading::from_words(self.words.each_ref().map(Word::get))
    }

    pub(crate) fn set(&self, reading: UsageReading) {
        fill(&self.words, reading.to_words());
    }
}
