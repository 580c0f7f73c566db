//! Takes a program's global frames into the supervisor's recording, where they nest with hooked calls.

use core::sync::atomic::{AtomicU64, Ordering};

use slowcall_protocol::recording_options;
use slowcall_record::explanation::{Facts, Stack};
use slowcall_record::host::{Ending, Host, Words, endings};
use slowcall_record::layout::Untimed;
use slowcall_record::layout::call_flags::RESUMED;
use slowcall_record::{Measure, Outcome, Ticket};

use super::enter;
use crate::state::recording;
use crate::state::thread::Thread;
use crate::state::writers::{Claim, WriteContext};

const LONGEST_DESCRIPTION: usize = 1024;

pub static HOST: Host = Host { enter, leave };

#[inline(always)]
fn with_supervised<T>(work: impl FnOnce(&mut WriteContext) -> Option<T>) -> Option<T> {
    let thread = Thread::current();
    let recording_slot = recording::supervised_slot();
    if recording_slot >= slowcall_protocol::RECORDING_SLOTS || thread.is_calling_out() || thread.is_vfork_child() {
        return None;
    }
    let mut guard = thread.lock_writers(&raw const recording_slot as usize)?;
    let Claim::Claimed = guard.claim_slot(recording_slot) else { return None };
    guard.with(recording_slot, work)?
}

unsafe extern "C" fn enter(name: *const u8, len: usize, known: &AtomicU64, flags: u32) -> u64 {
    // SAFETY: the library passes the bytes of a name.
    let name = unsafe { core::slice::from_raw_parts(name, len) };
    let opened = with_supervised(|context| {
        let recorder = &context.recording.recorder;
        let number = u64::from(context.recording.number);
        if recorder.header().paused.get() != 0 {
            return None;
        }
        let function = match known.load(Ordering::Relaxed) {
            noted if noted >> 32 == number => noted as u32,
            _ => recorder
                .frame_for(name)
                .inspect(|&function| known.store(number << 32 | u64::from(function), Ordering::Relaxed))?,
        };
        let (call, ticket) = context.writer.prepare_frame(function, flags & RESUMED)?;
        let now = enter::begin_time(context);
        context.writer.begin(call, now);
        Some(ticket.0)
    });
    opened.unwrap_or(0)
}

unsafe extern "C" fn leave(ticket: u64, ending: &Ending) {
    with_supervised(|context| {
        let now = context.recording.now();
        let ticket = Ticket(ticket);
        let call = context.writer.frame(ticket)?;
        let has_same_clock = ending.uses_counter == context.recording.has(recording_options::COUNTER);
        let started = now.saturating_sub(ending.age);
        let measure = match ending.kind {
            _ if ticket != context.writer.top_ticket() => Err(None),
            endings::WHOLE => Ok(Measure::Wall),
            endings::PAUSED => Ok(Measure::Paused),
            endings::FINISHED if has_same_clock => {
                Ok(Measure::Finished { started, busy: ending.busy, polls: ending.polls })
            }
            endings::SPAN if has_same_clock => {
                call.start.set(started);
                call.children.set(ending.busy);
                Ok(Measure::Wall)
            }
            _ => Err(Some(Untimed::SamplingOnly)),
        };
        match measure {
            Ok(measure) => close(context, now, measure, ending),
            Err(Some(_)) if ending.kind == endings::PLACEHOLDER => context.writer.discard_placeholder(),
            Err(Some(reason)) => context.writer.leave_untimed(reason),
            Err(None) => context.writer.leave_out_of_order(ticket),
        }
        Some(())
    });
}

fn close(context: &mut WriteContext, now: u64, measure: Measure, ending: &Ending) {
    let outcome = if ending.is_unwound { Outcome::Unwound } else { Outcome::Returned };
    let Some(closed) = context.writer.close(now, outcome, measure).filter(|closed| closed.is_worst) else { return };
    let permit = if ending.kind == endings::SPAN { None } else { context.writer.permit(&closed, context.recording) };
    let mut words = Words::default();
    // SAFETY: the library gave the function and its context together.
    context.thread.call_out(|| unsafe { (ending.describe)(ending.context, &mut words) });
    let bytes = |[address, len]: [usize; 2]| {
        // SAFETY: each is empty, or bytes that last until this call returns.
        (len > 0).then(|| unsafe { core::slice::from_raw_parts(address as *const u8, len) })
    };
    let description = bytes(words.description).filter(|_| !context.recording.has(recording_options::NO_ARGUMENTS));
    let notes = context
        .writer
        .note_return(&closed, |notes| description.into_iter().for_each(|text| notes.text(text, LONGEST_DESCRIPTION)));
    let stack = bytes(words.stack).map(Stack::Text);
    if ending.kind == endings::SPAN {
        context.writer.keep(&closed, notes, Some(&Facts::of_span(stack)));
    } else {
        context.writer.explain(permit, stack, context.recording, |writer, facts| writer.keep(&closed, notes, facts));
    }
}
