//! Everything that can happen when a hooked function is entered.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::Entry;
use slowcall_protocol::Timed;
use slowcall_record::Side;
use slowcall_record::layout::call_flags::{BARE, COUNTED_ONLY, NOTED, PART, SAMPLED, SCOPED, TAIL, UNUSUAL};
use slowcall_record::layout::{Call, ROOT, Untimed};

use super::gate::{gate_for, why_only_counted};
use super::{listeners, sampled, stacks};
use crate::capture::memory::Memory;
use crate::capture::recipe::{self, Moment};
use crate::state::recording::RecordingHandle;
use crate::state::site::Site;
use crate::state::thread::Thread;
use crate::state::writers::{Claim, WriteContext, WriterGuard};

#[inline(always)]
pub fn on_entry(thread: &'static Thread, site: &Site, entry: &mut Entry) {
    if site.counters() != 0 {
        count(thread, site.counters());
    }
    match thread.lock_writers(entry.return_slot()) {
        Some(mut guard) => open_in_each_recording(&mut guard, site, entry),
        None => count_without_writer(site, thread.why_locked_out()),
    }
}

/// Does all there is to do for a call that only recording slot zero times, and says so. Otherwise it changes nothing.
#[inline(always)]
pub fn on_entry_for_first_slot(thread: &'static Thread, site: &Site, entry: &mut Entry) -> bool {
    let timed = site.first_timing();
    timed.0 != 0
        && Gate::containing(entry.return_address).is_none()
        && thread.with_first_writer(entry.return_slot(), |context| {
            let mut gate = None;
            entry.run_undiverted(site.body);
            open(context, timed, entry, &mut gate);
            if let Some(gate) = gate {
                entry.route = gate.address();
            }
            true
        })
}

/// Such a child shares its parent's memory, and must not write in its parent's block.
pub fn on_entry_of_vfork_child(site: &Site) {
    count_without_writer(site, Untimed::VforkChild);
}

fn count(thread: &Thread, mask: u32) {
    let chosen = thread.counters.iter().enumerate().filter(|(index, _)| mask & 1 << index != 0);
    chosen.for_each(|(_, counter)| counter.set(counter.get().wrapping_add(1)));
}

#[cold]
fn count_without_writer(site: &Site, reason: Untimed) {
    // Whether a scoped call is inside a chosen one is known only to the writer.
    for (recording_slot, timed) in site.timings().filter(|(_, timed)| timed.flags() & (BARE | SCOPED) == 0) {
        if let Some(handle) =
            RecordingHandle::of(recording_slot).filter(|handle| handle.recorder.header().paused.get() == 0)
        {
            handle.recorder.count_shared(timed.function(), reason);
        }
    }
}

#[inline(always)]
fn open_in_each_recording(guard: &mut WriterGuard, site: &Site, entry: &mut Entry) {
    // A tail call already returns through its caller's gate, and shares its return slot.
    let inherited = Gate::containing(entry.return_address);
    let mut gate = inherited;
    let mut is_shared = false;
    for (recording_slot, timed) in site.timings() {
        let is_listeners = timed.flags() & BARE != 0;
        if is_listeners && !site.is_listened_to() {
            continue;
        }
        match guard.claim_slot(recording_slot) {
            Claim::Claimed if is_listeners => {
                let opened = guard.with(recording_slot, |context| listeners::on_entry(context, site, entry, &mut gate));
                is_shared |= opened == Some(true);
            }
            Claim::Claimed => {
                let opened = guard.with(recording_slot, |context| open(context, timed, entry, &mut gate));
                is_shared |= opened == Some(true) && recording_slot > 0;
            }
            Claim::NoRoom(recording) if !is_listeners => {
                recording.recorder.count_shared(timed.function(), Untimed::OutOfMemory);
            }
            Claim::NoRoom(_) | Claim::NoRecording => {}
        }
    }
    if let (Some(gate), None) = (gate, inherited) {
        entry.route = gate.address();
    }
    if is_shared {
        // The fast path would end the return in recording slot zero alone.
        guard.with(0, |context| {
            let top = context.writer.top();
            if top.return_slot.get() == entry.return_slot() as u64 {
                top.flags.set(top.flags.get() | UNUSUAL);
            }
        });
    }
}

/// Opens a record and says so, or accounts for the call in some other way. `gate` is set only if a record needs it.
#[inline(always)]
fn open(context: &mut WriteContext, timed: Timed, entry: &Entry, gate: &mut Option<Gate>) -> bool {
    let function = timed.function();
    let mut flags = timed.flags() & !NOTED;
    let slot = entry.return_slot();
    if context.recording.recorder.header().paused.get() != 0 {
        return false;
    }
    let inherited = Gate::containing(entry.return_address);
    let relation = stacks::settle(context, slot, inherited.map(stacks::token_of));
    let top = context.writer.top();
    let has_caller = relation != stacks::CallRelation::OnOtherStack && top.node.get() != ROOT;
    if flags & SCOPED != 0 && !has_caller {
        return false;
    }
    if flags & PART != 0 && has_caller && context.writer.function_of(top) == function && top.flags.get() & PART == 0 {
        return false;
    }
    let chosen = match *gate {
        _ if flags & COUNTED_ONLY != 0 => Err(why_only_counted(context, entry.return_address)),
        _ if relation == stacks::CallRelation::TailCall && is_in_tail_chain(context, function) => {
            Err(Untimed::TailCallLoop)
        }
        Some(gate) => Ok(gate),
        None => gate_for(context, entry.return_address),
    };
    let chosen = match chosen {
        Ok(chosen) => chosen,
        Err(reason) => {
            context.writer.count(function, reason);
            return false;
        }
    };
    match relation {
        stacks::CallRelation::TailCall => flags |= TAIL,
        stacks::CallRelation::OnOtherStack => {
            stacks::mark_unseen_switch(context);
            // Its end must take the boundary away too.
            flags |= UNUSUAL;
        }
        // Another recording may be waiting for the same return.
        stacks::CallRelation::Nested if inherited.is_some() => flags |= UNUSUAL,
        stacks::CallRelation::Nested => {}
    }
    let Some(call) = context.writer.prepare(function, flags) else {
        context.writer.remove_dead();
        return false;
    };
    call.return_slot.set(slot as u64);
    call.as_hooked().gate_token.set(stacks::token_of(chosen));
    call.arguments.iter().zip(entry.registers.arguments).for_each(|(field, value)| field.set(value as u64));
    if timed.flags() & NOTED != 0 {
        take_notes(context, call, entry);
    }
    let now = begin_time(context);
    if flags & SAMPLED == 0 {
        context.writer.begin(call, now);
    } else {
        sampled::begin(context, call, now);
    }
    *gate = Some(chosen);
    true
}

/// The time at which a call begins, after any upkeep that was due.
#[inline(always)]
pub fn begin_time(context: &mut WriteContext) -> u64 {
    let now = context.recording.now();
    if context.writer.is_upkeep_due(now) { context.writer.upkeep(now, context.recording) } else { now }
}

#[inline(never)]
fn take_notes(context: &mut WriteContext, call: &Call, entry: &Entry) {
    let Some(recipe) = context.recording.recipes.recipe(call.flags.get()) else { return };
    let mut memory = Memory::new(context, entry.return_slot());
    let annotate = || {
        context.writer.annotate(call, |notes| {
            let mut key_start = 0;
            for program in [recipe.entry, recipe.entry_key] {
                key_start = notes.used();
                recipe::run(context, program, &Moment::Entry(entry), &mut memory, notes);
            }
            call.key_words.set((notes.used() - key_start) as u64);
            if notes.used() == key_start && recipe.has_key() {
                // Nothing else in the record says that the call has a group.
                call.flags.set(call.flags.get() | UNUSUAL);
            }
        })
    };
    context.writer.surcharged(call, Side::Outside, || context.recording.now(), annotate);
}

#[cold]
fn is_in_tail_chain(context: &WriteContext, function: u32) -> bool {
    /// A function may well be jumped back into once or twice, as when it retries after growing a buffer.
    const SHORT_CHAIN: usize = 8;
    let slot = context.writer.top().return_slot.get();
    let mut chain = context.writer.open_calls().take_while(|call| call.return_slot.get() == slot);
    chain.clone().nth(SHORT_CHAIN).is_some() && chain.any(|call| context.writer.function_of(call) == function)
}
