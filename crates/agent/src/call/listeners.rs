//! Listeners and replacements. Their recording has bare records, which follow the stack as timed calls do and carry
//! each listener's data in their notes: its id, then its words.

use core::sync::atomic::Ordering::Acquire;

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::{Entry, Return};
use slowcall_protocol::{Attachment, Callback, Invocation};
use slowcall_record::Word;
use slowcall_record::layout::call_flags::{PART, TAIL, UNUSUAL};
use slowcall_record::notes::{self, Kind, NoteWriter};

use super::gate::gate_for;
use super::stacks::{self, CallRelation};
use crate::capture::callbacks;
use crate::state::site::Site;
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
    let call = chosen.and_then(|_| context.writer.prepare_bare(flags));
    let mut invocation = callbacks::invocation(
        &raw mut entry.registers,
        slot,
        inherited.map_or(entry.return_address, Gate::return_address),
    );
    invocation.function = site.entry as usize;
    let mut listen = |notes: &mut NoteWriter| {
        callbacks::guarded(context, &mut invocation, |invocation| {
            site.attachments().for_each(|attachment| enter_one(attachment, invocation, notes))
        });
        notes.used() > 0
    };
    let (Some(call), Some(chosen)) = (call, chosen) else {
        listen(&mut NoteWriter::new(&[]));
        return false;
    };
    let mut is_awaited = false;
    context.writer.annotate(call, |notes| is_awaited = listen(notes));
    if replacement != 0 {
        entry.value_then_code = replacement;
    } else if !is_awaited {
        if relation == CallRelation::OnOtherStack {
            context.writer.remove_dead();
        }
        return false;
    }
    call.return_slot.set(slot as u64);
    call.as_hooked().gate_token.set(stacks::token_of(chosen));
    call.as_listened().site.set(address);
    context.writer.begin(call, 0);
    *gate = Some(chosen);
    true
}

#[inline(always)]
fn enter_one(attachment: &Attachment, invocation: &mut Invocation, notes: &mut NoteWriter) {
    let room = notes.text_room().split_first().filter(|(_, data)| size_of_val(*data) >= attachment.data_len);
    invocation.room = room.map_or(core::ptr::null_mut(), |(_, data)| data.as_ptr().cast_mut().cast());
    if call(attachment.enter, invocation)
        && let Some((id, _)) = room
    {
        id.set(attachment.id);
        notes.commit(Kind::Text, size_of::<Word>() + attachment.data_len);
    }
}

/// Ends the innermost record. If its call returned, runs the listeners that saw it enter and are still attached.
#[inline(never)]
pub fn on_end(context: &mut WriteContext, frame: Option<&mut Return>) {
    let call = context.writer.top();
    let notes = context.writer.notes_of(call);
    let site = call.as_listened().site.get();
    context.writer.remove_bare();
    let Some(frame) = frame.filter(|_| !notes.is_empty()) else { return };
    // SAFETY: this recording's memory is private, and a site lasts as long as its function, which is returning.
    let site = unsafe { &*(site as *const Site) };
    let mut invocation = callbacks::invocation(&raw mut frame.registers, frame.return_slot(), frame.return_address);
    invocation.function = site.entry as usize;
    callbacks::guarded(context, &mut invocation, |invocation| {
        for (id, data) in notes::split(notes, Word::get).filter_map(|(_, _, words)| words.split_first()) {
            if let Some(attachment) = site.attachments().find(|attachment| attachment.id == id.get()) {
                invocation.room = data.as_ptr().cast_mut().cast();
                self::call(attachment.leave, invocation);
            }
        }
    });
}

#[inline(always)]
fn call(callback: Callback, invocation: &mut Invocation) -> bool {
    // SAFETY: the library gave the function and its context together.
    unsafe { (callback.call)(callback.context, invocation) }
}
