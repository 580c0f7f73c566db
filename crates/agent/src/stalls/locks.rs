//! Tells a wait for a mutex from a wait for one's turn to be idle, as in `lock(); take_job(); unlock();`.
//!
//! A mutex is taken in turns once a thread has been seen to hold it through an idle wait.

use slowcall_intercept::stubs::Entry;
use slowcall_protocol::WaitCall;
use slowcall_record::Ticks;

use super::tracker::{Tracker, wait_at};
use super::{sharing, stretch};
use crate::capture::memory::Memory;
use crate::idle::routine::{Class, Evidence, Verdict};
use crate::state::stalls::{Awaited, Held, StallState};
use crate::state::writers::WriteContext;

/// Where a `pthread_mutex_t` has its owner's id.
const OWNER_AT: usize = 8;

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
pub fn hold(state: &mut StallState) {
    let Awaited { buffer: address, since, call, .. } = state.awaited;
    state.held = Held { address, since, is_pthread: call == WaitCall::Mutex as u8 };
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

/// The thread is going idle. If it still has the mutex that it last waited for, gives the start of that wait.
#[inline(always)]
pub fn idle_since(state: &mut StallState, context: &WriteContext, call: WaitCall) -> Option<Ticks> {
    let held = core::mem::take(&mut state.held);
    // A condition's wait releases its mutex.
    if held.address == 0 || call == WaitCall::Condvar || (held.is_pthread && !is_owner(context, held.address)) {
        return None;
    }
    sharing::note_turn(held.address);
    Some(held.since)
}

/// The mutex may have been freed.
#[inline(never)]
fn is_owner(context: &WriteContext, mutex: usize) -> bool {
    let tid = context.writer.owner().tid;
    let owner = Memory::new(context, &raw const tid as usize).read(mutex.wrapping_add(OWNER_AT), size_of::<u32>());
    owner == (tid.into(), size_of::<u32>())
}
