//! Readings of what a thread has used of the machine, taken so that the scheduler treats the thread as it would have.
//!
//! Linux brings a thread's CPU time up to date at each timer tick and each switch, and only then notices that its time
//! slice is over. Asking for the exact CPU time does the same. On a contended CPU, a thread that asks often is
//! therefore always preempted while it asks, between its calls, and never during them.
//!
//! So a reading takes the CPU time as the kernel last left it, and notes how far that may lag. It asks for the exact
//! time only where the lag is too uncertain, and stops asking while that has drawn more than a few preemptions.

use crate::layout::call_flags::STACK_BOUNDARY;
use crate::layout::{Baseline, History};
use crate::{Closed, Word, Writer};

/// The longest time between two timer ticks, in microseconds.
const LONGEST_TICK: u64 = 10_000;
/// A baseline asks for the exact CPU time if the lag is uncertain by more microseconds than this.
const MOST_UNCERTAINTY: u64 = 250;
/// The end of a call asks for it if the lag is uncertain by more than this fraction of the call.
const CALL_PRECISION: u64 = 16;
/// A question that takes more microseconds than this has been preempted.
const SLOWEST_ANSWER: u64 = 100;
/// Preemptions that questions draw may take this fraction of a thread's time, and of a path's.
const DRAWN_SHARE: u64 = 32;
/// Waits that follow each other within this many microseconds can fit between a baseline and a call.
const BRIEF_WAIT: u64 = 500;
/// For how many microseconds a brief wait or a preemption makes another one likely.
const MEMORY: u64 = 50_000;

/// What the recorder needs to be told about the calling thread.
pub trait System {
    /// The present, in ticks.
    fn now(&self) -> u64;

    /// The thread's usage, by a means that leaves the scheduler alone. Its CPU time may lag.
    fn usage(&self) -> Option<Usage>;

    /// The thread's exact CPU time, in nanoseconds. Asking may get the thread preempted.
    fn cpu_time(&self) -> Option<u64>;
}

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
    fn has_switched_since(&self, earlier: &Self) -> bool {
        self.waits != earlier.waits || self.preemptions != earlier.preemptions
    }
}

/// A thread's usage at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The moment, in ticks, or zero if there is no reading.
    pub at: u64,
    /// What the kernel said.
    pub usage: Usage,
    /// The fewest ticks on a CPU that [`Usage::cpu`] lacks.
    pub least_lag: u64,
    /// The most.
    pub most_lag: u64,
    /// Whether the thread has lately waited so briefly that it may do so again before the next baseline.
    pub waits_briefly: bool,
    /// Its minor faults since the reading before.
    pub recent_faults: u64,
}

impl Reading {
    /// Its size in words.
    pub const WORDS: usize = 10;

    /// The form that records hold.
    pub fn to_words(self) -> [u64; Self::WORDS] {
        [
            self.at,
            self.usage.cpu,
            self.usage.waits,
            self.usage.preemptions,
            self.usage.minor_faults,
            self.usage.major_faults,
            self.least_lag,
            self.most_lag,
            self.waits_briefly.into(),
            self.recent_faults,
        ]
    }

    /// The inverse of [`Reading::to_words`].
    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [at, cpu, waits, preemptions, minor_faults, major_faults, least_lag, most_lag, brief, recent_faults] =
            words;
        let usage = Usage { cpu, waits, preemptions, minor_faults, major_faults };
        Self { at, usage, least_lag, most_lag, waits_briefly: brief != 0, recent_faults }
    }

    fn uncertainty(&self) -> u64 {
        self.most_lag.saturating_sub(self.least_lag)
    }

    fn with_exact_cpu_time(self, cpu: u64) -> Self {
        Self { usage: Usage { cpu, ..self.usage }, least_lag: 0, most_lag: 0, ..self }
    }
}

impl Baseline {
    fn get(&self) -> Reading {
        Reading::from_words(self.words.each_ref().map(Word::get))
    }

    fn set(&self, reading: Reading) {
        for (field, word) in self.words.iter().zip(reading.to_words()) {
            field.set(word);
        }
    }
}

impl History {
    /// Forgets what was known of the block's previous thread.
    pub(crate) fn forget_thread(&self) {
        self.baselines[0].set(Reading::default());
        self.waits_briefly_until.set(0);
        self.contended_until.set(0);
    }
}

impl Writer<'_> {
    /// Takes a baseline at `now`, for the call that is prepared and those that follow.
    pub(crate) fn take_baseline(&self, system: &impl System, now: u64) {
        let Some(usage) = system.usage() else { return };
        let history = self.recorder.history(self.block_offset);
        let node = self.node(self.call(self.depth() + 1).node.get());
        let mut reading = self.follow_latest(now, usage);
        if reading.uncertainty() > self.recorder.ticks(MOST_UNCERTAINTY)
            && now >= history.no_questions_until.get()
            && is_within_share(&node.drawn_before, &node.total)
            && let Some(cpu) = system.cpu_time()
        {
            reading = reading.with_exact_cpu_time(cpu);
            if let Some(drawn) = self.preemption_since(now, system) {
                node.drawn_before.add(drawn);
                history.no_questions_until.set(now.saturating_add(drawn.saturating_mul(DRAWN_SHARE)));
                // The call is about to begin with a fresh slice, and the preemption is not its own.
                reading.at = system.now();
                reading.usage = Usage { cpu, ..system.usage().unwrap_or(usage) };
            }
        }
        self.replace_latest(reading);
    }

    /// Fills [`History::around`] for a call that has just closed, if its baseline is within a tenth of the call.
    #[inline(never)]
    pub(crate) fn read_around(&self, closed: &Closed, system: &impl System) -> Option<()> {
        let history = self.recorder.history(self.block_offset);
        let start = closed.call.start.get();
        let mut before = history.baselines[0].get();
        if before.at > start {
            before = history.baselines.get(closed.depth)?.get();
        }
        if before.at == 0 || start.checked_sub(before.at)? > closed.elapsed / 10 {
            return None;
        }
        let usage = system.usage()?;
        let now = system.now();
        let mut after = self.follow_latest(now, usage);
        // A call without a switch ran throughout, unless a hypervisor took the CPU away. That is worth a question only
        // while no other thread wants the CPU.
        let is_worth_asking = if usage.has_switched_since(&before.usage) {
            after.uncertainty() > closed.elapsed / CALL_PRECISION
        } else {
            closed.elapsed > self.recorder.ticks(SLOWEST_ANSWER) && now >= history.contended_until.get()
        };
        let node = self.node(closed.call.node.get());
        if is_worth_asking
            && is_within_share(&node.drawn_after, &node.total)
            && let Some(cpu) = system.cpu_time()
        {
            after = after.with_exact_cpu_time(cpu);
            node.drawn_after.add(self.preemption_since(now, system).unwrap_or(0));
        }
        self.replace_latest(after);
        history.around[0].set(before);
        history.around[1].set(after);
        Some(())
    }

    /// The ticks since `asked`, if they are so many that the thread must have been preempted.
    fn preemption_since(&self, asked: u64, system: &impl System) -> Option<u64> {
        Some(system.now().saturating_sub(asked)).filter(|&ticks| ticks > self.recorder.ticks(SLOWEST_ANSWER))
    }

    /// Makes a reading of `usage`, with what follows from the latest reading.
    fn follow_latest(&self, now: u64, usage: Usage) -> Reading {
        let history = self.recorder.history(self.block_offset);
        let latest = history.baselines[0].get();
        let longest_lag = self.recorder.ticks(LONGEST_TICK);
        let mut reading = Reading { at: now, usage, most_lag: longest_lag, ..Reading::default() };
        if latest.at == 0 {
            return reading;
        }
        let passed = now.saturating_sub(latest.at);
        if usage.cpu > latest.usage.cpu || usage.has_switched_since(&latest.usage) {
            reading.most_lag = passed.min(longest_lag);
        } else {
            // The kernel has not updated the time since, so the thread has run all along.
            reading.usage.cpu = latest.usage.cpu;
            reading.least_lag = latest.least_lag.saturating_add(passed);
            reading.most_lag = latest.most_lag.saturating_add(passed);
        }
        let remembered_until = now.saturating_add(self.recorder.ticks(MEMORY));
        if usage.preemptions != latest.usage.preemptions {
            history.contended_until.set(remembered_until);
        }
        let waits = usage.waits.saturating_sub(latest.usage.waits);
        if waits.saturating_mul(self.recorder.ticks(BRIEF_WAIT)) > passed {
            history.waits_briefly_until.set(remembered_until);
        }
        reading.waits_briefly = now < history.waits_briefly_until.get();
        reading.recent_faults = usage.minor_faults.saturating_sub(latest.usage.minor_faults);
        reading
    }

    /// Calls that began since the latest baseline take a copy of it first, which spares every entry that work.
    fn replace_latest(&self, reading: Reading) {
        let baselines = &self.recorder.history(self.block_offset).baselines;
        let latest = baselines[0].get();
        for depth in (1..=self.depth()).rev().filter(|&depth| self.call(depth).flags.get() & STACK_BOUNDARY == 0) {
            if self.call(depth).start.get() < latest.at {
                break;
            }
            if let Some(own) = baselines.get(depth) {
                own.set(latest);
            }
        }
        baselines[0].set(reading);
    }
}

fn is_within_share(drawn: &Word, total: &Word) -> bool {
    drawn.get() <= total.get() / DRAWN_SHARE
}
