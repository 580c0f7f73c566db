//! Begins and ends spans. One is counted in the block of the thread that begins it, and timed in that of the thread
//! that ends it.

use super::allocator::Need;
use super::baselines::System;
use super::close::{Closed, Outcome};
use super::explanation::Facts;
use super::span_steps::Arrival;
use super::span_table::{Beginning, Ending, SpanId, SpanPlace};
use super::writer::Writer;
use crate::layout::call_flags::{NO_ARGUMENTS, RESUMED};
use crate::layout::notes::NoteWriter;
use crate::layout::span_state::{REUSED, STEPPING};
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
}

/// A span that has just ended and been timed. Its place is still held.
pub struct EndedSpan<'a> {
    /// Its figures.
    pub closed: Closed<'a>,
    place: SpanPlace<'a>,
    state: u64,
    arrival: Arrival,
}

impl EndedSpan<'_> {
    /// Frees its place.
    #[inline(always)]
    pub fn release(self) {
        self.place.release(self.state);
    }

    /// Whether there is more to do than to release it.
    #[inline(always)]
    pub fn is_to_be_kept(&self) -> bool {
        self.closed.is_notable() || self.place.span.grouped_by.get() != 0
    }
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
        };
        let span = place.span;
        span.function.set(passing.function);
        span.owner_flags.set(self.block().flags.get());
        span.owner.set(self.owner.to_word());
        span.key.set(key);
        span.namesakes.set(0);
        span.described_by.set(passing.mark.into());
        span.description.used.set(0);
        span.grouped_by.set(0);
        span.gaps_used.set(0);
        describe(self, span);
        let step = self.arrive(passing.mark, home, system).step;
        span.start.set(step.at);
        fill(&span.latest, step.to_words());
        place.publish();
    }

    /// Adds a step to a span, if that is open. `describe` then gets its record.
    #[inline(always)]
    pub fn step_span(&mut self, passing: Passing, system: &impl System, describe: impl FnOnce(&mut Self, &OpenSpan)) {
        let Some(place) = self.recorder.spans().and_then(|table| table.step(passing.id)) else { return };
        if let Some(home) = self.stats_of(passing.function) {
            place.span.add_step(&self.arrive(passing.mark, home, system));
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

    /// Ends a span, and gives it back if it was timed.
    #[inline(always)]
    pub fn end_span(&mut self, passing: Passing, system: &impl System) -> Option<EndedSpan<'a>> {
        let (place, state) = match self.recorder.spans()?.end(passing.id) {
            Ending::Held(place, state) => (place, state),
            Ending::Counted => return None,
            Ending::Stray(reason) => {
                self.count(passing.function, reason);
                return None;
            }
        };
        let timed = self.time_span(passing, place.span, state, system);
        if timed.is_none() {
            place.release(state);
        }
        timed.map(|(closed, arrival)| EndedSpan { closed, place, state, arrival })
    }

    #[inline(always)]
    fn time_span(
        &mut self,
        passing: Passing,
        span: &OpenSpan,
        state: u64,
        system: &impl System,
    ) -> Option<(Closed<'a>, Arrival)> {
        let call = self.prepare_detached(passing.function, RESUMED | NO_ARGUMENTS, span.start.get())?;
        if state & REUSED != 0 {
            self.count_untimed(call.node.get(), Untimed::KeyReused);
            return None;
        }
        let arrival = self.arrive(passing.mark, call.node.get(), system);
        Some((self.close_detached(call, arrival.step.at, Outcome::Returned)?, arrival))
    }

    /// Puts an ended span in its group, among the worst and in the watcher's log, as far as it belongs there.
    /// `describe` gets its record if it is to be shown. `cpu_time_of` asks the kernel about another thread.
    #[inline(always)]
    pub fn keep_span(
        &mut self,
        ended: &EndedSpan<'a>,
        cpu_time_of: impl Fn(u32) -> Option<u64>,
        describe: impl FnOnce(&mut Self, &OpenSpan),
    ) {
        let span = ended.place.span;
        let closed = &ended.closed;
        // The upper half of a call's flags tells the reader what its notes are.
        let read_as = |mark: u32| closed.call.flags.set(NO_ARGUMENTS | mark << 16);
        // Another thread is still writing the record.
        if ended.state & STEPPING != 0 {
            return self.keep_notable(closed, &[], None);
        }
        let mut costliest_of_group = None;
        if span.grouped_by.get() != 0 {
            read_as(span.grouped_by.get());
            costliest_of_group = self.group(closed, self.recorder.words(&span.group));
        }
        if !closed.is_notable() && costliest_of_group.is_none() {
            return;
        }
        describe(self, span);
        span.add_step(&ended.arrival);
        self.ask_other_threads(span, cpu_time_of);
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
