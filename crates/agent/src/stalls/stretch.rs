//! Begins and ends a thread's stretches in the recording.

use slowcall_intercept::stubs::Return;
use slowcall_protocol::WaitCall;
use slowcall_record::explanation::Stack;
use slowcall_record::layout::Loop;
use slowcall_record::{SHORTEST_STALL, Ticks};

use super::requests;
use super::tracker::Tracker;
use crate::call::callers;
use crate::capture::memory::Memory;
use crate::idle::routine::Class;
use crate::state::stalls::StallState;
use crate::state::writers::{self, WriteContext};

/// A server that wakes for less than this, and neither reads nor writes, has found nothing to do.
const EMPTY_MICROSECONDS: u64 = 20;
/// A wait that takes longer than this has blocked.
const BLOCKED_MICROSECONDS: u64 = 200;
/// A thread's name is read anew for its first few loops, since its creator may give it one after it has started.
const LOOK_UPS_WITH_NAME: u8 = 4;

fn ticks(context: &WriteContext, microseconds: u64) -> Ticks {
    Ticks(microseconds * u64::from(context.recording.recorder.settings().ticks_per_microsecond))
}

/// Whether a wait from `since` to `now` has blocked.
#[inline(always)]
pub fn has_blocked(context: &WriteContext, since: Ticks, now: Ticks) -> bool {
    now.saturating_sub(since) > ticks(context, BLOCKED_MICROSECONDS)
}

/// Whether the present stretch has gone on for long enough to be of interest.
pub fn may_be_stall(context: &WriteContext, now: Ticks) -> bool {
    now.saturating_sub(context.writer.stretch().start.get()) > ticks(context, SHORTEST_STALL.as_micros() as u64)
}

/// Whether it has only just begun.
pub fn is_young(context: &WriteContext) -> bool {
    is_instant(context, context.writer.stretch().start.get(), Ticks(context.recording.now()))
}

/// Whether the time from `since` to `now` is too short for any work.
pub fn is_instant(context: &WriteContext, since: Ticks, now: Ticks) -> bool {
    now.saturating_sub(since) < ticks(context, EMPTY_MICROSECONDS)
}

#[inline(always)]
fn loop_of(state: &StallState, context: &WriteContext) -> Option<&'static Loop> {
    context.recording.recorder.loops()?.entries.get(usize::from(state.loop_index)).filter(|_| state.has_loop)
}

/// Begins a stretch, as the wait that `frame` returns from has ended. Gives its start.
#[inline(always)]
pub fn begin(
    state: &mut StallState,
    context: &mut WriteContext,
    frame: &Return,
    now: Ticks,
    is_timeout: bool,
) -> Ticks {
    let mut now = now;
    state.routine.begin();
    state.answered_at = Ticks::ZERO;
    requests::forget(state, context);
    if !state.has_loop {
        find_loop(state, context, frame);
        now = Ticks(context.recording.now());
    }
    let recorder = &context.recording.recorder;
    let is_wanted =
        recorder.header().paused.get() == 0 && recorder.loops().is_some_and(|loops| loops.is_off.get() == 0);
    let Some(entry) = loop_of(state, context).filter(|entry| is_wanted && entry.function.get() != 0) else {
        return now;
    };
    if is_timeout && entry.serves.get() == 0 {
        entry.timeouts.add_shared(1);
    }
    context.writer.begin_stretch(entry.function.get(), now.0, context.recording)
}

#[cold]
#[inline(never)]
fn find_loop(state: &mut StallState, context: &mut WriteContext, frame: &Return) {
    if state.look_ups < LOOK_UPS_WITH_NAME {
        state.look_ups += 1;
        writers::note_name(context.writer);
    }
    let stack = || match callers::stack_of_return(&Memory::new(context, frame.return_slot()), frame)? {
        Stack::Native(stack) => Some(stack),
        Stack::Text(_) => None,
    };
    let label = WaitCall::from_word(state.awaited.call.into()).map_or("", WaitCall::label);
    let found = context.writer.find_loop(state.awaited.wait.place, label, stack);
    state.has_loop = found.is_some();
    state.loop_index = found.unwrap_or(0);
}

/// Counts the present stretch, which may have ended before `now`.
#[inline(never)]
pub fn end(state: &mut StallState, context: &mut WriteContext, end: Ticks, now: Ticks) {
    let Some(entry) = loop_of(state, context) else { return };
    let work = &state.routine.work;
    if work.has_served && entry.serves.get() == 0 {
        entry.serves.set(1);
    }
    if work.has_handed_back && entry.hands_back.get() == 0 {
        entry.hands_back.set(1);
    }
    let length = end.saturating_sub(context.writer.stretch().start.get());
    // Those would pass for the loop's usual stretch.
    let is_empty = entry.serves.get() != 0 && !work.has_io && length < ticks(context, EMPTY_MICROSECONDS);
    if is_empty || length == Ticks::ZERO || context.recording.recorder.header().paused.get() != 0 {
        return context.writer.drop_stretch();
    }
    requests::choose(state, context, end, length);
    context.writer.end_stretch(end, !has_blocked(context, end, now), context.recording);
}

/// The thread is done with its connection. What followed its last answer is no request's work.
pub fn end_at_last_answer(tracker: &mut Tracker) {
    let routine = &tracker.state.routine;
    if routine.is_open && routine.home.class == Class::Connection && tracker.state.answered_at != Ticks::ZERO {
        tracker.record(|state, context| end(state, context, state.answered_at, Ticks(context.recording.now())));
    }
    tracker.abandon();
}
