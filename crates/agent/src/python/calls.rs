//! Opens and closes the records of Python calls.
//!
//! A record is a frame's, in the recording's sense, and is known by the address of the interpreter's frame. Each step
//! of a generator or a coroutine has one, as each poll of a future does.

use slowcall_protocol::recording_options;
use slowcall_record::explanation::{Facts, Stack};
use slowcall_record::layout::call_flags::{DEAD, FRAME, RESUMED};
use slowcall_record::layout::{Call, Untimed};
use slowcall_record::notes::NoteWriter;
use slowcall_record::{Closed, Measure, Outcome, Polled, Ticks};

use super::api::Object;
use super::frames::Frame;
use super::holes::Subject;
use super::places;
use super::suspended::{NOTE_WORDS, State, SteppedCall};
use crate::call::enter::begin_time;
use crate::state::writers::WriteContext;

/// How a frame stops running.
#[derive(Clone, Copy)]
pub enum Stop {
    Returned(Object),
    Yielded(Option<Object>),
    Raised,
}

/// A call begins. No exception may be pending.
#[inline(always)]
pub fn start(subject: &Subject) {
    if subject.code.suspends(&subject.session.api) {
        return start_stepped(subject);
    }
    subject.session.record(|context| {
        let call = prepare(context, subject, 0)?;
        if subject.timing.is_noted() {
            let note = |notes: &mut NoteWriter| subject.note_start(notes, subject.text_limit()) as u64;
            context.writer.annotate(call, |notes| call.key_words.set(note(notes)));
        }
        let now = begin_time(context);
        context.writer.begin(call, now);
        Some(())
    });
}

#[inline(always)]
fn prepare(context: &mut WriteContext, subject: &Subject, flags: u32) -> Option<&'static Call> {
    if context.recording.recorder.header().paused.get() != 0 {
        return None;
    }
    let call = context.writer.prepare_interpreted(subject.timing.function(), subject.timing.rules().flags() | flags)?;
    call.interpreter_frame().set(subject.frame.0 as u64);
    Some(call)
}

#[inline(never)]
fn start_stepped(subject: &Subject) {
    let session = subject.session;
    forget_earlier(subject);
    session.record(|context| {
        let call = prepare(context, subject, 0)?;
        let Some(stepped) = session.stepped.add(subject.frame) else {
            context.writer.give_up_suspended(subject.timing.function(), Untimed::TooManyOpen);
            return None;
        };
        let mut notes = NoteWriter::new(&stepped.notes);
        stepped.key_words.set(subject.note_start(&mut notes, subject.text_limit_within(NOTE_WORDS)) as u32);
        stepped.notes_used.set(notes.used() as u32);
        stepped.function.set(subject.timing.function());
        stepped.era.set(session.era());
        stepped.entry.set((Some(subject.code), subject.frame.offset(&session.api, subject.code)));
        let started = begin_step(context, call, stepped);
        stepped.polled.set(Polled { started, ..Polled::default() });
        Some(())
    });
}

/// Gives up a call whose frame had the same address. Some versions close a suspended generator without a word.
fn forget_earlier(subject: &Subject) {
    let session = subject.session;
    if let Some(call) = session.stepped.remove(subject.frame).filter(|call| call.era.get() == session.era()) {
        session.record(|context| {
            context.writer.give_up_suspended(call.function.get(), Untimed::NeverEnded);
            Some(())
        });
    }
}

fn begin_step(context: &mut WriteContext, call: &Call, stepped: &SteppedCall) -> Ticks {
    stepped.state.set(State::Running);
    if let Some(words @ [_, ..]) = stepped.notes.get(..stepped.notes_used.get() as usize) {
        context.writer.annotate(call, |notes| {
            call.key_words.set(if notes.copy(words) { stepped.key_words.get().into() } else { 0 });
        });
    }
    let now = begin_time(context);
    context.writer.begin(call, now);
    Ticks(now)
}

/// A generator or a coroutine goes on. It calls no API, so an exception may be pending.
#[inline(never)]
pub fn resume(subject: &Subject, is_cancelled: bool) {
    let session = subject.session;
    // There is none if it began before the hooks did.
    let Some(stepped) = session.stepped.find(subject.frame) else { return };
    // A throw can reach a frame that has not started.
    let (code, start) = stepped.entry.get();
    if code != Some(subject.code) || subject.frame.offset(&session.api, subject.code) <= start {
        return forget_earlier(subject);
    }
    let resumed = session.record(|context| {
        if stepped.function.get() != subject.timing.function() || stepped.era.get() != session.era() {
            return None;
        }
        if let State::Delegating(_) = stepped.state.get() {
            stepped.state.set(State::Running);
            return Some(());
        }
        let Some(call) = prepare(context, subject, RESUMED) else {
            if context.recording.recorder.header().paused.get() == 0 {
                context.writer.give_up_suspended(subject.timing.function(), Untimed::TooDeep);
            }
            return None;
        };
        stepped.add_wait(begin_step(context, call, stepped), is_cancelled);
        Some(())
    });
    if resumed.is_none() {
        session.stepped.remove(subject.frame);
    }
}

/// A frame stops running, whether or not it has a record. No exception may be pending.
#[inline(always)]
pub fn stop(subject: &Subject, stop: Stop) {
    if subject.code.suspends(&subject.session.api) {
        return stop_step(subject, subject.frame, stop);
    }
    subject.session.record(|context| {
        let now = context.recording.now();
        require_innermost(context, subject)?;
        finish(context, subject, stop, now, None);
        Some(())
    });
}

/// A step ends, because `runner` stops: its own frame, or one that it is [delegating](State::Delegating) to.
#[inline(never)]
pub fn stop_step(subject: &Subject, runner: Frame, stop: Stop) {
    let session = subject.session;
    let is_suspended = session.record(|context| {
        let now = context.recording.now();
        require_innermost(context, subject)?;
        let start = context.writer.top().start.get();
        let Some(stepped) = session.stepped.find(subject.frame) else {
            context.writer.abandon(context.writer.depth(), Untimed::Interrupted);
            return None;
        };
        let Stop::Yielded(value) = stop else {
            stepped.compare_step(start, Ticks(now));
            finish(context, subject, stop, now, Some(stepped));
            return None;
        };
        context.writer.close(now, Outcome::Returned, Measure::Paused)?;
        stepped.add_step(start, Ticks(now));
        stepped.chain.set(places::chain(session, subject.frame, runner, value));
        Some(())
    });
    if is_suspended.is_none() {
        session.stepped.remove(subject.frame);
    }
}

#[inline(always)]
fn is_record_of(call: &Call, subject: &Subject) -> bool {
    call.interpreter_frame().get() == subject.frame.0 as u64 && call.flags.get() & (FRAME | DEAD) == FRAME
}

/// Whether the frame's record is the innermost. If it has one further down, that is given up.
#[inline(always)]
fn require_innermost(context: &mut WriteContext, subject: &Subject) -> Option<()> {
    let top = context.writer.top();
    if is_record_of(top, subject) && context.writer.function_of(top) == subject.timing.function() {
        return Some(());
    }
    give_up_buried(context, subject);
    None
}

/// The thread has switched stacks, as greenlets do.
#[cold]
fn give_up_buried(context: &mut WriteContext, subject: &Subject) {
    let writer = &mut *context.writer;
    let is_own = |call| is_record_of(call, subject) && writer.function_of(call) == subject.timing.function();
    let Some(depth) = (1..writer.depth()).rev().find(|&depth| is_own(writer.call(depth))) else { return };
    if writer.call(depth).flags.get() & RESUMED != 0 {
        writer.give_up_suspended(subject.timing.function(), Untimed::StackSwitch);
    }
    writer.abandon(depth, Untimed::StackSwitch);
}

#[inline(always)]
fn finish(context: &mut WriteContext, subject: &Subject, stop: Stop, now: u64, stepped: Option<&SteppedCall>) {
    let result = if let Stop::Returned(value) = stop { Some(value) } else { None };
    let outcome = if result.is_some() { Outcome::Returned } else { Outcome::Unwound };
    let measure = stepped.map_or(Measure::Wall, |stepped| Measure::Finished(stepped.polled.get()));
    if let Some(closed) = &context.writer.close(now, outcome, measure)
        && (closed.is_notable() || subject.has_key())
    {
        group_and_keep(context, subject, closed, result, stepped.filter(|stepped| stepped.polled.get().polls > 0));
    }
}

/// `suspended` is the call, if it had more than one step.
#[inline(never)]
fn group_and_keep(
    context: &mut WriteContext,
    subject: &Subject,
    closed: &Closed<'static>,
    result: Option<Object>,
    suspended: Option<&SteppedCall>,
) {
    let recording = context.recording;
    let writer = &mut *context.writer;
    let mut costliest_of_group = None;
    if subject.has_key() {
        let key = writer.key(closed, writer.note_return(closed, |notes| subject.note_key_at_end(notes, result)));
        costliest_of_group = writer.group(closed, key);
    }
    if !closed.is_notable() && costliest_of_group.is_none() {
        return;
    }
    let permit = if suspended.is_none() { writer.permit(closed, recording) } else { None };
    let notes = writer.note_return(closed, |notes| {
        if !recording.has(recording_options::NO_ARGUMENTS) {
            subject.note_end(notes, result);
        }
    });
    let keep = |writer: &mut slowcall_record::Writer<'static>, facts: Option<&Facts>| {
        if let Some(entry) = costliest_of_group {
            writer.write_worst(entry, closed, notes, facts);
        }
        writer.keep_notable(closed, notes, facts);
    };
    let session = subject.session;
    // SAFETY: nothing that this calls asks for it.
    let scratch = unsafe { session.scratch() };
    // The watcher has stacks of its own.
    let needs_stack = (closed.is_worst || costliest_of_group.is_some()) && (permit.is_some() || suspended.is_some());
    let stack = needs_stack.then(|| Stack::Text(places::callers(&session.api, subject.frame, &mut scratch.callers)));
    match suspended {
        Some(call) => {
            let awaits = places::awaits(session, call, &mut scratch.texts, &mut scratch.awaits);
            keep(writer, Some(&Facts::of_steps(awaits, stack, call.longest_step.get())));
        }
        None => writer.explain(permit, stack, recording, keep),
    }
}
