//! Keeping a function's worst calls, so that a reader sees each whole or not at all.

use super::allocator::Need;
use super::close::{Closed, Measure, Outcome, Polled};
use super::detached::DETACHED;
use super::explanation::Facts;
use super::upkeep::ALWAYS_EXPLAINED;
use super::writer::Writer;
use crate::clock::Ticks;
use crate::layout::call_flags::NOTED;
use crate::layout::notes::{DescriptionHead, NoteWriter};
use crate::layout::{Call, FunctionRecord, Stats, Worst, function_flags, histogram};
use crate::memory::{Offset, Word, fill, with_sequence};

/// How many of the described calls above a worst call are kept with it: the innermost ones and the outermost.
const CONTEXT_CALLS: usize = 8;

impl<'a> Writer<'a> {
    /// Whether an open call is context for those below it.
    pub fn is_described(&self, call: &Call) -> bool {
        let function: &FunctionRecord = self.recorder.region.at(self.function_of(call));
        call.flags.get() & NOTED != 0 || function.flags.get() & function_flags::DESCRIBED != 0
    }

    /// The start of an open call's description.
    pub fn describe(&self, call: &Call) -> DescriptionHead {
        DescriptionHead {
            function: self.function_of(call),
            flags: call.flags.get(),
            entry_words: self.notes_of(call).len() as u32,
            return_words: 0,
            arguments: call.arguments.each_ref().map(Word::get),
        }
    }

    /// Lets `take` write notes for a call that has just closed, and gives them. They last until the next such use.
    #[inline]
    pub fn note_return(&self, closed: &Closed, take: impl FnOnce(&mut NoteWriter<'a>)) -> &'a [Word] {
        let is_noted = closed.call.flags.get() & NOTED != 0;
        let start = if is_noted { closed.call.notes_end.get() } else { self.notes_in_use() };
        let mut notes = NoteWriter::new(self.note_words(start, u32::MAX));
        take(&mut notes);
        notes.written()
    }

    /// Puts a notable call wherever it belongs.
    pub fn keep_notable(&mut self, closed: &Closed, return_notes: &[Word], facts: Option<&Facts>) {
        if closed.is_worst {
            self.keep(closed, return_notes, facts);
        }
        if closed.is_for_watcher {
            self.log_late(closed, return_notes, facts);
        }
    }

    /// Puts a call on its function's worst list, with an explanation if there are `facts`.
    #[cold]
    pub fn keep(&mut self, closed: &Closed, return_notes: &[Word], facts: Option<&Facts>) {
        let offset = self.node(closed.call.node.get()).stats.get();
        let first_start = &self.recorder.region.at::<Stats>(offset).first_start;
        first_start.set(first_start.get().min(start_of(closed)));
        // Of equal costs the latest goes, so that a tie keeps the earlier call.
        let cheapest = self.recorder.worst(offset).iter().min_by_key(|entry| (entry.cost.get(), !entry.start.get().0));
        if let Some(entry) = cheapest.filter(|entry| closed.cost > entry.cost.get()) {
            self.write_worst(entry, closed, return_notes, facts);
        }
        self.set_threshold(offset);
    }

    pub(super) fn set_threshold(&self, offset: Offset) {
        let stats: &Stats = self.recorder.region.at(offset);
        let threshold = self.recorder.worst(offset).iter().map(|entry| entry.cost.get()).min().unwrap_or(0);
        stats.threshold.set(threshold);
        stats.ordinary.set(threshold.min(self.long_call().0).min(histogram::SHORT_COSTS as u64 - 1));
    }

    /// Fills in an entry, such as the one that [`Writer::group`] gave.
    pub fn write_worst(&self, entry: &Worst, closed: &Closed, return_notes: &[Word], facts: Option<&Facts>) {
        let need = Need::Explanation { is_long: closed.elapsed >= self.recorder.ticks(ALWAYS_EXPLAINED) };
        self.fill_worst(entry, closed, return_notes, facts, need);
        if closed.depth != DETACHED {
            self.await_context(entry);
        }
    }

    pub(super) fn fill_worst(
        &self,
        entry: &Worst,
        closed: &Closed,
        return_notes: &[Word],
        facts: Option<&Facts>,
        need: Need,
    ) {
        let call = closed.call;
        let mut elapsed = closed.elapsed;
        let mut polled = Polled::default();
        if let Measure::Finished(earlier) = closed.measure {
            elapsed = Ticks(closed.cost);
            polled.busy = earlier.busy.saturating_add(closed.elapsed);
            polled.polls = earlier.polls.saturating_add(1);
        }
        with_sequence(&entry.sequence, || {
            entry.cost.set(closed.cost);
            entry.start.set(start_of(closed));
            entry.elapsed.set(elapsed);
            entry.self_time.set(closed.elapsed.saturating_sub(call.children.get()));
            entry.idle.set(self.idle_of(call));
            entry.polls.set(polled.polls);
            entry.busy.set(polled.busy);
            entry.owner.set(self.owner.to_word());
            entry.node.set(call.node.get());
            entry.unwound.set((closed.outcome == Outcome::Unwound).into());
            entry.set_apart.set(closed.is_set_apart.into());
            self.write_descriptions(entry, closed, return_notes);
            entry.late_context.used.set(0);
            entry.explanation.used.set(0);
            // A record tells only of its last poll, which says nothing of the others.
            if let Some(facts) = facts.filter(|facts| polled.polls <= 1 || !facts.awaits.is_empty()) {
                self.write_explanation(&entry.explanation, closed, facts, need);
            }
        });
    }

    #[inline(never)]
    fn write_descriptions(&self, entry: &Worst, closed: &Closed, return_notes: &[Word]) {
        let call = closed.call;
        let has_callers = closed.depth != DETACHED && self.depth() > 0;
        let size = |call: &Call| DescriptionHead::WORDS + self.notes_of(call).len();
        let mut words = size(call) + return_notes.len();
        if has_callers {
            self.visit_context(|above| words += size(above));
        }
        let room = self.recorder.make_room(&entry.descriptions, words, Need::Figures);
        let head = DescriptionHead { return_words: return_notes.len() as u32, ..self.describe(call) };
        let mut used = append(room, head, self.notes_of(call), return_notes);
        if has_callers && used > 0 {
            self.visit_context(|above| {
                used += append(room.get(used..).unwrap_or_default(), self.describe(above), self.notes_of(above), &[]);
            });
        }
        entry.descriptions.used.set(used as u32);
    }

    /// Shows `visit` the open calls that are kept as context, innermost first.
    #[inline(never)]
    fn visit_context(&self, mut visit: impl FnMut(&'a Call)) {
        let mut described = self.open_calls().filter(|call| self.is_described(call));
        described.by_ref().take(CONTEXT_CALLS - 1).for_each(&mut visit);
        described.last().into_iter().for_each(visit);
    }
}

fn start_of(closed: &Closed) -> Ticks {
    match closed.measure {
        Measure::Finished(earlier) => earlier.started,
        _ => closed.call.start.get(),
    }
}

/// Writes one description if all of it fits, and gives the number of words written.
#[inline(always)]
pub(super) fn append(room: &[Word], head: DescriptionHead, entry_notes: &[Word], return_notes: &[Word]) -> usize {
    let Some(room) = room.get(..DescriptionHead::WORDS + entry_notes.len() + return_notes.len()) else { return 0 };
    let mut used = fill(room, head.to_words());
    for notes in [entry_notes, return_notes] {
        used += fill(room.get(used..).unwrap_or_default(), notes.iter().map(Word::get));
    }
    used
}

#[cfg(test)]
mod tests {
    use crate::layout::Settings;
    use crate::write::testing::writer;

    /// The starts of the calls that a list of two keeps. Calls of these costs begin at 100, 200 and so on.
    fn kept(costs: &[u64]) -> Vec<u64> {
        let (mut writer, function) = writer(Settings { keep: 2, ..Settings::default() });
        for (start, cost) in (100..).step_by(100).zip(costs) {
            writer.open_at(function, start);
            let closed = writer.return_at(start + cost);
            writer.keep(&closed, &[], None);
        }
        let stats = writer.stats_of(function).unwrap();
        let mut starts: Vec<_> = writer.recorder().worst(stats).iter().map(|entry| entry.start.get().0).collect();
        starts.sort_unstable();
        starts
    }

    #[test]
    fn the_costliest_calls_stay() {
        assert_eq!(kept(&[5, 1, 9, 2]), [100, 300]);
    }

    #[test]
    fn of_equal_costs_the_earlier_stays() {
        assert_eq!(kept(&[5, 5, 9]), [100, 300]);
    }
}
