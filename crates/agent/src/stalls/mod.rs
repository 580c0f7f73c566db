//! Follows each thread through its waits, reads and writes, and times the stretches of work between the idle waits.
//!
//! `transfers`, `polls` and `locks` turn a call's arguments into a wait, `idle` judges it, and `Tracker` acts on the
//! verdict.

mod decode;
mod descriptors;
mod locks;
mod polls;
mod requests;
mod returns;
mod sharing;
mod stretch;
mod tracker;
mod transfers;

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use slowcall_intercept::stubs::{Entry, Return};
use slowcall_protocol::{WaitCall, recording_options};

pub use self::sharing::set_never_idle;
use self::tracker::{Observation, Tracker};
use crate::idle::shortcut;
use crate::os::process;
use crate::state::recording::{self, RecordingHandle};
use crate::state::stalls::StallState;
use crate::state::thread::Thread;

/// The number of the recording that times stretches, or zero. The upper half is the generation that opened it.
static RECORDING: AtomicU64 = AtomicU64::new(0);
static OPTIONS: AtomicU64 = AtomicU64::new(0);

/// Starts or stops, as the supervisor's recording wants. What was known of descriptors is out of date.
pub fn follow_supervised() {
    let wanted = RecordingHandle::supervised().filter(|(_, recording)| recording.recorder.loops().is_some());
    let number = wanted.as_ref().map_or(0, |(_, recording)| recording.number);
    if number == RECORDING.load(Acquire) as u32 {
        return;
    }
    RECORDING.store(0, Release);
    descriptors::forget_all();
    sharing::forget_all();
    if let Some((_, recording)) = wanted {
        let known = [recording_options::FOLLOW_EXEC, recording_options::NO_SYSCALLS, recording_options::NO_QUESTIONS];
        OPTIONS.store(known.into_iter().filter(|&option| recording.has(option)).sum(), Release);
        RECORDING.store(u64::from(process::generation()) << 32 | u64::from(number), Release);
    }
}

/// Whether stretches are being timed.
#[inline(always)]
pub fn is_on() -> bool {
    RECORDING.load(Acquire) != 0
}

/// Runs at the entry of a function. Its own arguments start at index `first`.
#[inline(never)]
pub fn on_entry(call: WaitCall, first: usize, entry: &mut Entry) {
    let mut arguments = [0; 5];
    arguments.iter_mut().zip(entry.registers.arguments.iter().skip(first)).for_each(|(to, from)| *to = *from);
    with_tracker(entry.return_slot(), |tracker| decode::enter(tracker, call, &arguments, entry));
}

/// Runs after any function that has returned through a gate. Says whether that was for stalls alone.
#[inline(always)]
pub fn on_return(frame: &Return) -> bool {
    #[inline(never)]
    fn finish(frame: &Return) -> bool {
        let mut is_own = false;
        with_tracker(frame.return_slot(), |tracker| is_own = returns::finish(tracker, frame));
        is_own
    }
    is_on() && !Thread::current().is_vfork_child() && finish(frame)
}

/// The thread is jumping, perhaps out of a wait.
#[inline(never)]
pub fn on_jump(slot: usize) {
    with_tracker(slot, |tracker| tracker.state.awaited.slot = 0);
}

/// The thread or its process is ending.
#[inline(never)]
pub fn on_exit(slot: usize) {
    with_tracker(slot, stretch::end_at_last_answer);
}

#[inline(always)]
fn with_tracker(slot: usize, work: impl FnOnce(&mut Tracker)) {
    let opened = RECORDING.load(Acquire);
    if opened == 0 {
        return;
    }
    let thread = Thread::current();
    let Some(mut guard) = thread.lock_writers(slot) else { return };
    // SAFETY: only this function reaches the state, and the guard keeps the thread's signal handlers out of it.
    let state = unsafe { &mut *thread.stalls.get() };
    let generation = u64::from(process::generation());
    let owner = generation << 32 | u64::from(opened as u32);
    if state.owner != owner {
        *state = StallState { owner, ..StallState::default() };
    } else if let log = thread.transfer_log.load(Relaxed)
        && shortcut::has_news(log)
    {
        returns::note_first_client(state);
        shortcut::replay(log, &mut state.routine);
        requests::add_untold(state);
    }
    let options = OPTIONS.load(Acquire);
    let observation = Observation {
        is_from_start: options & recording_options::FOLLOW_EXEC != 0 || opened >> 32 != generation,
        may_ask: options & (recording_options::NO_SYSCALLS | recording_options::NO_QUESTIONS) == 0,
    };
    work(&mut Tracker { state, guard: &mut guard, recording_slot: recording::supervised_slot(), observation });
    // While a request line describes the stretch, every other request must be heard of.
    let log = if requests::has_any_text(state) { 0 } else { shortcut::open_log(&state.routine) };
    thread.transfer_log.store(log, Relaxed);
}
