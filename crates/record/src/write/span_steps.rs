//! The steps of a span, and what the threads' baselines prove about the gaps between them.

use super::baselines::System;
use super::writer::Writer;
use crate::clock::{Microseconds, Ticks};
use crate::layout::{Gap, MOST_GAPS, OpenSpan, Step};
use crate::memory::{Offset, Word, fill};

/// A shorter gap is not worth a question to the kernel.
const WORTH_ASKING: Microseconds = Microseconds(250);

/// A step that this thread is taking.
#[derive(Clone, Copy)]
pub struct Arrival {
    step: Step,
    /// When the thread's last baseline before the step was taken, or zero for the thread's beginning.
    earlier_at: Ticks,
    /// Its CPU time then.
    earlier_cpu: u64,
}

impl Writer<'_> {
    /// Does any upkeep that is due at `now`, and gives the time after it. `home` is the span's node.
    #[inline(always)]
    pub(super) fn keep_up(&mut self, now: Ticks, home: Offset, system: &impl System) -> Ticks {
        if !self.is_upkeep_due(now.0) {
            return now;
        }
        if let Some(call) = self.spare_call() {
            call.node.set(home);
        }
        Ticks(self.upkeep(now.0, system))
    }

    /// Notes that the thread reached `mark` at this moment, and does any upkeep that is due.
    #[inline(always)]
    pub(super) fn arrive(&mut self, mark: u16, at: Ticks, home: Offset, system: &impl System) -> Arrival {
        let earlier = self.history().baselines[0].cpu_reading();
        self.keep_up(at, home, system);
        Arrival { step: self.step_at(mark, at), earlier_at: earlier.at, earlier_cpu: earlier.usage.cpu }
    }

    /// The thread's passing of `mark`, by its latest baseline.
    #[inline(always)]
    pub(super) fn step_at(&self, mark: u16, at: Ticks) -> Step {
        let history = self.history();
        let latest = history.baselines[0].cpu_reading();
        let most_lag = latest.most_lag.saturating_add(at.saturating_sub(latest.at));
        Step {
            mark,
            tid: self.owner.tid,
            at,
            serial: history.spans.serial.get(),
            cpu: latest.usage.cpu,
            least_lag: latest.least_lag,
            most_lag: if latest.at == Ticks::ZERO { Ticks::MAX } else { most_lag },
        }
    }

    /// Adds to each long gap that began on another thread all the CPU time that this has used since.
    pub(super) fn ask_other_threads(&self, span: &OpenSpan, system: &impl System) {
        for words in span.used_gaps() {
            let mut gap = read_gap(words);
            if gap.other_tid != 0
                && gap.length > self.recorder.ticks(WORTH_ASKING)
                && let Some(used) = system.cpu_time_of(gap.other_tid).and_then(|cpu| cpu.checked_sub(gap.other_cpu))
            {
                gap.cpu = gap.cpu.saturating_add(used);
                gap.other_tid = 0;
                fill(words, gap.to_words());
            }
        }
    }
}

impl OpenSpan {
    pub(super) fn used_gaps(&self) -> &[[Word; Gap::WORDS]] {
        self.gaps.get(..self.gaps_used.get() as usize).unwrap_or_default()
    }

    /// Adds the gap that ends with a step, in place of the shortest if there is no other room.
    #[inline(never)]
    pub(super) fn add_step(&self, arrival: &Arrival) {
        let latest = Step::from_words(self.latest.each_ref().map(Word::get));
        // Two threads can reach their steps in one order and the record in the other.
        let Some(gap) = gap_between(&latest, arrival) else { return };
        fill(&self.latest, arrival.step.to_words());
        let used = self.gaps_used.get() as usize;
        let length = |words: &&[Word; Gap::WORDS]| read_gap(words).length;
        let shortest = || self.gaps.iter().min_by_key(length).filter(|words| length(words) < gap.length);
        if let Some(words) = self.gaps.get(used).or_else(shortest) {
            fill(words, gap.to_words());
            self.gaps_used.set(used.saturating_add(1).min(MOST_GAPS) as u32);
        }
    }
}

fn read_gap(words: &[Word; Gap::WORDS]) -> Gap {
    Gap::from_words(words.each_ref().map(Word::get))
}

fn gap_between(from: &Step, arrival: &Arrival) -> Option<Gap> {
    let to = &arrival.step;
    let length = to.at.checked_sub(from.at)?;
    let unknown = Gap {
        from: from.mark,
        to: to.mark,
        start: from.at,
        length,
        more: Ticks::MAX,
        less: Ticks::MAX,
        ..Gap::default()
    };
    if from.most_lag == Ticks::MAX || to.most_lag == Ticks::MAX {
        return Some(unknown);
    }
    if from.tid != to.tid {
        // Nothing is known of this thread from the gap's start to its own last baseline.
        let more = to.most_lag.saturating_add(arrival.earlier_at.saturating_sub(from.at));
        let cpu = to.cpu.saturating_sub(arrival.earlier_cpu);
        return Some(Gap { cpu, more, other_tid: from.tid, other_cpu: from.cpu, ..unknown });
    }
    // A thread that passed another mark meanwhile may have been running for that one's span.
    let is_undivided = to.serial.wrapping_sub(from.serial) <= 1;
    Some(Gap {
        cpu: to.cpu.saturating_sub(from.cpu),
        more: to.most_lag.saturating_sub(from.least_lag),
        less: if is_undivided { from.most_lag.saturating_sub(to.least_lag) } else { Ticks::MAX },
        ..unknown
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM: Step =
        Step { mark: 1, tid: 7, at: Ticks(100), serial: 1, cpu: 40, least_lag: Ticks::ZERO, most_lag: Ticks::ZERO };

    fn gap_to(step: Step, earlier_at: u64) -> Gap {
        let step = Step { at: Ticks(1000), cpu: 90, ..step };
        gap_between(&FROM, &Arrival { step, earlier_at: Ticks(earlier_at), earlier_cpu: 80 }).unwrap()
    }

    #[test]
    fn cpu_time_is_not_the_spans_if_its_thread_passed_another_mark() {
        assert_eq!(gap_to(Step { serial: 2, ..FROM }, 0).less, Ticks::ZERO);
        assert_eq!(gap_to(Step { serial: 3, ..FROM }, 0).less, Ticks::MAX);
    }

    #[test]
    fn another_thread_may_have_run_until_its_last_baseline() {
        let gap = gap_to(Step { tid: 8, ..FROM }, 700);
        assert_eq!((gap.cpu, gap.more, gap.other_tid), (10, Ticks(600), 7));
    }

    #[test]
    fn nothing_is_proven_without_a_reading() {
        assert_eq!(gap_to(Step { most_lag: Ticks::MAX, ..FROM }, 0).more, Ticks::MAX);
    }
}
