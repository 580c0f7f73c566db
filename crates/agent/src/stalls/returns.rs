//! What the return of a wait or a read shows.

use slowcall_intercept::stubs::Return;
use slowcall_protocol::WaitCall;
use slowcall_record::Ticks;

use super::descriptors::{self, Known};
use super::tracker::Tracker;
use super::{locks, requests, stretch};
use crate::idle::request_line::{self, LONGEST_HEAD};
use crate::idle::role::Role;
use crate::idle::routine::{Class, Evidence, Verdict, descriptor_of, object_of};
use crate::os::program;
use crate::state::stalls::{Awaited, StallState};
use crate::state::writers::WriteContext;

/// Says whether the return was awaited, and by nothing else.
#[inline(always)]
pub fn finish(tracker: &mut Tracker, frame: &Return) -> bool {
    let awaited = &mut tracker.state.awaited;
    if awaited.slot != frame.return_slot() || awaited.token != frame.in_gate as u64 {
        return false;
    }
    awaited.slot = 0;
    let Some(call) = WaitCall::from_word(awaited.call.into()) else { return false };
    // Every such result that matters fits, and some of the functions leave the upper half undefined.
    let result = frame.registers.result as i32;
    tracker.record(|state, context| {
        if state.awaited.verdict != Verdict::Inside || state.awaited.is_lock {
            end_wait(state, context, frame, call, result);
        }
        if state.awaited.is_lock && !is_timeout(call, result) {
            locks::hold(state, Ticks(context.recording.now()));
        }
        match call {
            WaitCall::Accept if result >= 0 => accepted(state, result),
            _ if state.awaited.is_from_client => received(state, context, result),
            _ => {}
        }
    });
    !tracker.state.awaited.is_shared
}

#[inline(always)]
fn end_wait(state: &mut StallState, context: &mut WriteContext, frame: &Return, call: WaitCall, result: i32) {
    let Awaited { wait, since, verdict, .. } = state.awaited;
    let now = Ticks(context.recording.now());
    let has_blocked = stretch::has_blocked(context, since, now);
    let has_work = wait.class != Class::Connection || result > 0 || (call == WaitCall::Accept && result == 0);
    context.writer.stretch().is_in_doubt.set(0);
    match verdict {
        Verdict::Inside if has_blocked && locks::was_turn(state) => {
            split(state, context, frame, now, Verdict::Parked, Evidence::Turn);
        }
        Verdict::Inside => {}
        Verdict::Doubtful if has_blocked => state.routine.work.blocked(),
        Verdict::Doubtful => {}
        Verdict::Tentative => {
            let is_next_request = result > 0 && state.routine.work.answered == wait.object;
            if has_blocked || is_next_request {
                // A loop that has never come round was only a wait of the start-up.
                let verdict = if has_blocked && !state.routine.is_proven { Verdict::Idle } else { Verdict::Parked };
                split(state, context, frame, now, verdict, Evidence::Client);
            }
        }
        // What follows the end of a connection is no request's work.
        Verdict::Idle if !has_work => state.routine.stop(),
        Verdict::Idle | Verdict::Parked => {
            stretch::begin(state, context, frame, now, is_timeout(call, result));
            if wait.class == Class::Connection && verdict == Verdict::Idle {
                state.routine.is_proven |= has_blocked;
                state.routine.work.is_ready = state.awaited.descriptor < 0;
            }
        }
    }
}

/// The wait that has just ended was an idle one after all.
#[inline(never)]
fn split(
    state: &mut StallState,
    context: &mut WriteContext,
    frame: &Return,
    now: Ticks,
    verdict: Verdict,
    evidence: Evidence,
) {
    let Awaited { wait, since, .. } = state.awaited;
    if state.routine.counts_until(&wait, verdict) {
        stretch::end(state, context, since, now);
    }
    context.writer.drop_stretch();
    state.has_loop &= !state.routine.go_idle(&wait, verdict, evidence);
    stretch::begin(state, context, frame, now, false);
}

fn is_timeout(call: WaitCall, result: i32) -> bool {
    match call {
        WaitCall::Epoll | WaitCall::EpollPrecisely | WaitCall::Poll | WaitCall::PollPrecisely | WaitCall::Select => {
            result == 0
        }
        WaitCall::Condvar => result == libc::ETIMEDOUT,
        WaitCall::Semaphore | WaitCall::Futex | WaitCall::MessageQueue => {
            result == -1 && program::errno() == libc::ETIMEDOUT
        }
        _ => false,
    }
}

fn accepted(state: &mut StallState, client: i32) {
    descriptors::set(client, Known::new(Role::Client));
    note_first_client(state);
    state.routine.work.accepted(object_of(client));
}

/// A set serves if the first thing that its thread does on waking is to turn to a client.
#[inline(always)]
pub fn note_first_client(state: &StallState) {
    let routine = &state.routine;
    if routine.is_open && routine.home.class == Class::Multiplexer && !routine.work.has_io {
        let set = descriptor_of(routine.home.object);
        if matches!(descriptors::get(set).role(), Role::Unknown | Role::Channel) {
            descriptors::set(set, Known::new(Role::ServingSet));
        }
    }
}

#[inline(always)]
fn received(state: &mut StallState, context: &WriteContext, result: i32) {
    let descriptor = state.awaited.descriptor;
    let client = object_of(descriptor);
    if result <= 0 {
        return state.routine.work.found_empty(client);
    }
    note_first_client(state);
    state.routine.work.read_from(client);
    let known = descriptors::get(descriptor);
    if known.is_opaque() {
        requests::add_untold(state);
        context.writer.stretch().shown.set(0);
    } else {
        look_for_request(state, context, result as usize, known);
    }
}

#[inline(never)]
fn look_for_request(state: &mut StallState, context: &WriteContext, len: usize, known: Known) {
    let Awaited { descriptor, is_peek, .. } = state.awaited;
    let client = object_of(descriptor);
    // SAFETY: the call has just returned this length.
    let data = if known.is_mid_message() { &[] } else { unsafe { data_read(&state.awaited, len) } };
    let known = match request_line::parse(data) {
        // The same line is about to be read again.
        Some(_) if is_peek => return,
        Some(line) => {
            requests::add(state, context, client, &line);
            state.routine.work.has_request = true;
            known.after_request()
        }
        None if known.role() == Role::Socket && request_line::is_response(data) => Known::new(Role::Upstream),
        None if is_peek => return,
        None => {
            requests::go_on(state, context, client);
            known.after_other_data()
        }
    };
    descriptors::set(descriptor, known);
}

/// The first bytes that a call has read.
///
/// # Safety
/// The call must just have returned `len`, which is positive. The result must not outlive the hook.
unsafe fn data_read<'a>(awaited: &Awaited, len: usize) -> &'a [u8] {
    match len.min(awaited.buffer_len as usize).min(LONGEST_HEAD) {
        // SAFETY: the kernel has just written these bytes, and the caller that owns them has yet to get control back.
        len @ 1.. if awaited.buffer != 0 => unsafe { core::slice::from_raw_parts(awaited.buffer as *const u8, len) },
        _ => &[],
    }
}
