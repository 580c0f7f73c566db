//! What a call's arguments show: whom the thread is talking to, and what it is about to wait for.

use slowcall_intercept::stubs::Entry;
use slowcall_protocol::WaitCall;
use slowcall_record::Ticks;

use super::descriptors::{self, Known};
use super::tracker::{Tracker, wait_at};
use super::{polls, requests, sharing, stretch};
use crate::capture::memory::Memory;
use crate::idle::role::Role;
use crate::idle::routine::{Class, Evidence, Verdict, Wait, object_of};
use crate::state::stalls::Awaited;

pub type Arguments = [usize; 5];

#[inline(always)]
pub fn enter(tracker: &mut Tracker, call: WaitCall, arguments: &Arguments, entry: &mut Entry) {
    let &[first, second, third, fourth, _] = arguments;
    let descriptor = first as i32;
    match call {
        WaitCall::Read | WaitCall::ReadVectors => read(tracker, call, arguments, 0, entry),
        WaitCall::Receive | WaitCall::ReceiveMessages => read(tracker, call, arguments, fourth as i32, entry),
        WaitCall::ReceiveMessage => read(tracker, call, arguments, third as i32, entry),
        WaitCall::Write => write(tracker, descriptor, Some((second, third)), entry),
        WaitCall::WriteOther => write(tracker, descriptor, None, entry),
        WaitCall::Accept => accept(tracker, descriptor, entry),
        WaitCall::Connect => {
            descriptors::set(descriptor, Known::new(Role::Upstream));
            tracker.state.routine.work.asked(object_of(descriptor));
        }
        WaitCall::Close => close(tracker, descriptor),
        WaitCall::Duplicate => descriptors::set(second as i32, descriptors::get(descriptor)),
        WaitCall::EpollControl if second as i32 == libc::EPOLL_CTL_ADD => polls::add(tracker, descriptor, third as i32),
        WaitCall::EpollControl => {}
        WaitCall::Epoll | WaitCall::EpollPrecisely => polls::epoll(tracker, call, arguments, entry),
        WaitCall::Poll | WaitCall::PollPrecisely | WaitCall::Select => polls::scan(tracker, call, arguments, entry),
        WaitCall::RingEnter if third as u32 != 0 => polls::other(tracker, call, object_of(descriptor), entry),
        WaitCall::RingSubmit if second as u32 == 0 => {}
        WaitCall::RingGet if third as u32 == 0 => {}
        WaitCall::RingPeek if fourth as u32 == 0 => {}
        WaitCall::RingEnter => {}
        WaitCall::Ring | WaitCall::RingSubmit | WaitCall::RingGet | WaitCall::RingPeek => {
            polls::other(tracker, call, object_at(first), entry);
        }
        WaitCall::OwnPoll => polls::other(tracker, call, 0, entry),
        WaitCall::Condvar if sharing::is_never_idle(first) => {}
        WaitCall::Semaphore if sharing::has_python() && is_free(tracker, first, entry) => {}
        WaitCall::Condvar | WaitCall::Semaphore | WaitCall::MessageQueue => {
            condition(tracker, call, object_at(first), entry);
        }
        WaitCall::Futex => futex(tracker, first, second as i32, third as u32, entry),
    }
}

/// Whether a semaphore can be taken at once. CPython's internal locks are semaphores, while a queue of its own waits on
/// one only after it has tried it. glibc keeps the count first.
#[inline(never)]
fn is_free(tracker: &mut Tracker, semaphore: usize, entry: &Entry) -> bool {
    let count =
        tracker.record(|_, context| Memory::new(context, entry.return_slot()).read(semaphore, size_of::<u32>()).0);
    count.is_some_and(|count| count as u32 != 0)
}

/// An address as a [`Wait::object`], which no descriptor's equals.
fn object_at(address: usize) -> u32 {
    (address / size_of::<u32>()) as u32 | 1 << 31
}

/// Judges a wait, and has its return reported if that matters.
#[inline(always)]
pub fn follow(tracker: &mut Tracker, wait: Wait, evidence: Evidence, call: WaitCall, entry: &mut Entry) {
    let awaited = tracker.enter_wait(wait, evidence, call);
    if awaited.verdict == Verdict::Inside {
        tracker.state.routine.work.has_waited = true;
    } else {
        tracker.expect_return(entry, awaited);
    }
}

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
fn read(tracker: &mut Tracker, call: WaitCall, arguments: &Arguments, flags: i32, entry: &mut Entry) {
    let &[descriptor, buffer, len, ..] = arguments;
    let descriptor = descriptor as i32;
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
    let awaited = Awaited {
        descriptor,
        is_from_client,
        buffer: if is_discarded { 0 } else { buffer },
        buffer_len: u32::try_from(len).unwrap_or(u32::MAX),
        is_peek: flags & libc::MSG_PEEK != 0,
        ..awaited
    };
    tracker.expect_return(entry, awaited);
}

#[inline(always)]
fn write(tracker: &mut Tracker, descriptor: i32, data: Option<(usize, usize)>, entry: &Entry) {
    let object = object_of(descriptor);
    let mut known = descriptors::learn(descriptor, tracker.observation.may_ask);
    if known.role() == Role::Socket {
        known = role_by_writing(tracker, descriptor, known, data, entry);
    }
    let work = &mut tracker.state.routine.work;
    match known.role() {
        Role::Client => {}
        Role::Socket if work.unanswered == object => work.asked(object),
        Role::Socket | Role::Upstream => return work.asked(object),
        _ => return,
    }
    work.wrote_to(object);
    descriptors::set(descriptor, known.after_answer());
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

/// The end that speaks first asks. If the start was not seen, a response shows the end that answers.
#[inline(never)]
fn role_by_writing(
    tracker: &mut Tracker,
    descriptor: i32,
    known: Known,
    data: Option<(usize, usize)>,
    entry: &Entry,
) -> Known {
    let role = if tracker.observation.is_from_start {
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
fn accept(tracker: &mut Tracker, listener: i32, entry: &mut Entry) {
    descriptors::set(listener, Known::LISTENER);
    let wait = wait_at(entry, Class::Connection, object_of(listener));
    let awaited = tracker.enter_wait(wait, Evidence::Listener, WaitCall::Accept);
    tracker.expect_return(entry, Awaited { descriptor: listener, ..awaited });
}

/// A thread that serves one connection may wait for its next one in any way, even on a mutex.
#[inline(never)]
fn close(tracker: &mut Tracker, descriptor: i32) {
    let object = object_of(descriptor);
    let role = descriptors::get(descriptor).role();
    descriptors::set(descriptor, Known::new(Role::Unknown));
    sharing::forget_set(object);
    if !matches!(role, Role::Client | Role::Socket) {
        return;
    }
    tracker.state.routine.work.closed(object);
    if tracker.state.requests.is_unanswered && tracker.state.requests.client == object {
        tracker.record(|state, context| requests::answer(state, context, object));
    }
    let routine = &tracker.state.routine;
    if routine.is_open && routine.home.class == Class::Connection && routine.home.object == object {
        tracker.record(|state, context| stretch::end(state, context, Ticks(context.recording.now()), true));
        tracker.abandon();
    }
}

#[inline(never)]
fn condition(tracker: &mut Tracker, call: WaitCall, object: u32, entry: &mut Entry) {
    let home = &tracker.state.routine.home;
    let has_peers = home.class == Class::Multiplexer && sharing::is_shared(home.object);
    follow(tracker, wait_at(entry, Class::Queue, object), Evidence::Condition { has_peers }, call, entry);
}

/// A thread that parks uses one futex for whatever it waits for, so the address tells nothing.
#[inline(never)]
fn futex(tracker: &mut Tracker, address: usize, operation: i32, expected: u32, entry: &mut Entry) {
    /// The value of a mutex that has waiters, in Rust's std and wherever Drepper's design is followed.
    const CONTENDED: u32 = 2;
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if expected == CONTENDED => {
            let evidence = if sharing::is_turn(address) { Evidence::Turn } else { Evidence::Lock };
            follow(tracker, wait_at(entry, Class::Queue, 0), evidence, WaitCall::Futex, entry);
        }
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => condition(tracker, WaitCall::Futex, 0, entry),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            let routine = &tracker.state.routine;
            let is_first_act = routine.is_open && !routine.work.has_waited && routine.work.unanswered == 0;
            let was_idle_in = tracker.state.awaited.wait.class;
            if is_first_act
                && (was_idle_in == Class::Queue || tracker.state.awaited.call == WaitCall::Accept as u8)
                && tracker.record(|_, context| stretch::is_young(context)) == Some(true)
            {
                sharing::note_turn(address);
            }
            tracker.state.routine.work.has_waited = true;
        }
        _ => {}
    }
}
