//! The waits for any of several descriptors.

use slowcall_intercept::stubs::Entry;
use slowcall_protocol::WaitCall;

use super::descriptors::{self, Known};
use super::requests;
use super::tracker::{Arguments, Tracker, wait_at};
use super::transfers::evidence_of;
use crate::capture::memory::Memory;
use crate::idle::role::Role;
use crate::idle::routine::{Class, Evidence, Wait, object_of};

/// A wait for more descriptors than this is an event loop's.
const MOST_MEMBERS: usize = 16;
const MOST_SELECTED: usize = libc::FD_SETSIZE;

/// A descriptor is being added to an epoll set.
#[inline(never)]
pub fn add(tracker: &mut Tracker, set: i32, member: i32) {
    let is_known = descriptors::get(set).role() == Role::ServingSet;
    let role = || descriptors::learn(member, tracker.observation.may_ask).role();
    if !is_known && matches!(role(), Role::Client | Role::Socket) {
        descriptors::set(set, Known::new(Role::ServingSet));
    }
}

#[inline(never)]
pub fn epoll(tracker: &mut Tracker, call: WaitCall, arguments: &Arguments, entry: &mut Entry) {
    let &[set, _, _, timeout, _] = arguments;
    let wait = wait_at(entry, Class::Multiplexer, object_of(set as i32));
    // A loop that is too busy to block still comes round.
    let routine = &tracker.state.routine;
    if call == WaitCall::Epoll && timeout as i32 == 0 && routine.is_open && !routine.is_home(&wait) {
        return;
    }
    requests::poll(&mut tracker.state.requests, call == WaitCall::Epoll && timeout as i32 == 0);
    let evidence = match descriptors::get(set as i32).role() {
        Role::ServingSet => Evidence::ServingSet,
        _ => Evidence::OtherSet { is_known: tracker.observation.is_from_start },
    };
    tracker.follow(wait, evidence, call, entry);
}

/// A wait whose members can't be seen.
#[inline(never)]
pub fn other(tracker: &mut Tracker, call: WaitCall, object: u32, entry: &mut Entry) {
    tracker.follow(wait_at(entry, Class::Multiplexer, object), Evidence::OtherSet { is_known: false }, call, entry);
}

/// The descriptors that a `poll` or a `select` wants data from.
#[derive(Default)]
struct Members {
    count: usize,
    last: i32,
    clients: usize,
    last_client: i32,
    has_asked_upstream: bool,
}

/// A `poll` or a `select`, which names its descriptors at each call.
#[inline(never)]
pub fn scan(tracker: &mut Tracker, call: WaitCall, arguments: &Arguments, entry: &mut Entry) {
    let wait = wait_at(entry, Class::Multiplexer, 0);
    let is_home = tracker.state.routine.is_home(&wait);
    let count = if call == WaitCall::Select { arguments[0] as u32 } else { arguments[1] as u32 } as usize;
    if is_home && count > 1 {
        return tracker.follow(wait, Evidence::ServingSet, call, entry);
    }
    let Some(mut memory) = tracker.record(|_, context| Memory::new(context, entry.return_slot())) else { return };
    let is_at_home_place = tracker.state.routine.home.place == wait.place;
    if !is_at_home_place && tracker.state.routine.is_open && is_immediate(&mut memory, call, arguments) {
        return;
    }
    let mut members = Members::default();
    let is_whole = match call {
        WaitCall::Select => scan_set(tracker, &mut memory, arguments[1], count, &mut members),
        _ => scan_entries(tracker, &mut memory, arguments[0], count, &mut members),
    };
    let (wait, evidence) = match members {
        _ if !is_whole => (wait, Evidence::ServingSet),
        // It is a sleep, or a wait for room to write.
        Members { count: 0, .. } if !is_home => return,
        Members { clients: 1, last_client, .. } if is_connection(tracker, last_client) => {
            let Some((class, evidence)) = evidence_of(tracker, last_client) else { return };
            (Wait { class, object: object_of(last_client), ..wait }, evidence)
        }
        Members { clients: 1.., .. } => (wait, Evidence::ServingSet),
        Members { count: 1, last, .. } if descriptors::get(last).role() == Role::Upstream => {
            (Wait { class: Class::Connection, object: object_of(last), ..wait }, Evidence::Upstream)
        }
        Members { has_asked_upstream: true, .. } => return,
        _ => (wait, Evidence::OtherSet { is_known: true }),
    };
    tracker.follow(wait, evidence, call, entry);
}

/// Whether the only client in a set is one connection, rather than a listener that brings others.
fn is_connection(tracker: &Tracker, client: i32) -> bool {
    let routine = &tracker.state.routine;
    let is_in_event_loop = routine.home.class == Class::Multiplexer && routine.is_proven;
    match descriptors::get(client) {
        known if known.role() == Role::Socket => true,
        known => known != Known::LISTENER && !is_in_event_loop,
    }
}

/// Whether the timeout is zero.
fn is_immediate(memory: &mut Memory, call: WaitCall, arguments: &Arguments) -> bool {
    const WORD: usize = size_of::<u64>();
    let address = match call {
        WaitCall::Poll => return arguments[2] as i32 == 0,
        WaitCall::Select => arguments[4],
        _ => arguments[2],
    };
    address != 0 && [address, address.wrapping_add(WORD)].into_iter().all(|part| memory.read(part, WORD) == (0, WORD))
}

/// Says whether all could be read, and they are few.
fn scan_entries(tracker: &Tracker, memory: &mut Memory, entries: usize, count: usize, members: &mut Members) -> bool {
    const SIZE: usize = size_of::<libc::pollfd>();
    count <= MOST_MEMBERS
        && (0..count).all(|index| {
            let (entry, len) = memory.read(entries.wrapping_add(index * SIZE), SIZE);
            if (entry >> 32) as i16 & (libc::POLLIN | libc::POLLRDNORM) != 0 && entry as i32 >= 0 && len == SIZE {
                members.add(tracker, entry as i32);
            }
            len == SIZE
        })
}

/// Says whether all could be read, and they are few.
fn scan_set(tracker: &Tracker, memory: &mut Memory, set: usize, count: usize, members: &mut Members) -> bool {
    const WORD: usize = size_of::<u64>();
    const BITS: usize = u64::BITS as usize;
    if set == 0 {
        return true;
    }
    for index in 0..count.min(MOST_SELECTED).div_ceil(BITS) {
        let (mut bits, WORD) = memory.read(set.wrapping_add(index * WORD), WORD) else { return false };
        while bits != 0 && members.count <= MOST_MEMBERS {
            let descriptor = index * BITS + bits.trailing_zeros() as usize;
            if descriptor < count {
                members.add(tracker, descriptor as i32);
            }
            bits &= bits - 1;
        }
    }
    count <= MOST_SELECTED && members.count <= MOST_MEMBERS
}

impl Members {
    fn add(&mut self, tracker: &Tracker, descriptor: i32) {
        self.count += 1;
        self.last = descriptor;
        match descriptors::learn(descriptor, tracker.observation.may_ask).role() {
            Role::Client | Role::Socket => {
                self.clients += 1;
                self.last_client = descriptor;
            }
            Role::Upstream => self.has_asked_upstream |= tracker.state.routine.has_asked(object_of(descriptor)),
            _ => {}
        }
    }
}
