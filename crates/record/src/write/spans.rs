//! Begins and ends spans. One is counted in the block of the thread that begins it, and timed in that of the thread
//! that ends it.

use super::allocator::Need;
use super::baselines::System;
use super::close::{Closed, Outcome};
use super::explanation::Facts;
use super::span_table::{Beginning, Ending, SpanId};
use super::writer::Writer;
use crate::clock::Ticks;
use crate::layout::call_flags::{NO_ARGUMENTS, RESUMED};
use crate::layout::notes::NoteWriter;
use crate::layout::span_state::STEPPING;
use crate::layout::{Call, OpenSpan, Room, SpanHistory, Untimed};
use crate::memory::{Offset, Word, fill};

/// A thread's call that passes a mark.
#[derive(Clone, Copy)]
pub struct Passing {
    /// The span's function record.
    pub function: Offset,
    /// The mark's number.
    pub mark: u16,
    /// Which open span it concerns.
    pub id: SpanId,
    /// A reading of the clock for this call, if the thread has done next to nothing since.
    pub reading: Option<Ticks>,
}

impl<'a> Writer<'a> {
    /// What the thread remembers for the sake of spans.
    #[inline(always)]
    pub fn span_history(&self) -> &'a SpanHistory {
        &self.history().spans
    }

    /// The record that the next call would get, for a mark to use meanwhile.
    #[inline(always)]
    pub fn spare_call(&self) -> Option<&'a Call> {
        self.calls.get(self.depth() + 1)
    }

    /// Lets `take` write notes that belong to no open call, and gives them. They last until the next notes are taken.
    #[inline(always)]
    pub fn note_aside(&self, take: impl FnOnce(&mut NoteWriter<'a>)) -> &'a [Word] {
        let mut notes = NoteWriter::new(self.note_words(self.notes_in_use(), u32::MAX));
        take(&mut notes);
        notes.written()
    }

    /// Counts a span, and opens it if it can be. `describe` then gets its record.
    #[inline(always)]
    pub fn begin_span(
        &mut self,
        passing: Passing,
        key: u64,
        system: &impl System,
        describe: impl FnOnce(&mut Self, &OpenSpan),
    ) {
        let Some(table) = self.recorder.spans() else { return };
        let Some(home) = self.stats_of(passing.function) else {
            return self.recorder.count_shared(passing.function, Untimed::OutOfMemory);
        };
        self.node(home).calls.add(1);
        let place = match table.begin(passing.id) {
            Beginning::Held(place) => place,
            Beginning::Untimed(reason) => return self.count_untimed(home, reason),
            Beginning::Collided => return (0..2).for_each(|_| self.count_untimed(home, Untimed::KeyReused)),
        };
        let span = place.span;
        // The thread's first use of a record may take a page fault, which is no part of the span.
        let reading = passing.reading.filter(|_| span.owner.get() == self.owner.to_word());
        span.function.set(passing.function);
        span.owner_flags.set(self.block().flags.get());
        span.owner.set(self.owner.to_word());
        span.key.set(key);
        span.described_by.set(passing.mark.into());
        span.description.used.set(0);
        span.grouped_by.set(0);
        span.gaps_used.set(0);
        describe(self, span);
        let start = self.keep_up(reading.unwrap_or_else(|| system.ticks()), home, system);
        span.start.set(start);
        fill(&span.latest, self.step_at(passing.mark, start).to_words());
        place.publish();
    }

    /// Adds a step to a span, if that is open. `describe` then gets its record.
    #[inline(always)]
    pub fn step_span(&mut self, passing: Passing, system: &impl System, describe: impl FnOnce(&mut Self, &OpenSpan)) {
        let Some(place) = self.recorder.spans().and_then(|table| table.step(passing.id)) else { return };
        if let Some(home) = self.stats_of(passing.function) {
            place.span.add_step(&self.arrive(passing.mark, system.ticks(), home, system));
            describe(self, place.span);
        }
        place.end_step();
    }

    /// Keeps the notes that `mark` took to describe a span.
    pub fn describe_span(&self, span: &OpenSpan, mark: u16, notes: &[Word]) {
        self.store(&span.description, notes);
        span.described_by.set(mark.into());
    }

    /// Keeps the notes that `mark` took as the key of a span's group.
    pub fn group_span(&self, span: &OpenSpan, mark: u16, notes: &[Word]) {
        span.grouped_by.set(if self.store(&span.group, notes) { mark.into() } else { 0 });
    }

    fn store(&self, room: &Room, notes: &[Word]) -> bool {
        let words = self.recorder.make_room(room, notes.len(), Need::Path);
        let fits = fill(words, notes.iter().map(Word::get)) == notes.len();
        room.used.set(if fits { notes.len() as u32 } else { 0 });
        fits
    }

    /// Ends a span. `describe` gets its record if it is to be shown.
    #[inline(always)]
    pub fn end_span(&mut self, passing: Passing, system: &impl System, describe: impl FnOnce(&mut Self, &OpenSpan)) {
        let Some(table) = self.recorder.spans() else { return };
        let end = system.ticks();
        let (place, state) = match table.end(passing.id) {
            Ending::Held(place, state) => (place, state),
            Ending::Counted => return,
            Ending::Stray(reason) => return self.count(passing.function, reason),
        };
        let span = place.span;
        if let Some(call) = self.prepare_detached(passing.function, RESUMED | NO_ARGUMENTS, span.start.get())
            && let Some(closed) = self.close_detached(call, end, Outcome::Returned)
        {
            if closed.is_notable() || span.grouped_by.get() != 0 {
                let span = Some(span).filter(|_| state & STEPPING == 0);
                self.keep_span(&Closed { ..closed }, span, passing.mark, system, describe);
            }
            self.keep_up(end, call.node.get(), system);
        }
        place.release(state);
    }

    /// Puts a span that has just closed in its group, among the worst and in the watcher's log, as far as it belongs
    /// there. There is no `span` while another thread is still writing that record.
    #[inline(never)]
    fn keep_span(
        &mut self,
        closed: &Closed<'a>,
        span: Option<&OpenSpan>,
        mark: u16,
        system: &impl System,
        describe: impl FnOnce(&mut Self, &OpenSpan),
    ) {
        let Some(span) = span else { return self.keep_notable(closed, &[], None) };
        // The upper half of a call's flags tells the reader what its notes are.
        let read_as = |mark: u32| closed.call.flags.set(NO_ARGUMENTS | mark << 16);
        let mut costliest_of_group = None;
        if span.grouped_by.get() != 0 {
            read_as(span.grouped_by.get());
            costliest_of_group = self.group(closed, self.recorder.words(&span.group));
        }
        if !closed.is_notable() && costliest_of_group.is_none() {
            return;
        }
        let end = closed.call.start.get().saturating_add(closed.elapsed);
        span.add_step(&self.arrive(mark, end, closed.call.node.get(), system));
        describe(self, span);
        self.ask_other_threads(span, system);
        read_as(span.described_by.get());
        closed.call.arguments[0].set(span.key.get());
        let notes = self.recorder.words(&span.description);
        // They are not whole, so the watcher joins no samples to them: its threads may have been at anything.
        let facts = Facts { gaps: span.used_gaps().as_flattened(), ..Facts::default() };
        if let Some(entry) = costliest_of_group {
            self.write_worst(entry, closed, notes, Some(&facts));
        }
        self.keep_notable(closed, notes, Some(&facts));
    }
}
