//! What a thread has used of the machine.

use crate::clock::Ticks;
use crate::memory::{Half, TickWord, Word, fill};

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
    /// Its minor faults since the baseline before.
    pub recent_faults: u64,
    /// In a call's own copy, how much of the time until that call began is accounted for by the thread's usual work.
    pub routine: Ticks,
}

impl UsageReading {
    /// Its size in words.
    pub const WORDS: usize = 11;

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
            self.routine.0,
        ]
    }

    /// The inverse of [`UsageReading::to_words`].
    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [at, cpu, waits, preemptions, minor_faults, major_faults, rest @ ..] = words;
        let [least_lag, most_lag, brief, recent_faults, routine] = rest;
        let usage = Usage { cpu, waits, preemptions, minor_faults, major_faults };
        Self {
            at: Ticks(at),
            usage,
            least_lag: Ticks(least_lag),
            most_lag: Ticks(most_lag),
            waits_briefly: brief != 0,
            recent_faults,
            routine: Ticks(routine),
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

    /// Only the moment, the CPU time and its lag.
    #[inline(always)]
    pub(crate) fn cpu_reading(&self) -> UsageReading {
        let [at, cpu, _, _, _, _, least_lag, most_lag, ..] = &self.words;
        UsageReading::from_words([at.get(), cpu.get(), 0, 0, 0, 0, least_lag.get(), most_lag.get(), 0, 0, 0])
    }

    pub(crate) fn set(&self, reading: UsageReading) {
        fill(&self.words, reading.to_words());
    }
}

/// The pace of a thread's loop, as of its latest baseline.
#[repr(C)]
pub struct Rounds {
    /// When that baseline was taken, or zero.
    pub(crate) at: TickWord,
    /// The node whose entries are counted.
    pub(crate) path: Half,
    /// Whether the baseline was taken at one of them.
    pub(crate) was_at_entry: Half,
    /// How many there had been.
    pub(crate) entries: Word,
    /// The usual time from one to the next, or zero if it is not known.
    pub(crate) usual: TickWord,
    /// The thread's minor faults until then.
    pub(crate) minor_faults: Word,
}
