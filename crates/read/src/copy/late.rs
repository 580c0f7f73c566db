//! What the watcher reads: late calls, open calls, wake-ups, and how long a usual call takes.

use std::collections::BTreeMap;

use slowcall_record::layout::call_flags::{IDLED, SAMPLED, STACK_BOUNDARY};
use slowcall_record::layout::{FunctionRecord, Node, WAKES, Waking, Watch, block_flags, function_flags, late_flags};
use slowcall_record::{Offset, Owner, Recorder, Ticks, Writer, histogram};

use super::allowance::Allowance;
use super::worst::WorstCopy;

/// A call that has ended, and that was late or is among the worst.
#[derive(Clone, Debug)]
pub struct LateCall {
    /// Its function's record.
    pub function: Offset,
    /// Whether it counts among its function's late calls, if its cost is over their threshold.
    pub is_counted: bool,
    /// Whether its thread did nothing else from its start to its end.
    pub is_in_one_piece: bool,
    /// If it had several polls, the longest, where that is known.
    pub longest_poll: Option<[Ticks; 2]>,
    pub(crate) copy: WorstCopy,
}

impl LateCall {
    /// The thread that made it.
    pub fn owner(&self) -> Owner {
        self.copy.owner
    }

    /// When it began.
    pub fn start(&self) -> Ticks {
        self.copy.start
    }

    /// When it ended.
    pub fn end(&self) -> Ticks {
        self.copy.end()
    }

    /// The start and the end of the longest time for which its thread is known to have done nothing else.
    pub fn unbroken_part(&self) -> Option<[Ticks; 2]> {
        if self.is_in_one_piece { Some([self.start(), self.end()]) } else { self.longest_poll }
    }

    /// Its cost, which is in ticks if it is counted.
    pub fn cost(&self) -> u64 {
        self.copy.cost
    }
}

/// Takes the calls that have been logged, and frees their entries. Only one thread may do so at a time.
pub fn take_late_calls(recorder: &Recorder, watch: &Watch) -> Vec<LateCall> {
    let allowance = Allowance::new(recorder);
    let mut calls = Vec::new();
    for ((entries, filled), taken) in recorder.late_entries().chunks(64).zip(&watch.filled).zip(&watch.taken) {
        let bits = filled.get();
        if bits == 0 {
            continue;
        }
        for (_, entry) in entries.iter().enumerate().filter(|(index, _)| bits >> index & 1 != 0) {
            let flags = entry.flags.get();
            calls.extend(WorstCopy::read(recorder, &entry.call, &allowance).map(|copy| {
                LateCall {
                    function: recorder.region.at::<Node>(copy.node).function(),
                    is_counted: flags & late_flags::COUNTED != 0,
                    is_in_one_piece: flags & late_flags::IN_ONE_PIECE != 0,
                    longest_poll: (flags & late_flags::HAS_LONGEST_POLL != 0)
                        .then(|| entry.longest_poll.each_ref().map(|moment| moment.get())),
                    copy,
                }
            }));
        }
        filled.add_shared(bits.wrapping_neg());
        taken.add_shared(bits.wrapping_neg());
    }
    calls
}

/// A thread that has a thread slot.
pub struct RecordedThread<'a>(Writer<'a>);

/// A chosen function's call that has not ended.
#[derive(Clone, Copy, Debug)]
pub struct OpenCall {
    /// Its function's record.
    pub function: Offset,
    /// When it began.
    pub start: Ticks,
    /// Its time so far in idle functions.
    pub idle: Ticks,
    /// If its costs are not wall time, the mean wall time of the earlier calls on its path.
    pub mean_wall: Option<Ticks>,
}

impl<'a> RecordedThread<'a> {
    /// Those whose processes have not begun to exit.
    pub fn all(recorder: &Recorder<'a>) -> impl Iterator<Item = Self> {
        let writers = (0..recorder.thread_slots().len()).filter_map(|thread_slot| recorder.writer_at(thread_slot));
        writers.filter(|writer| writer.block().ended_at().is_none()).map(Self)
    }

    /// Its ids, as it knows them.
    pub fn owner(&self) -> Owner {
        self.0.owner()
    }

    /// Whether those are of another PID namespace.
    pub fn has_foreign_ids(&self) -> bool {
        self.0.block().flags.get() & block_flags::FOREIGN_IDS != 0
    }

    /// A number that changes while it makes calls.
    pub fn pulse(&self) -> u64 {
        self.0.block().upkeep_due.get().0.wrapping_add(self.0.depth() as u64)
    }

    /// The record of the loop that its last stretch was in, unless it is in a stretch now.
    pub fn idle_after(&self) -> Option<Offset> {
        let stretch = self.0.stretch();
        Some(stretch.function.get()).filter(|&function| function != 0 && stretch.start.get() == Ticks::ZERO)
    }

    /// Its timed calls on the current stack, innermost first, and then its stretch. It has none while it is in an idle function.
    pub fn open_calls(&self) -> Vec<OpenCall> {
        let writer = &self.0;
        let recorder = writer.recorder();
        let mut calls = Vec::new();
        for call in (1..=writer.depth()).rev().map(|depth| writer.call(depth)) {
            let flags = call.flags.get();
            if flags & STACK_BOUNDARY != 0 {
                break;
            }
            // A record that is being used again may mix two calls. The worst that follows is a needless sample.
            let start = call.start.get();
            let node = writer.node(call.node.get());
            let function: &FunctionRecord = recorder.region.at(node.function());
            if function.flags.get() & function_flags::IDLE != 0 {
                return Vec::new();
            }
            if start != Ticks::ZERO && recorder.is_watched(call, function) {
                let idle = if flags & IDLED == 0 { Ticks::ZERO } else { writer.cold(call).idle.get() };
                let mean = || node.total.get() / node.calls.get().saturating_sub(1).max(1);
                calls.push(OpenCall {
                    function: node.function(),
                    start,
                    idle,
                    mean_wall: (flags & SAMPLED != 0).then(mean),
                });
            }
        }
        let stretch = writer.stretch();
        let start = stretch.start.get();
        if start != Ticks::ZERO {
            calls.push(OpenCall { function: stretch.function.get(), start, idle: Ticks::ZERO, mean_wall: None });
        }
        calls
    }
}

/// How many calls of a function have been timed so far, and their median cost.
pub fn median_cost(recorder: &Recorder, function: Offset) -> (u64, Option<u64>) {
    let mut counts = BTreeMap::<usize, u64>::new();
    for stats in recorder.stats_in_all_blocks(function) {
        for (bucket, count) in stats.histogram().filter(|&(_, count)| count > 0) {
            let sum = counts.entry(bucket).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    let calls = counts.values().copied().fold(0, u64::saturating_add);
    (calls, histogram::median(counts.iter().map(|(&bucket, &count)| (bucket, count))))
}

/// A thread was about to wake those that wait on a futex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WakeUp {
    /// The futex's address.
    pub futex: u64,
    /// The thread, by the ids that it knows.
    pub waker: Owner,
    /// When.
    pub at: Ticks,
    /// What it called.
    pub how: Waking,
}

/// The wake-ups after the first `seen`, which it moves on. One that is being written or has been overwritten is lost.
pub fn take_wake_ups(watch: &Watch, seen: &mut u64) -> Vec<WakeUp> {
    let begun = watch.wakes_begun.get();
    let first = std::mem::replace(seen, begun).max(begun.saturating_sub(WAKES as u64));
    let read = |index: u64| {
        let wake = &watch.wakes[index as usize % WAKES];
        let is_whole = || wake.number.get() == index + 1;
        let was_whole = is_whole();
        let how = Waking::from_word(wake.how.get())?;
        let copy =
            WakeUp { futex: wake.futex.get(), waker: Owner::from_word(wake.waker.get()), at: wake.at.get(), how };
        (was_whole && is_whole()).then_some(copy)
    };
    (first..begun).filter_map(read).collect()
}
