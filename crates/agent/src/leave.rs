//! Everything that can happen when a call ends.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::Return;
use slowcall_protocol::lane_options;
use slowcall_record::layout::Untimed;
use slowcall_record::layout::call_flags::{DEAD, FRAME, SAMPLED, TAIL, UNUSUAL};
use slowcall_record::{Closed, Measure, Outcome, Side};

use crate::capture::{self, Moment};
use crate::memory::Memory;
use crate::thread::{Lane, Thread};
use crate::x86_64::fast::Stubs;
use crate::{explain, listeners, sampler, stacks};

#[inline(always)]
pub fn on_return(frame: &mut Return) {
    let (thread, slot) = (Thread::current(), frame.slot());
    let [handed_slot, handed_reading] = thread.handed_on.take();
    if thread.is_borrowed() {
        return;
    }
    let mut is_recorded = false;
    if let Some(mut held) = thread.hold(slot) {
        held.each(|lane| {
            let now = match lane.recording {
                recording if recording.has(lane_options::LISTENERS) => 0,
                recording if recording.has(lane_options::COUNTER) && handed_slot == slot as u64 => handed_reading,
                recording => recording.now(),
            };
            is_recorded |= end_returned(lane, frame, now);
        });
    }
    if !is_recorded && let Some(gate) = Gate::containing::<Stubs>(frame.in_gate) {
        gate.remove_orphan();
    }
}

/// Closes the call that returned and those it tail-called. Says whether the lane had a record of it.
#[inline(always)]
fn end_returned(lane: &mut Lane, frame: &mut Return, mut now: u64) -> bool {
    let (slot, token) = (frame.slot() as u64, frame.in_gate as u64);
    let mut is_recorded = false;
    loop {
        let has_returned = |&depth: &usize| {
            let call = lane.writer.call(depth);
            call.return_slot.get() == slot && call.as_hooked().gate_token.get() == token
        };
        let Some(depth) = (1..=lane.writer.depth()).rev().find(has_returned) else { return is_recorded };
        is_recorded = true;
        let is_tail_call = lane.writer.call(depth).flags.get() & TAIL != 0;
        if depth == lane.writer.depth() || clear_above(lane, depth) {
            now = close(lane, now, Some(frame));
        } else {
            lane.writer.abandon(depth, Untimed::CrossesFrame);
        }
        if !is_tail_call {
            return true;
        }
    }
}

/// Gives up the calls above `depth`, which were left unseen. Says whether that made it the innermost, which an open
/// frame prevents.
#[cold]
fn clear_above(lane: &mut Lane, depth: usize) -> bool {
    for above in (depth + 1..=lane.writer.depth()).rev() {
        if above <= lane.writer.depth() && lane.writer.call(above).flags.get() & (FRAME | DEAD) != FRAME {
            stacks::give_up(lane, above, Untimed::StackSwitch);
        }
    }
    depth == lane.writer.depth()
}

/// Closes the innermost call, which is a hooked one. Without a `frame` it was unwound, and its stack is still intact.
/// Gives the time at which it ended, which is `now` unless its sampler puts that off.
#[inline(always)]
pub fn close(lane: &mut Lane, mut now: u64, frame: Option<&mut Return>) -> u64 {
    if lane.recording.has(lane_options::LISTENERS) {
        listeners::on_end(lane, frame);
        return now;
    }
    let (flags, frame) = (lane.writer.top().flags.get(), frame.map(|frame| &*frame));
    let measure = if flags & SAMPLED == 0 { Ok(Measure::Wall) } else { sampled_cost(lane, &mut now) };
    let outcome = if frame.is_some() { Outcome::Returned } else { Outcome::Unwound };
    match measure {
        Ok(measure) => {
            let closed = lane.writer.close(now, outcome, measure);
            if let Some(closed) = closed.filter(|closed| closed.is_worst || flags & UNUSUAL != 0) {
                group_and_keep(lane, &closed, frame);
                if flags & UNUSUAL != 0 && lane.writer.is_surcharge_measured(closed.call) {
                    lane.writer.add_surcharge(Side::Outside, lane.recording.now().saturating_sub(now));
                }
            }
        }
        Err(reason) => lane.writer.abandon(lane.writer.depth(), reason),
    }
    now
}

#[inline(never)]
fn sampled_cost(lane: &Lane, end: &mut u64) -> Result<Measure, Untimed> {
    let call = lane.writer.top();
    let reading = lane.recording.book.recipe(call.flags.get()).and_then(|recipe| sampler::read(lane, &recipe));
    if sampler::draws_preemptions(lane, call.flags.get()) {
        let returned = core::mem::replace(end, lane.recording.now());
        if lane.writer.is_surcharge_measured(call) {
            lane.writer.add_surcharge(Side::Inside, end.saturating_sub(returned));
        }
    }
    let cost = reading.ok_or(Untimed::CallbackFailed)?.checked_sub(lane.writer.cold(call).sampler_reading.get());
    cost.map(Measure::Sampled).ok_or(Untimed::SamplerWentBackwards)
}

#[inline(never)]
fn group_and_keep(lane: &mut Lane, closed: &Closed<'static>, frame: Option<&Return>) {
    let (call, recording) = (closed.call, lane.recording);
    let recipe = recording.book.recipe(call.flags.get());
    // The record's own slot is in shared memory, and so proves nothing about the stack.
    let mut memory = Memory::new(lane, frame.map_or(&raw const recipe as usize, Return::slot));
    let moment = Moment::End { call, entry_notes: lane.writer.notes_of(call), frame, cost: closed.cost };
    let mut note = |lane: &Lane, program| {
        lane.writer.note_return(closed, |notes| capture::run(lane, program, &moment, &mut memory, notes))
    };
    let dearest_of_group = recipe.filter(|recipe| recipe.has_key()).and_then(|recipe| {
        let key = lane.writer.key(closed, note(lane, recipe.return_key));
        lane.writer.group(closed, key)
    });
    let is_kept = closed.is_worst || dearest_of_group.is_some();
    let is_awaited = lane.writer.is_awaited(closed);
    if !is_kept && !is_awaited {
        return;
    }
    let permit = if is_kept { lane.writer.permit(closed, recording) } else { None };
    let notes = recipe.map_or(&[][..], |recipe| note(lane, recipe.worst));
    if is_awaited {
        lane.writer.give_context(closed, notes);
    }
    let stack = explain::native_stack(&memory, call, frame);
    lane.writer.explain(permit, stack, recording, |writer, facts| {
        if let Some(entry) = dearest_of_group {
            writer.write_worst(entry, closed, notes, facts);
        }
        if closed.is_worst {
            writer.keep(closed, notes, facts);
        }
    });
}
