//! Passes each call to the code for its kind, and judges the waits for other threads itself.

use slowcall_intercept::stubs::Entry;
use slowcall_protocol::WaitCall;

use super::descriptors::{self, Known};
use super::tracker::{Arguments, Tracker, wait_at};
use super::{locks, polls, sharing, stretch, transfers};
use crate::capture::memory::Memory;
use crate::idle::role::Role;
use crate::idle::routine::{Class, Evidence, object_of};
use crate::state::thread::Thread;

#[inline(always)]
pub fn enter(tracker: &mut Tracker, call: WaitCall, arguments: &Arguments, entry: &mut Entry) {
    let &[first, second, third, fourth, _] = arguments;
    let descriptor = first as i32;
    if call != WaitCall::Close && is_inside_wait(tracker, entry) {
        return;
    }
    match call {
        WaitCall::Read | WaitCall::ReadVectors => transfers::read(tracker, call, arguments, 0, entry),
        WaitCall::Receive | WaitCall::ReceiveMessages => {
            transfers::read(tracker, call, arguments, fourth as i32, entry)
        }
        WaitCall::ReceiveMessage => transfers::read(tracker, call, arguments, third as i32, entry),
        WaitCall::Write => transfers::write(tracker, descriptor, Some((second, third)), entry),
        WaitCall::WriteOther => transfers::write(tracker, descriptor, None, entry),
        WaitCall::Accept => transfers::accept(tracker, descriptor, entry),
        WaitCall::Connect => {
            descriptors::set(descriptor, Known::new(Role::Upstream));
            tracker.state.routine.work.asked(object_of(descriptor));
        }
        WaitCall::Close => transfers::close(tracker, descriptor),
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

/// An address as a wait's object, which no descriptor's equals.
fn object_at(address: usize) -> u32 {
    (address / size_of::<u32>()) as u32 | 1 << 31
}

#[inline(never)]
fn condition(tracker: &mut Tracker, call: WaitCall, object: u32, entry: &mut Entry) {
    let routine = &tracker.state.routine;
    let is_in_pool = routine.home.class == Class::Multiplexer && sharing::is_shared(routine.home.object);
    // Threads that have never been seen to park all wait in the set, or on a mutex around it.
    let may_park = routine.work.unanswered == 0 || !tracker.observation.is_from_start || sharing::has_parking_pool();
    let has_peers = is_in_pool && may_park;
    tracker.follow(wait_at(entry, Class::Queue, object), Evidence::Condition { has_peers }, call, entry);
}

/// A thread that parks uses one futex for whatever it waits for, so the address tells nothing.
#[inline(never)]
fn futex(tracker: &mut Tracker, address: usize, operation: i32, expected: u32, entry: &mut Entry) {
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if expected == locks::CONTENDED => {
            locks::enter(tracker, WaitCall::Futex, address, entry);
        }
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => condition(tracker, WaitCall::Futex, 0, entry),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => locks::release(tracker, address),
        _ => {}
    }
}
