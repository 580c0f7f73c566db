//! Gathers the facts that explain a worst call, and writes them as [`Section`]s.

use super::allocator::Need;
use super::baselines::System;
use super::close::Closed;
use super::writer::Writer;
use crate::clock::{Microseconds, Ticks};
use crate::layout::notes::words_of;
use crate::layout::{Call, LENGTH_CLASSES, LONG_CALLS_PER_CLASS, Room, Section, UsageReading};
use crate::memory::{Word, fill};

/// Calls that are longer than this can appear in a timeline.
const LONG_CALL: Microseconds = Microseconds(2);
const MOST_CHILDREN: usize = 32;
const MOST_LONG_CALLS: usize = 48;
/// The most of a stack that is kept, in words.
pub const MOST_STACK_WORDS: usize = 2048;

/// What the recorder can't find out by itself.
#[derive(Clone, Copy, Default)]
pub struct Facts<'s> {
    /// Whether the thread's history has the readings before and after the call.
    pub(super) has_readings: bool,
    /// Who made the call.
    pub stack: Option<Stack<'s>>,
    /// Whether the record was open throughout the call, so that it knows the call's children.
    pub is_whole: bool,
    /// For a span, the words of its gaps.
    pub(super) gaps: &'s [Word],
    /// The words of a [`Section::Awaits`].
    pub(super) awaits: &'s [u64],
    /// For a call in several polls, the start and the end of the longest, if that is known.
    pub(super) longest_poll: Option<[Ticks; 2]>,
}

impl<'s> Facts<'s> {
    /// The facts of a call during which its thread did other work too, so that only the stack is true of it.
    pub(super) fn of_stack_alone(stack: Option<Stack<'s>>) -> Self {
        Self { stack, ..Self::default() }
    }

    /// The facts of an async call that was suspended, of which only the library knows anything.
    pub(super) fn of_awaits(awaits: &'s [u64]) -> Self {
        Self { awaits, ..Self::default() }
    }

    /// The facts of a call that an interpreter ran in several steps.
    pub fn of_steps(awaits: &'s [u64], stack: Option<Stack<'s>>, longest_step: [Ticks; 2]) -> Self {
        Self { awaits, stack, longest_poll: Some(longest_step), ..Self::default() }
    }
}

/// Permission to explain a call that has just closed.
#[derive(Clone, Copy)]
pub struct Permit {
    has_readings: bool,
}

/// A call's callers.
#[derive(Clone, Copy)]
pub enum Stack<'s> {
    /// For the reader to unwind.
    Native(NativeStack<'s>),
    /// A line for each caller, innermost first: its function, file and line number, with tabs between.
    Text(&'s [u8]),
}

/// The stack as a call's caller had it.
#[derive(Clone, Copy)]
pub struct NativeStack<'s> {
    /// Tells the reader which modules were loaded where.
    pub image: u64,
    /// Where the call returns to.
    pub return_address: u64,
    /// The frame pointer there, or zero if it is unknown.
    pub frame_pointer: u64,
    /// The stack from the caller's stack pointer up.
    pub words: &'s [Word],
    /// The return address that an open call's token stands for, as its slot on the stack holds another.
    pub real_return_address: fn(u64) -> u64,
    /// Where a function saves its return address in a place of its own choice: what any word stands for.
    pub real_word: Option<fn(u64) -> u64>,
}

/// Appends sections to a room. A section is cut short where the room ends.
struct SectionWriter<'a> {
    room: &'a [Word],
    used: usize,
}

impl<'a> SectionWriter<'a> {
    /// `write` gets the free words, and says how many it used.
    fn add(&mut self, section: Section, write: impl FnOnce(&'a [Word]) -> usize) {
        if let Some((head, free)) = self.room.get(self.used..).and_then(<[Word]>::split_first) {
            let words = write(free);
            head.set(section.head(words));
            self.used += 1 + words;
        }
    }
}

impl Writer<'_> {
    /// Starts to explain a call that has just closed, if there is time for that. It comes before the call is described,
    /// so that the usage of describing is not taken for the call's.
    #[inline(always)]
    pub fn permit(&self, closed: &Closed, system: &impl System) -> Option<Permit> {
        let began = closed.call.start.get().saturating_add(closed.elapsed);
        if !self.may_explain(closed, began) {
            return None;
        }
        let has_readings = self.read_around(closed, system).is_some();
        self.charge(system.ticks().saturating_sub(began));
        Some(Permit { has_readings })
    }

    /// Runs `keep` with the facts about that call, or without a permit with none.
    #[inline(always)]
    pub fn explain(
        &mut self,
        permit: Option<Permit>,
        stack: Option<Stack>,
        system: &impl System,
        keep: impl FnOnce(&mut Self, Option<&Facts>),
    ) {
        let facts =
            permit.map(|Permit { has_readings }| Facts { has_readings, stack, is_whole: true, ..Facts::default() });
        let began = facts.is_some().then(|| system.ticks());
        keep(self, facts.as_ref());
        if let Some(began) = began {
            self.charge(system.ticks().saturating_sub(began));
        }
    }

    #[inline(always)]
    pub(super) fn long_call(&self) -> Ticks {
        self.recorder.ticks(LONG_CALL)
    }

    /// Remembers a call for its callers' timelines. Each class of length has a ring of its own, so that no number
    /// of short calls can push out a long one.
    #[cold]
    pub(super) fn remember_long_call(&self, call: &Call, elapsed: Ticks) {
        let history = self.history();
        let octaves = (elapsed.0 | 1).ilog2().saturating_sub((self.long_call().0 | 1).ilog2());
        let class = (octaves as usize / 2).min(LENGTH_CLASSES - 1);
        let seen = &history.long_calls_seen[class];
        let place = &history.long_calls[class][seen.get() as usize % LONG_CALLS_PER_CLASS];
        fill(place, [call.node.get().into(), call.start.get().0, elapsed.0]);
        seen.add(1);
    }

    #[inline(never)]
    pub(super) fn write_explanation(&self, room: &Room, closed: &Closed, facts: &Facts, need: Need) {
        let has_children = facts.is_whole && closed.call.children.get() > Ticks::ZERO;
        let stack_words = match facts.stack {
            Some(Stack::Native(stack)) => 4 + stack.words.len(),
            Some(Stack::Text(text)) => 1 + text.len().div_ceil(size_of::<Word>()),
            None => 0,
        };
        let fixed_words = 4 + 2 * UsageReading::WORDS + facts.gaps.len();
        let child_words = if has_children { 3 * (MOST_CHILDREN + MOST_LONG_CALLS) } else { 0 };
        let words = (fixed_words + child_words + stack_words + facts.awaits.len()).min(MOST_STACK_WORDS);
        let mut sections = SectionWriter { room: self.recorder.make_room(room, words, need), used: 0 };
        if sections.room.len() < fixed_words + child_words {
            return;
        }
        if has_children {
            sections.add(Section::Children, |free| self.write_children(free, closed.call));
            sections.add(Section::Timeline, |free| self.write_timeline(free, closed.call));
        }
        if !facts.gaps.is_empty() {
            sections.add(Section::Gaps, |free| fill(free, facts.gaps.iter().map(Word::get)));
        }
        if !facts.awaits.is_empty() {
            sections.add(Section::Awaits, |free| fill(free, facts.awaits.iter().copied()));
        }
        if facts.has_readings {
            let readings = &self.history().around;
            let words = readings.iter().flat_map(|reading| &reading.words).map(Word::get);
            sections.add(Section::Usage, |free| fill(free, words));
        }
        match facts.stack {
            Some(Stack::Native(stack)) => sections.add(Section::NativeStack, |free| self.write_stack(free, &stack)),
            Some(Stack::Text(text)) => {
                let words = [text.len() as u64].into_iter().chain(words_of(text));
                sections.add(Section::TextStack, |free| fill(free, words));
            }
            None => {}
        }
        room.used.set(sections.used as u32);
    }

    fn write_children(&self, free: &[Word], call: &Call) -> usize {
        let rows = free.as_chunks::<3>().0;
        let rows = rows.get(..MOST_CHILDREN).unwrap_or(rows);
        let mut used = 0;
        for offset in self.recorder.children(self.node(call.node.get())) {
            let Some((calls, total)) = self.node(offset).figures_under(call) else { continue };
            let row = match rows.get(used) {
                Some(unused) => {
                    used += 1;
                    Some(unused)
                }
                None => rows.iter().min_by_key(|row| row[2].get()).filter(|cheapest| cheapest[2].get() < total.0),
            };
            if let Some(row) = row {
                fill(row, [offset.into(), calls, total.0]);
            }
        }
        3 * used
    }

    fn write_timeline(&self, free: &[Word], call: &Call) -> usize {
        let history = self.history();
        let classes = history.long_calls.iter().zip(&history.long_calls_seen).rev();
        let long_calls = classes.flat_map(|(long_calls, seen)| long_calls.iter().take(seen.get() as usize));
        let is_inside = |[node, start, _]: &&[Word; 3]| {
            Ticks(start.get()) >= call.start.get() && node.get() != call.node.get().into()
        };
        fill(free, long_calls.filter(is_inside).take(MOST_LONG_CALLS).flatten().map(Word::get))
    }

    pub(super) fn write_stack(&self, free: &[Word], stack: &NativeStack) -> usize {
        let Some((head, copy)) = free.split_at_checked(4) else { return 0 };
        let stack_pointer = stack.words.as_ptr() as u64;
        fill(head, [stack.image, stack.return_address, stack_pointer, stack.frame_pointer]);
        if let Some(real_word) = stack.real_word {
            return head.len() + fill(copy, stack.words.iter().map(Word::get).map(real_word));
        }
        let copied = fill(copy, stack.words.iter().map(Word::get));
        for call in self.open_calls() {
            let index = call.return_slot.get().wrapping_sub(stack_pointer) as usize / size_of::<Word>();
            if let Some(slot) = copy.get(index) {
                slot.set((stack.real_return_address)(call.as_hooked().gate_token.get()));
            }
        }
        head.len() + copied
    }
}
