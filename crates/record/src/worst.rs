//! Keeping a function's worst calls, so that a reader sees each whole or not at all.

use core::sync::atomic::{Ordering, fence};

use crate::layout::call_flags::NOTED;
use crate::layout::{Call, Function, Stats, Worst, function_flags};
use crate::notes::{DescriptionHead, NoteWriter};
use crate::recorder::Need;
use crate::{Offset, Outcome, Region, Word, Writer};

/// How many of the described calls above a worst call are kept with it: the innermost ones and the outermost.
const CONTEXT_CALLS: usize = 8;
const MAX_WORDS: usize = Region::SLACK / size_of::<Word>();

/// A call that has just closed and is among the worst.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    head: DescriptionHead,
    node: Offset,
    notes_start: u32,
    start: u64,
    cost: u64,
    outcome: Outcome,
}

impl Candidate {
    #[cold]
    pub(crate) fn new(writer: &Writer, call: &Call, cost: u64, outcome: Outcome) -> Self {
        let (node, notes_start, start) = (call.node.get(), call.notes_start.get(), call.start.get());
        Self { head: writer.describe(call), node, notes_start, start, cost, outcome }
    }

    /// The call's function, flags and arguments.
    pub fn head(&self) -> &DescriptionHead {
        &self.head
    }
}

impl<'a> Writer<'a> {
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

    /// Whether an open call is context for those below it.
    pub fn is_described(&self, call: &Call) -> bool {
        let function: &Function = self.recorder.region.at(self.function_of(call));
        call.flags.get() & NOTED != 0 || function.flags.get() & function_flags::DESCRIBED != 0
    }

    /// Puts a call on its function's worst list. `take` gets its entry notes and may add notes of its return.
    ///
    /// If the call had entry notes, no other may have been opened since it closed.
    #[cold]
    pub fn keep(&mut self, candidate: &Candidate, take: impl FnOnce(&'a [Word], &mut NoteWriter<'a>)) {
        let start = if candidate.head.entry_words == 0 { self.notes_in_use() } else { candidate.notes_start };
        let entry_end = start.saturating_add(candidate.head.entry_words);
        let mut notes = NoteWriter::new(self.note_words(entry_end, u32::MAX));
        take(self.note_words(start, entry_end), &mut notes);
        let return_words = notes.written().len() as u32;
        let own_notes = self.note_words(start, entry_end.saturating_add(return_words));
        self.insert(candidate, return_words, own_notes);
    }

    fn insert(&mut self, candidate: &Candidate, return_words: u32, own_notes: &[Word]) {
        let stats_offset = self.node(candidate.node).stats.get();
        let entries = self.recorder.worst(stats_offset);
        // Of equal costs the latest goes, so that a tie keeps the earlier call.
        let Some(entry) = entries.iter().min_by_key(|entry| (entry.cost.get(), !entry.start.get())) else { return };
        if candidate.cost <= entry.cost.get() {
            return;
        }
        let sequence = entry.sequence.get() | 1;
        entry.sequence.set(sequence);
        fence(Ordering::Release);
        entry.cost.set(candidate.cost);
        entry.start.set(candidate.start);
        entry.owner.set(self.owner.to_word());
        entry.node.set(candidate.node);
        entry.unwound.set((candidate.outcome == Outcome::Unwound).into());

        let context_words: usize = self.context().map(|call| DescriptionHead::WORDS + self.notes_of(call).len()).sum();
        let room = self.room_for(entry, DescriptionHead::WORDS + own_notes.len() + context_words);
        let mut used = append(room, DescriptionHead { return_words, ..candidate.head }, own_notes);
        if used > 0 {
            for call in self.context() {
                used += append(room.get(used..).unwrap_or_default(), self.describe(call), self.notes_of(call));
            }
        }
        entry.words.set(used as u32);
        entry.sequence.set(sequence.wrapping_add(1));

        let threshold = entries.iter().map(|entry| entry.cost.get()).min().unwrap_or(0);
        self.recorder.region.at::<Stats>(stats_offset).threshold.set(threshold);
    }

    fn context(&self) -> impl Iterator<Item = &'a Call> {
        let described = || self.open_calls().filter(|call| self.is_described(call));
        described().take(CONTEXT_CALLS - 1).chain(described().skip(CONTEXT_CALLS - 1).last())
    }

    /// An entry's room for descriptions grows by doubling, so that all it ever takes is twice what it needs.
    fn room_for(&self, entry: &Worst, words: usize) -> &'a [Word] {
        let wanted = words.min(MAX_WORDS).next_power_of_two();
        if (entry.capacity.get() as usize) < wanted
            && let Some(offset) = self.recorder.allocate(wanted * size_of::<Word>(), Need::Figures)
        {
            entry.descriptions.set(offset);
            entry.capacity.set(wanted as u32);
        }
        self.recorder.region.array(entry.descriptions.get(), entry.capacity.get() as usize)
    }
}

/// Writes one description if all of it fits, and gives the number of words written.
fn append(room: &[Word], head: DescriptionHead, notes: &[Word]) -> usize {
    let Some(room) = room.get(..DescriptionHead::WORDS + notes.len()) else { return 0 };
    let words = head.to_words().into_iter().chain(notes.iter().map(Word::get));
    room.iter().zip(words).for_each(|(field, word)| field.set(word));
    room.len()
}
