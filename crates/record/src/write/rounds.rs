//! How much of the time between a baseline and a call went to the thread's usual work.
//!
//! A busy thread goes round a loop, and a *round* lasts from one entry of a path to the next. A burst of page faults
//! takes time. So if the rounds since the baseline kept their usual pace, there was no room for one before the call.
//! Calls are counted anyway, which makes this free for all but the baselines.

use super::writer::Writer;
use crate::clock::Ticks;
use crate::layout::{Call, OVERFLOW, ROOT, UsageReading};
use crate::memory::Offset;

/// The usual round grows by at most this fraction at each baseline, so that one slow stretch does not count as usual.
const SLOWING: u64 = 4;

impl Writer<'_> {
    /// Notes a baseline that is taken at an entry of the path `entered`.
    pub(super) fn count_rounds(&self, baseline: &UsageReading, entered: Offset) {
        let rounds = &self.history().rounds;
        let mut path = rounds.path.get();
        let entries = self.node(path).calls.get().saturating_sub(rounds.entries.get());
        // An outer path is of more use, since those inside a call say nothing of the time before it.
        if rounds.at.get() == Ticks::ZERO || entries == 0 || (path != entered && self.may_be_within(path, entered)) {
            path = entered;
            rounds.usual.set(Ticks::ZERO);
        } else {
            let most_rounds = entries.saturating_add((path != entered).into());
            let latest = Ticks(baseline.at.saturating_sub(rounds.at.get()).0.checked_div(most_rounds).unwrap_or(0));
            let usual = rounds.usual.get();
            let longest = if usual == Ticks::ZERO { latest } else { usual.saturating_add(usual / SLOWING) };
            rounds.usual.set(latest.min(longest));
        }
        rounds.path.set(path);
        rounds.was_at_entry.set((path == entered).into());
        rounds.entries.set(self.node(path).calls.get());
        rounds.at.set(baseline.at);
        rounds.minor_faults.set(baseline.usage.minor_faults);
    }

    /// The usual time of the whole rounds between the `latest` reading and a call that began after it.
    pub(super) fn routine_before(&self, call: &Call, latest: &UsageReading) -> Ticks {
        let rounds = &self.history().rounds;
        let path = rounds.path.get();
        let entries = match call.node.get() {
            _ if rounds.at.get() != latest.at => return Ticks::ZERO,
            own if own == path => call.serial.get(),
            own if self.may_be_within(path, own) => return Ticks::ZERO,
            _ => self.node(path).calls.get(),
        };
        let partial = u64::from(rounds.was_at_entry.get() == 0);
        rounds.usual.get().saturating_mul(entries.saturating_sub(rounds.entries.get()).saturating_sub(partial))
    }

    /// Whether calls on `path` can be made while one on `outer` is open.
    fn may_be_within(&self, mut path: Offset, outer: Offset) -> bool {
        while path != ROOT {
            let parent = self.node(path).parent();
            // A parent is older than its children, unless the memory is corrupt.
            if parent == outer || parent == OVERFLOW || parent >= path {
                return true;
            }
            path = parent;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Settings;
    use crate::write::testing::writer;

    /// A loop that calls each of its functions in turn, and takes 100 ticks for that.
    struct Loop {
        writer: Writer<'static>,
        functions: [Offset; 2],
        now: u64,
        baseline: UsageReading,
    }

    impl Loop {
        /// One whose usual round is known.
        fn new() -> Self {
            let (writer, first) = writer(Settings::default());
            let functions = [first, writer.recorder().add_function(0).unwrap()];
            let mut this = Self { writer, functions, now: 1000, baseline: UsageReading::default() };
            this.run(10);
            this.run(10);
            this
        }

        /// Takes a baseline, and goes round.
        fn run(&mut self, rounds: u64) {
            for call in 0..2 * rounds as usize {
                self.writer.open_at(self.functions[call % 2], self.now);
                if call == 0 {
                    self.baseline.at = Ticks(self.now);
                    self.writer.count_rounds(&self.baseline, self.writer.top().node.get());
                }
                self.writer.return_at(self.now + 10);
                self.now += 50;
            }
        }

        fn routine_before(&mut self, function: usize) -> u64 {
            self.writer.open_at(self.functions[function], self.now);
            self.writer.routine_before(self.writer.top(), &self.baseline).0
        }
    }

    #[test]
    fn rounds_at_the_usual_pace_account_for_the_whole_margin() {
        assert_eq!(Loop::new().routine_before(0), 1000);
    }

    #[test]
    fn a_delay_is_no_part_of_the_routine() {
        let mut work = Loop::new();
        work.now += 700;
        assert_eq!(work.routine_before(0), 1000);
    }

    #[test]
    fn another_function_gets_only_the_whole_rounds() {
        assert_eq!(Loop::new().routine_before(1), 900);
    }

    #[test]
    fn one_slow_stretch_hardly_moves_the_usual_round() {
        let mut work = Loop::new();
        work.now += 50_000;
        work.run(10);
        assert_eq!(work.routine_before(0), 1250);
    }

    #[test]
    fn a_reading_that_is_no_baseline_has_no_routine() {
        let mut work = Loop::new();
        work.baseline.at = Ticks(work.now);
        assert_eq!(work.routine_before(0), 0);
    }

    #[test]
    fn rounds_inside_a_call_say_nothing_of_the_time_before_it() {
        let mut work = Loop::new();
        let outer = work.writer.recorder().add_function(0).unwrap();
        work.writer.open_at(outer, work.now);
        work.run(10);
        work.run(10);
        assert_eq!(work.writer.routine_before(work.writer.top(), &work.baseline), Ticks::ZERO);
    }
}
