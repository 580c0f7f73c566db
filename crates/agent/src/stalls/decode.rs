//! What a call's arguments show: whom the thread is talking to, and what it is about to wait for.

use core::mem::offset_of;

use slowcall_intercept::stubs::Entry;
use slowcall_protocol::WaitCall;
use slowcall_record::Ticks;

use super::descriptors::{self, Known};
use super::tracker::{Tracker, wait_at};
use super::{locks, polls, requests, sharing, stretch};
use crate::capture::memory::Memory;
use crate::idle::role::Role;
use crate::idle::routine::{Class, Evidence, Verdict, Wait, descriptor_of, object_of};
use crate::state::stalls::Awaited;
use crate::state::thread::Thread;

pub type Arguments = [usize; 5];

#[inline(always)]
pub fn enter(tracker: &mut Tracker, call: WaitCall, arguments: &Arguments, entry: &mut Entry) {
    let &[first, second, third, fourth, _] = arguments;
    let descriptor = first as i32;
    if call != WaitCall::Close && is_inside_wait(tracker, entry) {
        return;
    }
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
        WaitCall::Mutex => locks::enter(tracker, call, first, entry),
        WaitCall::Join if tracker.state.routine.is_between_requests() => stretch::end_at_last_answer(tracker),
        WaitCall::Join => {}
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

/// Whether the caller is a signal handler that has interrupted a wait, or a part of that wait.
#[inline(always)]
fn is_inside_wait(tracker: &Tracker, entry: &Entry) -> bool {
    let awaited = &tracker.state.awaited;
    let slot = entry.return_slot();
    let is_nested = || slot < awaited.slot || Thread::current().stack().signal_stack().contains(&slot);
    // A function with a wait of its own may go on to do the work.
    awaited.slot != 0 && awaited.call != WaitCall::OwnPoll as u8 && is_nested()
}

/// An address as a [`Wait::object`], which no descriptor's equals.
fn object_at(address: usize) -> u32 {
    (address / size_of::<u32>()) as u32 | 1 << 31
}

/// Judges a wait, and has its return reported if that matters.
#[inline(always)]
pub fn follow(tracker: &mut Tracker, wait: Wait, evidence: Evidence, call: WaitCall, entry: &mut Entry) {
    let awaited = tracker.enter_wait(wait, evidence, call);
    if awaited.verdict != Verdict::Inside {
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
fn write(tracker: &mut Tracker, descriptor: i32, data: Option<(usize, usize)>, entry: &Entry) {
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

#[inline(never)]
fn condition(tracker: &mut Tracker, call: WaitCall, object: u32, entry: &mut Entry) {
    let routine = &tracker.state.routine;
    let is_in_pool = routine.home.class == Class::Multiplexer && sharing::is_shared(routine.home.object);
    // Threads that have never been seen to park all wait in the set, or on a mutex around it.
    let may_park = routine.work.unanswered == 0 || !tracker.observation.is_from_start || sharing::has_parking_pool();
    let has_peers = is_in_pool && may_park;
    follow(tracker, wait_at(entry, Class::Queue, object), Evidence::Condition { has_peers }, call, entry);
}

/// A thread that parks uses one futex for whatever it waits for, so the address tells nothing.
#[inline(never)]
fn futex(tracker: &mut Tracker, address: usize, operation: i32, expected: u32, entry: &mut Entry) {
    /// The value of a mutex that has waiters, in Rust's std and wherever Drepper's design is followed.
    const CONTENDED: u32 = 2;
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if expected == CONTENDED => {
            locks::enter(tracker, WaitCall::Futex, address, entry);
        }
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => condition(tracker, WaitCall::Futex, 0, entry),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => locks::release(tracker, address),
        _ => {}
    }
}
