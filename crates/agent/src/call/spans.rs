//! What a call does to spans: it passes each of its function's marks, at its entry or at its return.

use slowcall_intercept::stubs::{Entry, Return};
use slowcall_protocol::recipe::{Op, Program};
use slowcall_protocol::{Cursor, Mark, Passage, PlainKey, recording_options};
use slowcall_record::layout::{AwaitedReturn, OpenSpan, Untimed};
use slowcall_record::notes::{self, Kind};
use slowcall_record::{KEY_MULTIPLIER, Passing, SpanId, Ticks, Word, Writer};

use crate::capture::memory::Memory;
use crate::capture::recipe::{self, Moment};
use crate::os::process;
use crate::state::recording::Recording;
use crate::state::thread::Thread;
use crate::state::writers::WriteContext;

/// A call at one of its two moments.
#[derive(Clone, Copy)]
struct Visit<'a> {
    recording: &'a Recording,
    thread: &'static Thread,
    moment: &'a Moment<'a>,
    return_slot: usize,
}

/// Passes those of the marks with this number that belong to the entry. Says whether any belongs to the return.
#[inline(always)]
pub fn pass_entry(context: &mut WriteContext, marks: u16, entry: &Entry) -> bool {
    let recording = context.recording;
    if is_paused(recording) {
        return false;
    }
    context.writer.span_history().serial.add(1);
    let list = recording.recipes.marks(marks);
    match Mark::only_plain(list) {
        Some((_, PlainKey::Result)) => true,
        Some((mark, PlainKey::Argument(index))) if index < entry.registers.arguments.len() => {
            let key = entry.registers.arguments[index];
            act(context.writer, recording, &mark, key as u64 & mark.key_mask, None, |_, _| {});
            false
        }
        _ => pass(context, list, &Moment::Entry(entry), entry.return_slot()),
    }
}

/// Passes the marks that a return has awaited. `reading` is a [`Passing::reading`].
#[inline(always)]
pub fn pass_return(context: &mut WriteContext, awaited: &AwaitedReturn, frame: &Return, reading: Option<Ticks>) {
    let recording = context.recording;
    if is_paused(recording) {
        return;
    }
    let list = recording.recipes.marks(awaited.marks.get() as u16);
    if let Some((mark, PlainKey::Result)) = Mark::only_plain(list) {
        act(context.writer, recording, &mark, frame.registers.result as u64 & mark.key_mask, reading, |_, _| {});
    } else if let Some(call) = context.writer.spare_call() {
        call.arguments.iter().zip(&awaited.arguments).for_each(|(field, value)| field.set(value.get()));
        pass(context, list, &Moment::End { call, entry_notes: &[], frame: Some(frame), cost: 0 }, frame.return_slot());
    }
}

#[inline(always)]
fn is_paused(recording: &Recording) -> bool {
    recording.recorder.header().paused.get() != 0
}

/// Passes those of a list's marks that belong to `moment`. Says whether any belongs to the other.
#[inline(never)]
fn pass(context: &mut WriteContext, list: &[u64], moment: &Moment, return_slot: usize) -> bool {
    let visit = Visit { recording: context.recording, thread: context.thread, moment, return_slot };
    let is_return = matches!(moment, Moment::End { .. });
    let mut has_others = false;
    let mut list = Cursor(list);
    while let Some(mark) = Mark::read(&mut list) {
        if mark.is_at_return == is_return {
            visit.pass(context.writer, &mark);
        } else {
            has_others = true;
        }
    }
    has_others
}

/// Counts the spans that a call begins on a thread that can't write now.
#[cold]
pub fn count_without_writer(recording: &Recording, marks: u16, reason: Untimed) {
    let mut list = Cursor(recording.recipes.marks(marks));
    while let Some(mark) = Mark::read(&mut list) {
        if mark.passage == Passage::Begin && !is_paused(recording) {
            recording.recorder.count_shared(mark.span, reason);
        }
    }
}

impl Visit<'_> {
    #[inline(always)]
    fn pass(&self, writer: &mut Writer<'static>, mark: &Mark) {
        let Some(key) = self.key(writer, mark) else {
            if mark.passage != Passage::Step {
                writer.count(mark.span, Untimed::NoKey);
            }
            return;
        };
        act(writer, self.recording, mark, key, None, |writer, span| {
            if !mark.description.is_empty() || !mark.group.is_empty() {
                self.describe(writer, mark, span);
            }
        });
    }

    /// A number as it is, and a text's hash. Nothing for a key that can't be read whole.
    #[inline(always)]
    fn key(&self, writer: &mut Writer<'static>, mark: &Mark) -> Option<u64> {
        const ARGUMENT: u64 = Op::Argument as u64;
        const RESULT: u64 = Op::Result as u64;
        let bits = match (self.moment, mark.key) {
            (Moment::Entry(entry), &[[ARGUMENT, index], _])
                if mark.key_mask != 0 && index < entry.registers.arguments.len() as u64 =>
            {
                entry.registers.arguments[index as usize] as u64
            }
            (Moment::End { frame: Some(frame), .. }, &[[RESULT, _], _]) if mark.key_mask != 0 => {
                frame.registers.result as u64
            }
            _ => match notes::split(self.note(writer, mark.key), Word::get).next()? {
                (Kind::Scalar, _, [value]) => value.get(),
                (Kind::Text, len, words) => return Some(hash(len, words)),
                _ => return None,
            },
        };
        (bits & mark.key_mask).checked_shr(mark.key_mask.trailing_zeros())
    }

    #[inline(never)]
    fn note(&self, writer: &mut Writer<'static>, program: Program) -> &'static [Word] {
        let context = WriteContext { writer, recording: self.recording, thread: self.thread };
        let mut memory = Memory::new(&context, self.return_slot);
        context.writer.note_aside(|notes| recipe::run(&context, program, self.moment, &mut memory, notes))
    }

    #[inline(never)]
    fn describe(&self, writer: &mut Writer<'static>, mark: &Mark, span: &OpenSpan) {
        if !mark.description.is_empty() {
            let notes = self.note(writer, mark.description);
            writer.describe_span(span, mark.number, notes);
        }
        if !mark.group.is_empty() {
            let notes = self.note(writer, mark.group);
            writer.group_span(span, mark.number, notes);
        }
    }
}

/// Does to the span with this key what a mark says. `describe` gets its record where the mark's notes are of use.
#[inline(always)]
fn act(
    writer: &mut Writer<'static>,
    recording: &Recording,
    mark: &Mark,
    key: u64,
    reading: Option<Ticks>,
    describe: impl FnOnce(&mut Writer<'static>, &OpenSpan),
) {
    let id = SpanId::new(process::token(), mark.span, key);
    let passing = Passing { function: mark.span, mark: mark.number, id, reading };
    match mark.passage {
        Passage::Begin => {
            let shown = if recording.has(recording_options::NO_ARGUMENTS) { 0 } else { key };
            writer.begin_span(passing, shown, recording, describe);
        }
        Passage::Step => writer.step_span(passing, recording, describe),
        Passage::End => writer.end_span(passing, recording, describe),
    }
}

fn hash(len: usize, words: &[Word]) -> u64 {
    words.iter().fold(len as u64, |hash, word| (hash.rotate_left(23) ^ word.get()).wrapping_mul(KEY_MULTIPLIER))
}
