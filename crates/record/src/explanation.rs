//! The facts that explain a worst call, as sections of raw words. Each starts with a word of `section | words << 8`.

use crate::layout::{Call, Room, SPAN_CLASSES, SPANS_PER_CLASS};
use crate::notes::words_of;
use crate::recorder::Need;
use crate::upkeep::ALWAYS_EXPLAINED;
use crate::{Closed, Reading, System, Word, Writer};

/// Calls of more than this many microseconds can appear in a timeline.
const LONG_CALL: u64 = 2;
const MOST_CHILDREN: usize = 32;
const MOST_SPANS: usize = 48;
/// The most of a stack that is kept, in words.
pub const MOST_STACK_WORDS: usize = 2048;

/// What a section holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// For each direct child: its node, and its calls and ticks during this call. The costliest, if there are many.
    Children,
    /// For each long call inside this one: its node, start and ticks.
    Timeline,
    /// The [`Reading`] before the call, and the one after it.
    Usage,
    /// The words of a [`NativeStack`]: image, return address, stack pointer, frame pointer, and then the stack.
    NativeStack,
    /// The length of a [`Stack::Text`], and then its bytes.
    TextStack,
}

/// What the recorder can't find out by itself.
#[derive(Clone, Copy, Default)]
pub struct Facts<'s> {
    /// Whether the thread's history has the readings before and after the call.
    pub(crate) has_readings: bool,
    /// Who made the call.
    pub stack: Option<Stack<'s>>,
    /// Whether the record was open throughout the call, so that it knows the call's children.
    pub is_whole: bool,
}

impl<'s> Facts<'s> {
    /// The facts of a call during which its thread did other work too, so that only the stack is true of it.
    pub fn of_span(stack: Option<Stack<'s>>) -> Self {
        Self { has_readings: false, stack, is_whole: false }
    }
}

/// Leave to explain a call that has just closed.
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
}

/// The sections in an explanation's words.
pub fn sections(mut words: &[u64]) -> impl Iterator<Item = (Section, &[u64])> {
    core::iter::from_fn(move || {
        let all = [Section::Children, Section::Timeline, Section::Usage, Section::NativeStack, Section::TextStack];
        let head = *words.split_off_first()?;
        Some((*all.get(head as u8 as usize)?, words.split_off(..(head >> 8) as usize)?))
    })
}

/// Appends sections to a room. A section is cut short where the room ends.
struct Sections<'a> {
    room: &'a [Word],
    used: usize,
}

impl<'a> Sections<'a> {
    /// `fill` gets the free words, and says how many it used.
    fn add(&mut self, section: Section, fill: impl FnOnce(&'a [Word]) -> usize) {
        if let Some((head, free)) = self.room.get(self.used..).and_then(<[Word]>::split_first) {
            let words = fill(free);
            head.set(section as u64 | (words as u64) << 8);
            self.used += 1 + words;
        }
    }
}

fn fill(free: &[Word], words: impl IntoIterator<Item = u64>) -> usize {
    free.iter().zip(words).map(|(field, word)| field.set(word)).count()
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
        self.charge(system.now().saturating_sub(began));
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
        let facts = permit.map(|Permit { has_readings }| Facts { has_readings, stack, is_whole: true });
        let began = facts.is_some().then(|| system.now());
        keep(self, facts.as_ref());
        if let Some(began) = began {
            self.charge(system.now().saturating_sub(began));
        }
    }

    #[inline(always)]
    pub(crate) fn long_call(&self) -> u64 {
        self.recorder.ticks(LONG_CALL)
    }

    /// Each class has a ring of its own, so that no number of short calls can push out a long one.
    #[cold]
    pub(crate) fn remember_span(&self, call: &Call, elapsed: u64) {
        let history = self.recorder.history(self.block_offset);
        let octaves = (elapsed | 1).ilog2().saturating_sub((self.long_call() | 1).ilog2());
        let class = (octaves as usize / 2).min(SPAN_CLASSES - 1);
        let seen = &history.spans_seen[class];
        let span = &history.spans[class][seen.get() as usize % SPANS_PER_CLASS];
        fill(span, [call.node.get().into(), call.start.get(), elapsed]);
        seen.add(1);
    }

    #[inline(never)]
    pub(crate) fn write_explanation(&self, room: &Room, closed: &Closed, facts: &Facts) {
        let has_children = facts.is_whole && closed.call.children.get() > 0;
        let stack_words = match facts.stack {
            Some(Stack::Native(stack)) => 4 + stack.words.len(),
            Some(Stack::Text(text)) => 1 + text.len().div_ceil(size_of::<Word>()),
            None => 0,
        };
        let fixed_words = 4 + 2 * Reading::WORDS;
        let child_words = if has_children { 3 * (MOST_CHILDREN + MOST_SPANS) } else { 0 };
        let words = (fixed_words + child_words + stack_words).min(MOST_STACK_WORDS);
        let need = Need::Explanation { is_long: closed.elapsed >= self.recorder.ticks(ALWAYS_EXPLAINED) };
        let mut sections = Sections { room: self.recorder.make_room(room, words, need), used: 0 };
        if sections.room.len() < fixed_words + child_words {
            return;
        }
        if has_children {
            sections.add(Section::Children, |free| self.write_children(free, closed.call));
            sections.add(Section::Timeline, |free| self.write_timeline(free, closed.call));
        }
        if facts.has_readings {
            let readings = &self.recorder.history(self.block_offset).around;
            let words = readings.iter().flat_map(|reading| &reading.words).map(Word::get);
            sections.add(Section::Usage, |free| fill(free, words));
        }
        match facts.stack {
            Some(Stack::Native(stack)) => sections.add(Section::NativeStack, |free| self.write_stack(free, &stack)),
            Some(Stack::Text(text)) => sections
                .add(Section::TextStack, |free| fill(free, [text.len() as u64].into_iter().chain(words_of(text)))),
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
            let cheapest = || rows.iter().min_by_key(|row| row[2].get()).filter(|row| row[2].get() < total);
            if let Some(row) = rows.get(used).inspect(|_| used += 1).or_else(cheapest) {
                fill(row, [offset.into(), calls, total]);
            }
        }
        3 * used
    }

    fn write_timeline(&self, free: &[Word], call: &Call) -> usize {
        let history = self.recorder.history(self.block_offset);
        let classes = history.spans.iter().zip(&history.spans_seen).rev();
        let spans = classes.flat_map(|(spans, seen)| spans.iter().take(seen.get() as usize));
        let is_inside =
            |[node, start, _]: &&[Word; 3]| start.get() >= call.start.get() && node.get() != call.node.get().into();
        fill(free, spans.filter(is_inside).take(MOST_SPANS).flatten().map(Word::get))
    }

    fn write_stack(&self, free: &[Word], stack: &NativeStack) -> usize {
        let Some((head, copy)) = free.split_at_checked(4) else { return 0 };
        let stack_pointer = stack.words.as_ptr() as u64;
        fill(head, [stack.image, stack.return_address, stack_pointer, stack.frame_pointer]);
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
