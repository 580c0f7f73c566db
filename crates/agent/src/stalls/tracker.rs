//! Acts on the verdict on a wait, and arranges to hear of its return.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::Entry;
use slowcall_protocol::WaitCall;
use slowcall_record::Ticks;
use slowcall_record::layout::call_flags::UNUSUAL;

use super::{locks, sharing, stretch};
use crate::call::{gate, stacks};
use crate::idle::routine::{Class, Evidence, Verdict, Wait};
use crate::state::stalls::{Awaited, StallState};
use crate::state::thread::Thread;
use crate::state::writers::{Claim, WriteContext, WriterGuard};

/// A function's own arguments, which follow the number in a call of `syscall`.
pub type Arguments = [usize; 5];

/// How much the agent can know of the process.
#[derive(Clone, Copy)]
pub struct Observation {
    /// It has seen all that the process has done.
    pub is_from_start: bool,
    /// It may ask the kernel about descriptors and mutexes.
    pub may_ask: bool,
}

/// One thread's state, for the length of one event.
pub struct Tracker<'a> {
    pub state: &'a mut StallState,
    pub guard: &'a mut WriterGuard,
    pub recording_slot: usize,
    pub observation: Observation,
}

impl Tracker<'_> {
    /// Runs `work` on the recording. Only a thread that comes here takes a thread slot.
    #[inline(always)]
    pub fn record<T>(&mut self, work: impl FnOnce(&mut StallState, &mut WriteContext) -> T) -> Option<T> {
        let is_running = self.recording_slot < slowcall_protocol::RECORDING_SLOTS;
        let Some(Claim::Claimed) = is_running.then(|| self.guard.claim_slot(self.recording_slot)) else { return None };
        self.guard.with(self.recording_slot, |context| work(self.state, context))
    }

    /// Judges a wait that is about to begin, and ends the stretch if it is an idle one. The result is for
    /// [`Tracker::expect_return`].
    #[inline(always)]
    pub fn enter_wait(&mut self, wait: Wait, evidence: Evidence, call: WaitCall) -> Awaited {
        let verdict = self.state.routine.judge(&wait, evidence);
        let mut awaited = Awaited { wait, verdict, call: call as u8, descriptor: -1, ..Awaited::default() };
        if verdict != Verdict::Inside {
            let may_ask = self.observation.may_ask;
            self.record(|state, context| act(state, context, &mut awaited, evidence, call, may_ask));
        }
        awaited
    }

    /// Judges a wait, and has its return reported if that matters.
    #[inline(always)]
    pub fn follow(&mut self, wait: Wait, evidence: Evidence, call: WaitCall, entry: &mut Entry) {
        let awaited = self.enter_wait(wait, evidence, call);
        if awaited.verdict != Verdict::Inside {
            self.expect_return(entry, awaited);
        }
    }

    /// Has the call return through a gate. Where it can't, the thread is in no stretch until its next idle wait.
    #[inline(always)]
    pub fn expect_return(&mut self, entry: &mut Entry, awaited: Awaited) {
        let slot = entry.return_slot();
        let is_diverted = self.record(|state, context| {
            // A hook may have chosen a gate already, for this call or for the one that has jumped here.
            let known = Gate::containing(entry.route).or(Gate::containing(entry.return_address));
            let gate = known.or_else(|| gate::gate_for(context, entry.return_address).ok())?;
            if known.is_none() {
                entry.route = gate.address();
            }
            state.awaited = Awaited { slot, token: stacks::token_of(gate), is_shared: known.is_some(), ..awaited };
            Some(known.is_some())
        });
        match is_diverted.flatten() {
            // The fast path would end the return in recording slot zero alone.
            Some(true) => {
                self.guard.with(0, |context| {
                    let top = context.writer.top();
                    if top.return_slot.get() == slot as u64 {
                        top.flags.set(top.flags.get() | UNUSUAL);
                    }
                });
            }
            Some(false) => {}
            None if awaited.verdict == Verdict::Inside => {}
            None => self.abandon(),
        }
    }

    /// Forgets the present stretch, since the thread may be idle for some of it.
    #[cold]
    pub fn abandon(&mut self) {
        if self.state.routine.is_open {
            self.record(|_, context| context.writer.drop_stretch());
        }
        self.state.routine.stop();
    }
}

#[inline(always)]
fn act(
    state: &mut StallState,
    context: &mut WriteContext,
    awaited: &mut Awaited,
    evidence: Evidence,
    call: WaitCall,
    may_ask: bool,
) {
    let wait = awaited.wait;
    awaited.since = Ticks(context.recording.now());
    // A stall must not wait for the client's next request in order to be reported.
    if awaited.verdict == Verdict::Tentative
        && state.routine.work.answered == wait.object
        && stretch::may_be_stall(context, awaited.since)
    {
        awaited.verdict = Verdict::Parked;
    }
    match awaited.verdict {
        Verdict::Inside => {}
        Verdict::Tentative => context.writer.stretch().is_in_doubt.set(1),
        Verdict::Doubtful => {
            state.routine.work.doubt(&wait);
            context.writer.stretch().is_in_doubt.set((!state.routine.is_proven).into());
        }
        Verdict::Idle | Verdict::Parked => {
            let is_last = awaited.verdict == Verdict::Parked && state.routine.is_winding_down();
            let last_answer = Some(state.answered_at).filter(|&at| is_last && at != Ticks::ZERO);
            let end = locks::idle_since(state, context, call, may_ask, awaited.since)
                .or(last_answer)
                .unwrap_or(awaited.since);
            if state.routine.is_open && state.routine.counts_until(&wait, awaited.verdict) {
                stretch::end(state, context, end, awaited.since);
            }
            context.writer.drop_stretch();
            state.has_loop &= !state.routine.go_idle(&wait, awaited.verdict, evidence);
            if wait.class == Class::Multiplexer {
                sharing::note_waiter(wait.object, state.routine.has_parked());
            }
        }
    }
}

/// A wait of the function that is being entered.
#[inline(always)]
pub fn wait_at(entry: &Entry, class: Class, object: u32) -> Wait {
    const PAGE_OFFSET: usize = 0xfff;
    const MULTIPLIER: u32 = 0x9e37_79b9;
    let slot = entry.return_slot();
    let stack = Thread::current().stack().range();
    let depth = if stack.contains(&slot) { (stack.end - slot) as u32 } else { 0 };
    let caller = Gate::containing(entry.return_address).map_or(entry.return_address, Gate::return_address);
    // The offset in its page is the same in every process that runs the program.
    let site = (caller & PAGE_OFFSET) as u32;
    let place = (depth.rotate_left(12) ^ site).wrapping_mul(MULTIPLIER) | 1;
    Wait { class, object, depth, place, is_interpreted: class == Class::Queue && sharing::has_python() }
}
