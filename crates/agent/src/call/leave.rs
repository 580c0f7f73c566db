//! Everything that can happen when a call ends.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::Return;
use slowcall_protocol::recipe::Program;
use slowcall_protocol::recording_options;
use slowcall_record::layout::Untimed;
use slowcall_record::layout::call_flags::{DEAD, FRAME, NOTED, SAMPLED, TAIL, UNUSUAL};
use slowcall_record::{Closed, Measure, Outcome, Side, Ticks};

use super::{callers, listeners, sampled, span_calls, stacks};
use crate::capture::memory::Memory;
use crate::capture::recipe::{self, Moment};
use crate::state::thread::Thread;
use crate::state::writers::WriteContext;

#[inline(always)]
pub fn on_return(frame: &mut Return) {
    let thread = Thread::current();
    let slot = frame.return_slot();
    let handed = handed_reading(thread.handed_on.take(), slot);
    if thread.is_vfork_child() {
        return;
    }
    let mut is_recorded = false;
    if let Some(mut guard) = thread.lock_writers(slot) {
        guard.each(|context| {
            let now = match context.recording {
                recording if recording.has(recording_options::LISTENERS) => 0,
                recording if recording.has(recording_options::COUNTER) && handed != 0 => handed,
                recording => recording.now(),
            };
            is_recorded |= end_returned(context, frame, now);
            is_recorded |= span_calls::on_return(context, frame, (!is_recorded).then_some(Ticks(now)));
        });
    }
    if !is_recorded && let Some(gate) = Gate::containing(frame.in_gate) {
        gate.remove_orphan();
    }
}

/// Does all there is to do for the return of a call that is ordinary but for its sampler, and says so. Otherwise it
/// changes nothing.
#[inline(always)]
pub fn on_sampled_return(thread: &'static Thread, frame: &Return) -> bool {
    let slot = frame.return_slot();
    let now = handed_reading(thread.handed_on.get(), slot);
    now != 0
        && thread.with_first_writer(slot, |context| {
            let top = context.writer.find_top();
            let is_done = top.call.flags.get() & (SAMPLED | NOTED | TAIL) == SAMPLED
                && top.call.return_slot.get() == slot as u64
                && top.call.as_hooked().gate_token.get() == frame.in_gate as u64
                && sampled::end_if_ordinary(context, top, now);
            if is_done {
                thread.handed_on.set([0; 2]);
            }
            is_done
        })
}

/// The time that the fast path read for the return at `slot`, or zero.
///
/// The two words are not written at once. A signal handler's return between them takes the time and leaves zero.
#[inline(always)]
fn handed_reading([handed_slot, reading]: [u64; 2], slot: usize) -> u64 {
    if handed_slot == slot as u64 { reading } else { 0 }
}

/// Closes the call that returned and those it tail-called. Says whether the recording had a record of it.
#[inline(always)]
fn end_returned(context: &mut WriteContext, frame: &mut Return, mut now: u64) -> bool {
    let slot = frame.return_slot() as u64;
    let token = frame.in_gate as u64;
    let mut is_recorded = false;
    loop {
        let has_returned = |&depth: &usize| {
            let call = context.writer.call(depth);
            call.return_slot.get() == slot && call.as_hooked().gate_token.get() == token
        };
        let Some(depth) = (1..=context.writer.depth()).rev().find(has_returned) else { return is_recorded };
        is_recorded = true;
        let is_tail_call = context.writer.call(depth).flags.get() & TAIL != 0;
        if depth == context.writer.depth() || clear_above(context, depth) {
            now = close(context, now, Some(frame));
        } else {
            context.writer.abandon(depth, Untimed::CrossesFrame);
        }
        if !is_tail_call {
            return true;
        }
    }
}

/// Gives up the calls above `depth`, which were left unseen. Says whether that made it the innermost, which an open
/// frame prevents.
#[cold]
fn clear_above(context: &mut WriteContext, depth: usize) -> bool {
    for above in (depth + 1..=context.writer.depth()).rev() {
        if above <= context.writer.depth() && context.writer.call(above).flags.get() & (FRAME | DEAD) != FRAME {
            stacks::give_up(context, above, Untimed::StackSwitch);
        }
    }
    depth == context.writer.depth()
}

/// Closes the innermost call, which is a hooked one. Without a `frame` it was unwound, and its stack is still intact.
/// Gives the time at which it ended, which is `now` unless its sampler puts that off.
#[inline(always)]
pub fn close(context: &mut WriteContext, mut now: u64, frame: Option<&mut Return>) -> u64 {
    if context.recording.has(recording_options::LISTENERS) {
        listeners::on_end(context, frame);
        return now;
    }
    let flags = context.writer.top().flags.get();
    let takes_more = flags & UNUSUAL != 0 || context.writer.top().has_entry_key();
    let frame = frame.map(|frame| &*frame);
    let measure = if flags & SAMPLED == 0 { Ok(Measure::Wall) } else { sampled::cost(context, &mut now) };
    let outcome = if frame.is_some() { Outcome::Returned } else { Outcome::Unwound };
    match measure {
        Ok(measure) => {
            let closed = context.writer.close(now, outcome, measure);
            if let Some(closed) = closed {
                if closed.is_notable() || takes_more {
                    group_and_keep(context, &closed, frame);
                }
                if (takes_more || flags & SAMPLED != 0) && context.writer.is_surcharge_measured(closed.call) {
                    context.writer.add_surcharge(Side::Outside, context.recording.now().saturating_sub(now));
                }
            }
        }
        Err(reason) => context.writer.abandon(context.writer.depth(), reason),
    }
    now
}

#[inline(never)]
fn group_and_keep(context: &mut WriteContext, closed: &Closed<'static>, frame: Option<&Return>) {
    let call = closed.call;
    let recording = context.recording;
    let recipe = recording.recipes.recipe(call.flags.get());
    // The record's own slot is in shared memory, and so proves nothing about the stack.
    let mut memory = Memory::new(context, frame.map_or(&raw const recipe as usize, Return::return_slot));
    let moment = Moment::End { call, entry_notes: context.writer.notes_of(call), frame, cost: closed.cost };
    let mut note = |context: &WriteContext, program: Program| {
        if program.is_empty() {
            return &[][..];
        }
        context.writer.note_return(closed, |notes| recipe::run(context, program, &moment, &mut memory, notes))
    };
    let costliest_of_group = recipe.filter(|recipe| recipe.has_key()).and_then(|recipe| {
        let key = context.writer.key(closed, note(context, recipe.return_key));
        context.writer.group(closed, key)
    });
    let is_kept = closed.is_notable() || costliest_of_group.is_some();
    let is_awaited = context.writer.is_awaited(closed);
    if !is_kept && !is_awaited {
        return;
    }
    let permit = if is_kept { context.writer.permit(closed, recording) } else { None };
    let notes = recipe.map_or(&[][..], |recipe| note(context, recipe.worst));
    if is_awaited {
        context.writer.give_context(closed, notes);
    }
    // The watcher has stacks of its own.
    let needs_stack = closed.is_worst || costliest_of_group.is_some();
    let stack = permit.as_ref().filter(|_| needs_stack).and_then(|_| callers::native_stack(&memory, call, frame));
    context.writer.explain(permit, stack, recording, |writer, facts| {
        if let Some(entry) = costliest_of_group {
            writer.write_worst(entry, closed, notes, facts);
        }
        writer.keep_notable(closed, notes, facts);
    });
}
