//! Keeps the request line that describes a stretch.
//!
//! A stretch with one request is described by it. Of several, the one is chosen whose own time, from its reading to
//! its answer, is most of the stretch.

use slowcall_protocol::recording_options;
use slowcall_record::Ticks;
use slowcall_record::notes::{Kind, NoteWriter};

use crate::capture::text;
use crate::idle::request_line::RequestLine;
use crate::state::stalls::{Requests, StallState};
use crate::state::writers::WriteContext;

/// A new stretch has begun. The text of an unanswered request stays, for [`go_on`].
#[inline(always)]
pub fn forget(state: &mut StallState, context: &WriteContext) {
    let Requests { client, latest, is_unanswered, is_put_off, may_go_on, .. } = state.requests;
    state.requests = Requests { client, latest, is_unanswered, is_put_off, may_go_on, ..Requests::default() };
    context.writer.stretch().shown.set(0);
}

/// The thread is about to poll its loop's set, with or without a timeout of zero.
#[inline(always)]
pub fn poll(requests: &mut Requests, is_immediate: bool) {
    let is_at_hand = requests.count > 0 || requests.is_put_off;
    requests.is_put_off = is_immediate && is_at_hand && requests.is_unanswered && !requests.is_queued;
}

/// A client has sent a request line.
#[inline(never)]
pub fn add(state: &mut StallState, context: &WriteContext, client: u32, line: &RequestLine) {
    let now = Ticks(context.recording.now());
    let requests = &mut state.requests;
    end_latest(requests, now);
    requests.is_queued |= requests.count > 0 && requests.is_unanswered;
    // The slowest so far keeps its room.
    requests.latest = u8::from(requests.slowest == 1);
    let is_told = !line.is_pipelined && !context.recording.has(recording_options::NO_ARGUMENTS);
    write(context, requests.latest, if is_told { line.text } else { &[] });
    requests.client = client;
    requests.is_unanswered = true;
    requests.is_put_off = false;
    requests.may_go_on = true;
    start_latest(requests, context, now);
}

/// A client has sent something else, which may be more of a request from an earlier stretch.
pub fn go_on(state: &mut StallState, context: &WriteContext, client: u32) {
    let requests = &mut state.requests;
    if requests.client != client {
        add_untold(state);
        context.writer.stretch().shown.set(0);
    } else if requests.count == 0 && requests.may_go_on {
        start_latest(requests, context, Ticks(context.recording.now()));
    }
}

/// A client has sent a request that can't be told.
#[inline(always)]
pub fn add_untold(state: &mut StallState) {
    state.requests.since = Ticks::ZERO;
    state.requests.count = state.requests.count.saturating_add(1).max(2);
}

#[inline(always)]
pub fn has_any_text(state: &StallState) -> bool {
    state.requests.is_unanswered || state.requests.slowest != 0 || state.requests.count == 1
}

/// The thread is writing to a client, or closing it.
pub fn answer(state: &mut StallState, context: &WriteContext, client: u32) {
    let requests = &mut state.requests;
    let was_put_off = core::mem::take(&mut requests.is_put_off);
    if requests.client == client {
        if was_put_off && requests.count == 0 {
            // It counts as one of several, since the rest of the stretch may be other work.
            requests.since = context.writer.stretch().start.get();
            requests.count = 2;
        }
        requests.is_unanswered = false;
        requests.is_queued = false;
        end_latest(requests, Ticks(context.recording.now()));
    }
    requests.may_go_on = false;
    // Otherwise the time has gone to another client's request.
    requests.since = Ticks::ZERO;
}

/// Settles the description of a stretch of this `length`.
#[inline(always)]
pub fn choose(state: &mut StallState, context: &WriteContext, end: Ticks, length: Ticks) {
    let requests = &mut state.requests;
    if requests.count > 1 {
        end_latest(requests, end);
        context.writer.stretch().shown.set(if requests.longest > length / 2 { requests.slowest.into() } else { 0 });
    }
}

fn start_latest(requests: &mut Requests, context: &WriteContext, now: Ticks) {
    requests.since = now;
    requests.count = requests.count.saturating_add(1);
    context.writer.stretch().shown.set(if requests.is_queued { 0 } else { u32::from(requests.latest) + 1 });
}

/// While an earlier request is unanswered, the time may be its.
fn end_latest(requests: &mut Requests, now: Ticks) {
    let since = core::mem::take(&mut requests.since);
    let time = now.saturating_sub(since);
    if since != Ticks::ZERO && !requests.is_queued && time > requests.longest {
        requests.longest = time;
        requests.slowest = requests.latest + 1;
    }
}

fn write(context: &WriteContext, room: u8, line: &[u8]) {
    let Some(loops) = context.recording.recorder.loops() else { return };
    let Some(words) = context.writer.stretch().requests.get(usize::from(room)) else { return };
    let mut notes = NoteWriter::new(words);
    notes.text(line, loops.longest_request.get() as usize);
    if let last_word @ 1.. = loops.last_word.get()
        && let Some((kind, len, value)) = slowcall_record::notes::split(words, |word| word.get()).next()
        && let (Kind::CutText, len) = text::cut_after(value, (kind, len), last_word)
    {
        NoteWriter::new(words).commit(Kind::CutText, len);
    }
}
