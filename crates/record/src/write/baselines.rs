//! Readings of what a thread has used of the machine, taken so that the scheduler treats the thread as it would have.
//!
//! Linux brings a thread's CPU time up to date at each timer interrupt and each switch, and only then notices that its
//! time slice is over. Asking for the exact CPU time does the same. On a contended CPU, a thread that asks often is
//! therefore always preempted while it asks, between its calls, and never during them.
//!
//! So a reading takes the CPU time as the kernel last left it, and notes how far that may lag. It asks for the exact
//! time only where the lag is too uncertain, and stops asking while that has drawn more than a few preemptions.

use super::close::Closed;
use super::upkeep::ALWAYS_EXPLAINED;
use super::writer::Writer;
use crate::clock::{Microseconds, Ticks};
use crate::layout::call_flags::STACK_BOUNDARY;
use crate::layout::{Call, History, Node, Usage, UsageReading};
use crate::memory::{Half, TickWord};

/// The longest time between two timer interrupts.
const LONGEST_TIMER_PERIOD: Microseconds = Microseconds(10_000);
/// A baseline asks for the exact CPU time if the lag is uncertain by more than this.
const MOST_UNCERTAINTY: Microseconds = Microseconds(250);
/// It asks for less than that too, down to this, while questions are rare and have drawn next to no preemption. Then
/// even a short call's CPU time is known.
const LEAST_UNCERTAINTY: Microseconds = Microseconds(20);
/// The end of a call asks for it if the lag is uncertain by more than this fraction of the call.
const CALL_PRECISION: u64 = 16;
/// A question that takes longer than this has been preempted.
const SLOWEST_ANSWER: Microseconds = Microseconds(100);
/// Preemptions that questions draw may take this fraction of a thread's time, and of a path's.
const DRAWN_SHARE: u64 = 32;
/// The fraction of a path's time that counts as next to none.
const SLIGHT_SHARE: u64 = 256;
/// Waits that follow each other within this time can fit between a baseline and a call.
const BRIEF_WAIT: Microseconds = Microseconds(500);
/// For how long a brief wait or a preemption makes another one likely.
const LIKELY_AGAIN_FOR: Microseconds = Microseconds(50_000);

/// What the recorder needs to be told about the calling thread.
pub trait System {
    /// The raw reading of the recording's clock.
    fn now(&self) -> u64;

    /// That reading as [`Ticks`].
    #[inline(always)]
    fn ticks(&self) -> Ticks {
        Ticks(self.now())
    }

    /// The thread's usage, by a means that leaves the scheduler alone. Its CPU time may lag.
    fn usage(&self) -> Option<Usage>;

    /// The thread's exact CPU time, in nanoseconds. Asking may get the thread preempted.
    fn cpu_time(&self) -> Option<u64>;

    /// The same for another thread of the process, if that can be had.
    fn cpu_time_of(&self, _tid: u32) -> Option<u64> {
        None
    }

    /// Wakes another process that waits on `futex`, and says whether that was allowed.
    fn wake(&self, _futex: &Half) -> bool {
        false
    }
}

impl History {
    /// Forgets what was known of the block's previous thread.
    pub(super) fn forget_thread(&self) {
        self.baselines[0].set(UsageReading::default());
        self.rounds.at.set(Ticks::ZERO);
        self.stretch.upkeep_due.set(Ticks::ZERO);
        self.spans.awaited.set(0);
        self.waits_briefly_until.set(Ticks::ZERO);
        self.contended_until.set(Ticks::ZERO);
    }
}

impl Writer<'_> {
    /// Takes a baseline at `now`, for the call that is prepared and those that follow.
    pub(super) fn take_baseline(&self, system: &impl System, now: Ticks) {
        let Some(usage) = system.usage() else { return };
        let history = self.history();
        let entered = self.call(self.depth() + 1).node.get();
        let node = self.node(entered);
        let mut reading = self.follow_latest(now, usage);
        if reading.uncertainty() > self.recorder.ticks(bearable_uncertainty(&reading, node))
            && now >= history.no_questions_until.get()
            && is_within_share(&node.drawn_before, &node.total)
            && let Some(cpu) = system.cpu_time()
        {
            reading = reading.with_exact_cpu_time(cpu);
            if let Some(drawn) = self.preemption_since(now, system) {
                node.drawn_before.add(drawn);
                history.no_questions_until.set(now.saturating_add(drawn.saturating_mul(DRAWN_SHARE)));
                // The call is about to begin with a fresh slice, and the preemption is not its own.
                reading.at = system.ticks();
                reading.usage = Usage { cpu, ..system.usage().unwrap_or(usage) };
            }
        }
        self.replace_latest(reading);
        self.count_rounds(&reading, entered);
    }

    /// Fills [`History::around`] for a call that has just closed. A short call gets no readings unless its baseline is
    /// within a tenth of it, since they could prove nothing.
    #[inline(never)]
    pub(super) fn read_around(&self, closed: &Closed, system: &impl System) -> Option<()> {
        let history = self.history();
        let start = closed.call.start.get();
        let mut before = history.baselines[0].get();
        let is_latest = before.at <= start;
        if !is_latest {
            before = history.baselines.get(closed.depth)?.get();
        }
        let is_near = start.checked_sub(before.at)? <= closed.elapsed / 10;
        if before.at == Ticks::ZERO || !(is_near || closed.elapsed >= self.recorder.ticks(ALWAYS_EXPLAINED)) {
            return None;
        }
        let usage = system.usage()?;
        let now = system.ticks();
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
            node.drawn_after.add(self.preemption_since(now, system).unwrap_or_default());
        }
        history.around[0].set(if is_latest { self.copy_for(closed.call, before) } else { before });
        self.replace_latest(after);
        history.around[1].set(after);
        Some(())
    }

    /// The ticks since `asked`, if they are so many that the thread must have been preempted.
    fn preemption_since(&self, asked: Ticks, system: &impl System) -> Option<Ticks> {
        Some(system.ticks().saturating_sub(asked)).filter(|&ticks| ticks > self.recorder.ticks(SLOWEST_ANSWER))
    }

    /// Makes a reading of `usage`, with what follows from the latest reading.
    fn follow_latest(&self, now: Ticks, usage: Usage) -> UsageReading {
        let history = self.history();
        let latest = history.baselines[0].get();
        let longest_lag = self.recorder.ticks(LONGEST_TIMER_PERIOD);
        let mut reading = UsageReading { at: now, usage, most_lag: longest_lag, ..UsageReading::default() };
        if latest.at == Ticks::ZERO {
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
        let remembered_until = now.saturating_add(self.recorder.ticks(LIKELY_AGAIN_FOR));
        if usage.preemptions != latest.usage.preemptions {
            history.contended_until.set(remembered_until);
        }
        let waits = usage.waits.saturating_sub(latest.usage.waits);
        if self.recorder.ticks(BRIEF_WAIT).saturating_mul(waits) > passed {
            history.waits_briefly_until.set(remembered_until);
        }
        reading.waits_briefly = now < history.waits_briefly_until.get();
        reading.recent_faults = usage.minor_faults.saturating_sub(history.rounds.minor_faults.get());
        reading
    }

    /// Calls that began since the latest baseline take a copy of it first, which spares every entry that work.
    fn replace_latest(&self, reading: UsageReading) {
        let baselines = &self.history().baselines;
        let latest = baselines[0].get();
        for depth in (1..=self.depth()).rev().filter(|&depth| self.call(depth).flags.get() & STACK_BOUNDARY == 0) {
            if self.call(depth).start.get() < latest.at {
                break;
            }
            if let Some(own) = baselines.get(depth) {
                own.set(self.copy_for(self.call(depth), latest));
            }
        }
        baselines[0].set(reading);
    }

    /// The latest reading, as the baseline of a call that began after it.
    fn copy_for(&self, call: &Call, latest: UsageReading) -> UsageReading {
        UsageReading { routine: self.routine_before(call, &latest), ..latest }
    }
}

/// The lag becomes uncertain at each timer interrupt and each switch, so only a thread that waits briefly would ask
/// often.
fn bearable_uncertainty(reading: &UsageReading, node: &Node) -> Microseconds {
    let is_harmless = !reading.waits_briefly && node.drawn_before.get() <= node.total.get() / SLIGHT_SHARE;
    if is_harmless { LEAST_UNCERTAINTY } else { MOST_UNCERTAINTY }
}

fn is_within_share(drawn: &TickWord, total: &TickWord) -> bool {
    drawn.get() <= total.get() / DRAWN_SHARE
}
