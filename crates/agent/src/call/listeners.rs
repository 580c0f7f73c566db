//! Listeners and replacements. Their recording has bare records, which follow the stack as timed calls do and carry
//! the listeners' data in place of notes. Each listener's share is its id, the number of its words, and those words.

use core::sync::atomic::Ordering::Acquire;

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::{Entry, Registers, Return};
use slowcall_protocol::{Callback, Invocation};
use slowcall_record::layout::Call;
use slowcall_record::layout::call_flags::{PART, TAIL, UNUSUAL};
use slowcall_record::{Top, Word};

use super::gate::gate_for;
use super::stacks::{self, CallRelation};
use crate::capture::callbacks;
use crate::state::site::Site;
use crate::state::thread::Thread;
use crate::state::writers::WriteContext;

/// On a bare record: the function's replacement is running.
const REPLACED: u32 = PART;

/// Runs the listeners, and says whether a record was opened. `gate` is set only if one was.
#[inline(never)]
pub fn on_entry(context: &mut WriteContext, site: &Site, entry: &mut Entry, gate: &mut Option<Gate>) -> bool {
    let slot = entry.return_slot();
    let inherited = Gate::containing(entry.return_address);
    let relation = stacks::settle(context, slot, inherited.map(stacks::token_of));
    let top = context.writer.top();
    let address = core::ptr::from_ref(site) as u64;
    // A replacement reaches the original by calling the function again.
    if relation != CallRelation::OnOtherStack
        && top.flags.get() & REPLACED != 0
        && top.as_listened().site.get() == address
    {
        return false;
    }
    let replacement = site.replacement.load(Acquire);
    let chosen = gate.or_else(|| gate_for(context, entry.return_address).ok());
    if chosen.is_some() && relation == CallRelation::OnOtherStack {
        stacks::mark_unseen_switch(context);
    }
    let flags = UNUSUAL
        | if relation == CallRelation::TailCall { TAIL } else { 0 }
        | if replacement != 0 { REPLACED } else { 0 };
    let return_address = inherited.map_or(entry.return_address, Gate::return_address);
    let top = context.writer.find_top();
    let mut invocation = invocation(site, &raw mut entry.registers, slot, return_address, top.depth);
    let (Some(chosen), Some(draft)) = (chosen, context.writer.draft_bare(top)) else {
        enter_all(context, site, &mut invocation, &[]);
        return false;
    };
    let words = enter_all(context, site, &mut invocation, draft.room);
    if replacement != 0 {
        entry.value_then_code = replacement;
    } else if words == 0 {
        if relation == CallRelation::OnOtherStack {
            context.writer.remove_dead();
        }
        return false;
    }
    fill_in(draft.call, site, slot, chosen);
    context.writer.open_bare(draft, flags, words);
    *gate = Some(chosen);
    true
}

/// Does all there is to do for a plainly nested call that only has listeners, and says so. Otherwise it changes nothing.
#[inline(always)]
pub fn on_ordinary_entry(thread: &'static Thread, site: &Site, entry: &mut Entry) -> bool {
    let Some(mut writers) = thread.lock_settled_writers(entry.return_slot()) else { return false };
    let Some(context) = writers.listeners() else { return false };
    let slot = entry.return_slot();
    let return_address = entry.return_address;
    let top = context.writer.find_top();
    let is_ordinary = stacks::is_plainly_nested(top.call, slot)
        && top.call.flags.get() & REPLACED == 0
        && site.replacement.load(Acquire) == 0
        && Gate::containing(return_address).is_none();
    if !is_ordinary {
        return false;
    }
    let Ok(gate) = gate_for(&context, return_address) else { return false };
    let Some(draft) = context.writer.draft_bare(top) else { return false };
    entry.run_undiverted(site.body);
    fill_in(draft.call, site, slot, gate);
    let mut invocation = invocation(site, &raw mut entry.registers, slot, return_address, top.depth);
    let words = enter_all(&context, site, &mut invocation, draft.room);
    if words != 0 {
        context.writer.open_bare(draft, UNUSUAL, words);
        entry.route = gate.address();
    }
    true
}

#[inline(always)]
fn invocation(site: &Site, registers: *mut Registers, slot: usize, return_address: usize, depth: usize) -> Invocation {
    Invocation { function: site.entry as usize, depth, ..callbacks::invocation(registers, slot, return_address) }
}

#[inline(always)]
fn fill_in(call: &Call, site: &Site, slot: usize, gate: Gate) {
    call.return_slot.set(slot as u64);
    call.as_hooked().gate_token.set(stacks::token_of(gate));
    call.as_listened().site.set(core::ptr::from_ref(site) as u64);
}

/// Runs the listeners, and gives the number of words of `room` that those took which await the return.
#[inline(always)]
fn enter_all(context: &WriteContext, site: &Site, invocation: &mut Invocation, room: &[Word]) -> usize {
    let mut rest = room;
    callbacks::guarded(context, invocation, |invocation| {
        for attachment in site.attachments() {
            let data_words = attachment.data_len.div_ceil(size_of::<Word>());
            let Some(([id, len], data, after)) = split_share(rest, data_words) else {
                invocation.room = core::ptr::null_mut();
                call(attachment.enter, invocation);
                continue;
            };
            id.set(attachment.id);
            len.set(data_words as u64);
            invocation.room = data.as_ptr().cast_mut().cast();
            if call(attachment.enter, invocation) {
                rest = after;
            }
        }
    });
    room.len() - rest.len()
}

/// The head and the data of the listener's share that `words` start with, and the words after it.
#[inline(always)]
fn split_share(words: &[Word], data_words: usize) -> Option<(&[Word; 2], &[Word], &[Word])> {
    let (head, rest) = words.split_first_chunk()?;
    let (data, after) = rest.split_at_checked(data_words)?;
    Some((head, data, after))
}

/// Does all there is to do for a return that only listeners await, and says so. Otherwise it changes nothing.
#[inline(always)]
pub fn on_ordinary_return(thread: &'static Thread, frame: &mut Return) -> bool {
    let slot = frame.return_slot();
    let Some(mut writers) = thread.lock_settled_writers(slot) else { return false };
    if writers.may_await_elsewhere(slot) {
        return false;
    }
    let Some(mut context) = writers.listeners() else { return false };
    let top = context.writer.find_top();
    let is_ordinary = top.call.return_slot.get() == slot as u64
        && top.call.as_hooked().gate_token.get() == frame.in_gate as u64
        && top.call.flags.get() & TAIL == 0;
    if is_ordinary {
        thread.handed_on.set([0; 2]);
        end(&mut context, top, Some(frame));
    }
    is_ordinary
}

/// Ends the innermost record. If its call returned, runs the listeners that saw it enter and are still attached.
#[inline(never)]
pub fn on_end(context: &mut WriteContext, frame: Option<&mut Return>) {
    end(context, context.writer.find_top(), frame);
}

#[inline(always)]
fn end(context: &mut WriteContext, top: Top, frame: Option<&mut Return>) {
    let shares = context.writer.notes_of(top.call);
    let site = top.call.as_listened().site.get();
    let depth = context.writer.remove_bare(top);
    let Some(frame) = frame.filter(|_| !shares.is_empty()) else { return };
    // SAFETY: this recording's memory is private, and a site lasts as long as its function, which is returning.
    let site = unsafe { &*(site as *const Site) };
    let mut invocation = invocation(site, &raw mut frame.registers, frame.return_slot(), frame.return_address, depth);
    callbacks::guarded(context, &mut invocation, move |invocation| {
        let mut rest = shares;
        while let Some(([id, _], data, after)) = rest.get(1).and_then(|len| split_share(rest, len.get() as usize)) {
            if let Some(attachment) = site.attachments().find(|attachment| attachment.id == id.get()) {
                invocation.room = data.as_ptr().cast_mut().cast();
                call(attachment.leave, invocation);
            }
            rest = after;
        }
    });
}

#[inline(always)]
fn call(callback: Callback, invocation: &mut Invocation) -> bool {
    // SAFETY: the library gave the function and its context together.
    unsafe { (callback.call)(callback.context, invocation) }
}
