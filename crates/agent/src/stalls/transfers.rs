//! Reads, writes, and the coming and going of connections: whom the thread is talking to.

use core::mem::offset_of;

use slowcall_intercept::stubs::Entry;
use slowcall_protocol::WaitCall;
use slowcall_record::Ticks;

use super::descriptors::{self, Known};
use super::tracker::{Arguments, Tracker, wait_at};
use super::{requests, sharing, stretch};
use crate::capture::memory::Memory;
use crate::idle::role::Role;
use crate::idle::routine::{Class, Evidence, Verdict, descriptor_of, object_of};
use crate::state::stalls::Awaited;

/// The evidence of a wait for data from one descriptor. `None` if that is never an idle wait.
#[inline(always)]
pub fn evidence_of(tracker: &mut Tracker, descriptor: i32) -> Option<(Class, Evidence)> {
    Some(match descriptors::learn(descriptor, tracker.observation.may_ask).role() {
        Role::Client => (Class::Connection, Evidence::Client),
        // It is the other end that speaks first.
        Role::Socket if tracker.observation.is_from_start => {
            descriptors::set(descriptor, Known::new(Role::Client));
            (Class::Connection, Evidence::Client)
        }
        Role::Socket => (Class::Connection, Evidence::Socket),
        Role::Upstream => (Class::Connection, Evidence::Upstream),
        Role::Channel => (Class::Queue, Evidence::Channel),
        Role::Input if tracker.state.routine.home.class != Class::Multiplexer => {
            tracker.abandon();
            return None;
        }
        Role::Input | Role::File | Role::ServingSet | Role::Unknown => return None,
    })
}

#[inline(always)]
pub fn read(tracker: &mut Tracker, call: WaitCall, arguments: &Arguments, flags: i32, entry: &mut Entry) {
    let descriptor = arguments[0] as i32;
    let Some((class, evidence)) = evidence_of(tracker, descriptor) else { return };
    let awaited = tracker.enter_wait(wait_at(entry, class, object_of(descriptor)), evidence, call);
    let is_from_client =
        matches!(evidence, Evidence::Client | Evidence::Socket) && awaited.verdict != Verdict::Doubtful;
    if awaited.verdict == Verdict::Inside && !is_from_client {
        tracker.state.routine.work.has_io |= evidence == Evidence::Upstream;
        return;
    }
    // With these flags, the result does not say that the buffer has been written.
    let is_discarded = flags & (libc::MSG_TRUNC | libc::MSG_ERRQUEUE) != 0;
    let is_wanted = is_from_client && !is_discarded && !descriptors::get(descriptor).is_opaque();
    let (buffer, len) = is_wanted.then(|| first_buffer(tracker, call, arguments, entry)).flatten().unwrap_or((0, 0));
    let awaited = Awaited {
        descriptor,
        is_from_client,
        buffer,
        buffer_len: u32::try_from(len).unwrap_or(u32::MAX),
        is_peek: flags & libc::MSG_PEEK != 0,
        ..awaited
    };
    tracker.expect_return(entry, awaited);
}

/// The address and the length of the buffer that a read fills first.
#[inline(always)]
fn first_buffer(tracker: &mut Tracker, call: WaitCall, arguments: &Arguments, entry: &Entry) -> Option<(usize, usize)> {
    const WORD: usize = size_of::<usize>();
    let &[_, address, len, ..] = arguments;
    if matches!(call, WaitCall::Read | WaitCall::Receive) {
        return Some((address, len));
    }
    let mut memory = tracker.record(|_, context| Memory::new(context, entry.return_slot()))?;
    let mut word = |address: usize, offset: usize| match memory.read(address.wrapping_add(offset), WORD) {
        (word, WORD) => Some(word as usize),
        _ => None,
    };
    let (vectors, count) = match call {
        WaitCall::ReadVectors => (address, len),
        WaitCall::ReceiveMessage => {
            (word(address, offset_of!(libc::msghdr, msg_iov))?, word(address, offset_of!(libc::msghdr, msg_iovlen))?)
        }
        _ => return None,
    };
    let first = (word(vectors, offset_of!(libc::iovec, iov_base))?, word(vectors, offset_of!(libc::iovec, iov_len))?);
    (count > 0).then_some(first)
}

#[inline(always)]
pub fn write(tracker: &mut Tracker, descriptor: i32, data: Option<(usize, usize)>, entry: &Entry) {
    let mut known = descriptors::learn(descriptor, tracker.observation.may_ask);
    if known.role() == Role::Socket {
        known = role_by_writing(tracker, descriptor, known, data, entry);
    }
    let descriptor = if known.role() == Role::Client { twin_that_was_read(tracker, descriptor) } else { descriptor };
    let object = object_of(descriptor);
    let work = &mut tracker.state.routine.work;
    match known.role() {
        Role::Client => {}
        Role::Socket if work.unanswered == object => work.asked(object),
        Role::Socket | Role::Upstream => return work.asked(object),
        Role::Channel => return work.has_handed_back |= descriptor > libc::STDERR_FILENO,
        _ => return,
    }
    work.wrote_to(object);
    descriptors::set(descriptor, descriptors::get(descriptor).after_answer());
    let routine = &tracker.state.routine;
    let is_own_connection = routine.is_open && routine.home.class == Class::Connection;
    if is_own_connection || tracker.state.requests.is_unanswered {
        tracker.record(|state, context| {
            requests::answer(state, context, object);
            if is_own_connection {
                state.answered_at = Ticks(context.recording.now());
            }
        });
    }
}

/// A thread that serves one connection may answer through a copy of its descriptor.
#[inline(always)]
fn twin_that_was_read(tracker: &mut Tracker, written: i32) -> i32 {
    let routine = &tracker.state.routine;
    let read = descriptor_of(routine.home.object);
    if routine.home.class != Class::Connection || read == written || routine.work.unanswered != routine.home.object {
        return written;
    }
    let pair = [object_of(read), object_of(written)];
    if tracker.state.twins != pair && tracker.observation.may_ask && descriptors::are_twins(read, written) {
        tracker.state.twins = pair;
    }
    if tracker.state.twins == pair { read } else { written }
}

/// The end that speaks first asks. If the start was not seen, a response shows the end that answers.
#[inline(never)]
fn role_by_writing(
    tracker: &mut Tracker,
    descriptor: i32,
    known: Known,
    data: Option<(usize, usize)>,
    entry: &Entry,
) -> Known {
    let role = if twin_that_was_read(tracker, descriptor) != descriptor {
        Role::Client
    } else if tracker.observation.is_from_start {
        Role::Upstream
    } else {
        let start = |(address, _)| {
            tracker.record(|_, context| Memory::new(context, entry.return_slot()).read(address, size_of::<u64>()).0)
        };
        match data.filter(|&(_, len)| len >= size_of::<u64>() && !known.is_opaque()).and_then(start) {
            Some(start) if start.to_le_bytes().starts_with(b"HTTP/1.") => Role::Client,
            Some(start) if start.to_le_bytes().starts_with(b"GET /") => Role::Upstream,
            _ => return known,
        }
    };
    descriptors::set(descriptor, Known::new(role));
    Known::new(role)
}

#[inline(never)]
pub fn accept(tracker: &mut Tracker, listener: i32, entry: &mut Entry) {
    descriptors::set(listener, Known::LISTENER);
    let wait = wait_at(entry, Class::Connection, object_of(listener));
    let awaited = tracker.enter_wait(wait, Evidence::Listener, WaitCall::Accept);
    tracker.expect_return(entry, Awaited { descriptor: listener, ..awaited });
}

/// A thread that serves one connection may wait for its next one in any way, even on a mutex.
#[inline(never)]
pub fn close(tracker: &mut Tracker, descriptor: i32) {
    let object = object_of(descriptor);
    let role = descriptors::get(descriptor).role();
    descriptors::set(descriptor, Known::new(Role::Unknown));
    sharing::forget_set(object);
    if tracker.state.twins.contains(&object) {
        tracker.state.twins = [0; 2];
    }
    if !matches!(role, Role::Client | Role::Socket) {
        return;
    }
    tracker.state.routine.work.closed(object);
    if tracker.state.requests.is_unanswered && tracker.state.requests.client == object {
        tracker.record(|state, context| requests::answer(state, context, object));
    }
    let routine = &tracker.state.routine;
    let is_own = routine.home.class == Class::Connection && routine.home.object == object;
    if routine.is_open && (is_own || routine.home.class == Class::Multiplexer) {
        tracker.record(|state, context| state.answered_at = Ticks(context.recording.now()));
    }
    if is_own {
        stretch::end_at_last_answer(tracker);
    }
}
