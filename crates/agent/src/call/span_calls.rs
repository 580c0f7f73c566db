//! The entries and returns of functions that have marks.
//!
//! Such a call gets no record on the stack, so it is in no path and no caller of anything. If its return passes a mark,
//! it goes through a gate and is remembered in a list of its own.

use core::ops::Range;

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::{Entry, Return};
use slowcall_record::Ticks;
use slowcall_record::layout::call_flags::UNUSUAL;
use slowcall_record::layout::{AwaitedReturn, Untimed};

use super::gate::gate_for;
use super::{spans, stacks};
use crate::state::recording::{self, RecordingHandle};
use crate::state::site::Site;
use crate::state::thread::Thread;
use crate::state::writers::{Claim, WriteContext};

/// Does all there is to do for a call of a function that only has marks, and says so. Otherwise it changes nothing.
#[inline(always)]
pub fn on_ordinary_entry(thread: &'static Thread, site: &Site, entry: &mut Entry) -> bool {
    recording::supervised_slot() == 0
        && thread.with_first_writer(entry.return_slot(), |context| {
            let marks = site.marks();
            entry.run_undiverted(site.body);
            if spans::pass_entry(context, marks, entry) {
                remember(context, marks, entry, entry.route);
                keep_off_fast_path(context, entry);
            }
            true
        })
}

/// Passes the marks at a call's entry, before any record of it is opened. Says whether [`await_return`] is to follow.
#[inline(never)]
pub fn on_entry(thread: &'static Thread, marks: u16, entry: &Entry) -> bool {
    let recording_slot = recording::supervised_slot();
    let return_slot = entry.return_slot();
    let Some(mut guard) = thread.lock_writers(return_slot) else {
        if let Some(handle) = RecordingHandle::of(recording_slot) {
            spans::count_without_writer(&handle, marks, thread.why_locked_out());
        }
        return false;
    };
    if recording_slot >= slowcall_protocol::RECORDING_SLOTS {
        return false;
    }
    if let Claim::NoRoom(handle) = guard.claim_slot(recording_slot) {
        spans::count_without_writer(&handle, marks, Untimed::OutOfMemory);
    }
    guard.with(recording_slot, |context| spans::pass_entry(context, marks, entry)) == Some(true)
}

/// Has a call return through a gate, unless a record has seen to that. `undiverted` is the route that it had at first.
#[inline(never)]
pub fn await_return(thread: &'static Thread, marks: u16, entry: &mut Entry, undiverted: usize) {
    let Some(mut guard) = thread.lock_writers(entry.return_slot()) else { return };
    guard.with(recording::supervised_slot(), |context| remember(context, marks, entry, undiverted));
    guard.with(0, |context| keep_off_fast_path(context, entry));
}

/// Adds a call to the list, if there is room and it can have a gate.
#[inline(always)]
fn remember(context: &WriteContext, marks: u16, entry: &mut Entry, undiverted: usize) -> Option<()> {
    let slot = entry.return_slot();
    let inherited = Gate::containing(entry.return_address);
    if inherited.is_none() {
        forget_returns(context, |other| other == slot);
    }
    let history = context.writer.span_history();
    let awaited = history.returns.get(history.awaited.get() as usize)?;
    let shared = inherited.or_else(|| Gate::containing(entry.route).filter(|_| entry.route != undiverted));
    let gate = shared.or_else(|| gate_for(context, entry.return_address).ok())?;
    if shared.is_none() {
        entry.route = gate.address();
    }
    awaited.return_slot.set(slot as u64);
    awaited.gate_token.set(stacks::token_of(gate));
    awaited.marks.set(marks.into());
    awaited.owns_gate.set(shared.is_none().into());
    awaited.arguments.iter().zip(entry.registers.arguments).for_each(|(field, value)| field.set(value as u64));
    history.awaited.add(1);
    Some(())
}

/// The fast path would end the return of a record in recording slot zero without a look at the list.
#[inline(always)]
fn keep_off_fast_path(context: &WriteContext, entry: &Entry) {
    let top = context.writer.top();
    if top.return_slot.get() == entry.return_slot() as u64 {
        top.flags.set(top.flags.get() | UNUSUAL);
    }
}

/// Passes the marks that awaited a return. Says whether the call went through its gate for their sake.
///
/// `reading` is the time of the return, if nothing has been done since.
#[inline(always)]
pub fn on_return(context: &mut WriteContext, frame: &Return, reading: Option<Ticks>) -> bool {
    context.writer.span_history().awaited.get() != 0 && pass_awaited(context, frame, reading)
}

#[inline(never)]
fn pass_awaited(context: &mut WriteContext, frame: &Return, mut reading: Option<Ticks>) -> bool {
    let slot = frame.return_slot();
    let mut owns_gate = false;
    // Several end together after tail calls.
    for awaited in in_use(context).iter().rev() {
        if awaited.return_slot.get() != slot as u64 || awaited.gate_token.get() != frame.in_gate as u64 {
            continue;
        }
        owns_gate |= awaited.owns_gate.get() != 0;
        awaited.return_slot.set(0);
        spans::pass_return(context, awaited, frame, reading.take());
    }
    forget_returns(context, |_| false);
    owns_gate
}

/// Drops the calls that a jump up the thread's own stack leaves behind. Those of a fiber may yet return.
pub fn forget_jumped_over(context: &WriteContext, jump: Range<usize>) {
    let stack = context.thread.stack();
    if stack.contains(&jump.start) && stack.contains(&jump.end) {
        forget_returns(context, |slot| jump.contains(&slot));
    }
}

/// Drops the calls that will never return, by their return slots, and frees the places at the end of the list.
#[inline(always)]
fn forget_returns(context: &WriteContext, is_left: impl Fn(usize) -> bool) {
    let mut used = 0;
    for (index, awaited) in in_use(context).iter().enumerate() {
        match awaited.return_slot.get() as usize {
            0 => {}
            slot if is_left(slot) => awaited.return_slot.set(0),
            _ => used = index + 1,
        }
    }
    context.writer.span_history().awaited.set(used as u32);
}

#[inline(always)]
fn in_use(context: &WriteContext) -> &'static [AwaitedReturn] {
    let history = context.writer.span_history();
    history.returns.get(..history.awaited.get() as usize).unwrap_or_default()
}
