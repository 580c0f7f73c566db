//! Tells a wait for a mutex from a wait for one's turn to be idle, as in `lock(); take_job(); unlock();`.
//!
//! A mutex is taken in turns once a thread has been seen to hold it through an idle wait.

use slowcall_intercept::stubs::Entry;
use slowcall_intercept::sys;
use slowcall_protocol::WaitCall;
use slowcall_record::Ticks;

use super::tracker::{Tracker, wait_at};
use super::{sharing, stretch};
use crate::idle::routine::{Class, Evidence, Verdict};
use crate::state::stalls::{Awaited, Held, StallState};
use crate::state::writers::WriteContext;

/// Where a `pthread_mutex_t` has its owner's id.
const OWNER_AT: usize = 8;
/// The value of a mutex that has waiters, in Rust's std and wherever Drepper's design is followed.
pub const CONTENDED: u32 = 2;

/// The thread is about to wait for the mutex at `address`.
#[inline(never)]
pub fn enter(tracker: &mut Tracker, call: WaitCall, address: usize, entry: &mut Entry) {
    if !tracker.state.routine.is_open && !sharing::is_turn(address) {
        return;
    }
    let evidence = match call {
        _ if sharing::is_turn(address) => Evidence::Turn,
        WaitCall::Futex => Evidence::FutexLock,
        _ => Evidence::Lock,
    };
    let mut awaited =
        Awaited { buffer: address, ..tracker.enter_wait(wait_at(entry, Class::Queue, 0), evidence, call) };
    awaited.is_lock = evidence == Evidence::Turn || awaited.verdict == Verdict::Inside;
    if awaited.verdict == Verdict::Inside {
        awaited.since = tracker.record(|_, context| Ticks(context.recording.now())).unwrap_or_default();
    }
    tracker.expect_return(entry, awaited);
}

/// That wait is over. Says whether it has turned out to be an idle one.
pub fn was_turn(state: &StallState) -> bool {
    let Awaited { buffer: address, since, .. } = state.awaited;
    if sharing::was_held_idle(address, since) {
        sharing::note_turn(address);
    }
    sharing::is_turn(address)
}

/// The thread now has the mutex that it waited for.
pub fn hold(state: &mut StallState, now: Ticks) {
    let Awaited { buffer: address, since, call, .. } = state.awaited;
    state.held = Held { address, since, taken_at: now, is_pthread: call == WaitCall::Mutex as u8 };
}

/// The thread is about to wake those that wait at `address`.
pub fn release(tracker: &mut Tracker, address: usize) {
    if tracker.state.held.address == address {
        tracker.state.held = Held::default();
    }
    if tracker.state.routine.is_open && !tracker.state.routine.work.has_io {
        tracker.record(|_, context| {
            if stretch::is_young(context) {
                sharing::note_early_release(address, context.writer.stretch().start.get());
            }
        });
    }
}

/// The thread is going idle at `now`. If it still has the mutex that it last waited for, that wait was an idle one, and
/// this gives the time at which the stretch really ended.
#[inline(always)]
pub fn idle_since(
    state: &mut StallState,
    context: &WriteContext,
    call: WaitCall,
    may_ask: bool,
    now: Ticks,
) -> Option<Ticks> {
    let held = core::mem::take(&mut state.held);
    // A condition's wait releases its mutex.
    if held.address == 0 || call == WaitCall::Condvar {
        return None;
    }
    let is_fresh = stretch::is_instant(context, held.taken_at, now);
    if !is_still_held(context, &held, may_ask).unwrap_or(is_fresh) {
        return None;
    }
    sharing::note_turn(held.address);
    // After a turn that began this stretch, the thread may have done a job and then taken the mutex without a wait.
    let has_begun_stretch = held.since < context.writer.stretch().start.get();
    (is_fresh || !has_begun_stretch).then_some(held.since)
}

/// The kernel looks, since the mutex may have been released and be unmapped at any moment.
#[inline(never)]
fn is_still_held(context: &WriteContext, held: &Held, may_ask: bool) -> Option<bool> {
    match held.is_pthread {
        _ if !may_ask => None,
        true => sys::holds_value(held.address.wrapping_add(OWNER_AT), context.writer.owner().tid),
        // A latch or a counter can have that value too, but not after its wait.
        false => sys::holds_value(held.address, CONTENDED),
    }
}
