//! Everything that can happen when a hooked function is entered.

use slowcall_intercept::gates::{self, Gate, NoGate, Verdict};
use slowcall_intercept::stubs::{self, Entry};
use slowcall_protocol::{Probe, Timed, recording_options};
use slowcall_record::Side;
use slowcall_record::layout::call_flags::{BARE, COUNTED_ONLY, NOTED, PART, SAMPLED, SCOPED, TAIL, UNUSUAL};
use slowcall_record::layout::{Call, ROOT, Untimed};

use crate::capture::{self, Moment};
use crate::memory::Memory;
use crate::recording::Share;
use crate::site::Site;
use crate::thread::{Thread, WriteContext, WriterGuard};
use crate::x86_64::fast::Stubs;
use crate::{listeners, modules, probes, sampler, stacks};

#[inline(always)]
pub fn on_entry(site: &Site, entry: &mut Entry) {
    entry.value_then_code = site.body;
    entry.route = stubs::undiverted as *const () as usize;
    let thread = Thread::current();
    if thread.is_calling_out() {
        // The code that the agent calls keeps its jumps to itself, but can change the whole process.
        if let Some((probe @ (Probe::Remap | Probe::ModulesChanged), argument)) = site.probe() {
            probes::fire(probe, argument, entry, false);
        }
        return;
    }
    let is_borrowed = thread.is_borrowed();
    if is_borrowed {
        count_without_writer(site, Untimed::VforkChild);
    } else {
        if site.counters() != 0 {
            count(thread, site.counters());
        }
        match thread.hold(entry.slot()) {
            Some(mut guard) => open_in_each_recording(&mut guard, site, entry),
            None => count_without_writer(site, thread.why_not_held()),
        }
    }
    if let Some((probe, argument)) = site.probe() {
        probes::fire(probe, argument, entry, is_borrowed);
    }
}

fn count(thread: &Thread, mask: u32) {
    let chosen = thread.counters.iter().enumerate().filter(|(index, _)| mask & 1 << index != 0);
    chosen.for_each(|(_, counter)| counter.set(counter.get().wrapping_add(1)));
}

#[cold]
fn count_without_writer(site: &Site, reason: Untimed) {
    // Whether a scoped call is inside a chosen one is known only to the writer.
    for (context, timed) in site.timings().filter(|(_, timed)| timed.flags() & (BARE | SCOPED) == 0) {
        if let Some(share) = Share::of(context).filter(|share| share.recorder.header().paused.get() == 0) {
            share.recorder.count_shared(timed.function(), reason);
        }
    }
}

#[inline(always)]
fn open_in_each_recording(guard: &mut WriterGuard, site: &Site, entry: &mut Entry) {
    // A tail call already returns through its caller's gate, and shares its slot.
    let inherited = Gate::containing::<Stubs>(entry.return_address);
    let (mut gate, mut is_shared) = (inherited, false);
    for (index, timed) in site.timings() {
        if timed.flags() & BARE != 0 {
            if site.is_listened_to() && guard.claim_slot(index).is_ok() {
                is_shared |=
                    guard.with(index, |context| listeners::on_entry(context, site, entry, &mut gate)) == Some(true);
            }
            continue;
        }
        match guard.claim_slot(index) {
            Ok(()) => {
                is_shared |=
                    guard.with(index, |context| open(context, timed, entry, &mut gate)) == Some(true) && index > 0
            }
            Err(Some(share)) => share.recorder.count_shared(timed.function(), Untimed::OutOfMemory),
            Err(None) => {}
        }
    }
    if let (Some(gate), None) = (gate, inherited) {
        entry.route = gate.address::<Stubs>();
    }
    if is_shared {
        // The fast path would end the return in recording zero alone.
        guard.with(0, |context| {
            let top = context.writer.top();
            if top.return_slot.get() == entry.slot() as u64 {
                top.flags.set(top.flags.get() | UNUSUAL);
            }
        });
    }
}

/// Opens a record and says so, or accounts for the call in some other way. `gate` is set only if a record needs it.
#[inline(always)]
fn open(context: &mut WriteContext, timed: Timed, entry: &Entry, gate: &mut Option<Gate>) -> bool {
    let (function, mut flags, slot) = (timed.function(), timed.flags() & !NOTED, entry.slot());
    if context.recording.recorder.header().paused.get() != 0 {
        return false;
    }
    let inherited = Gate::containing::<Stubs>(entry.return_address);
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
        stacks::CallRelation::OnOtherStack => stacks::mark_unseen_switch(context),
        // Another recording may be waiting for the same return.
        stacks::CallRelation::Nested if inherited.is_some() => flags |= UNUSUAL,
        stacks::CallRelation::Nested => {}
    }
    let Some(call) = context.writer.prepare(function, flags) else { return false };
    call.return_slot.set(slot as u64);
    call.as_hooked().gate_token.set(stacks::token_of(chosen));
    call.arguments.iter().zip(entry.registers.arguments).for_each(|(field, value)| field.set(value as u64));
    if timed.flags() & NOTED != 0 {
        take_notes(context, call, entry);
    }
    if flags & SAMPLED == 0 {
        let now = begin_time(context);
        context.writer.begin(call, now);
    } else {
        begin_sampled(context, call);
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
    let mut memory = Memory::new(context, entry.slot());
    let annotate = || {
        context.writer.annotate(call, |notes| {
            let mut key_start = 0;
            for program in [recipe.entry, recipe.entry_key] {
                key_start = notes.used();
                capture::run(context, program, &Moment::Entry(entry), &mut memory, notes);
            }
            call.key_words.set((notes.used() - key_start) as u64);
        })
    };
    context.writer.surcharged(call, Side::Outside, || context.recording.now(), annotate);
}

#[inline(never)]
fn begin_sampled(context: &mut WriteContext, call: &Call) {
    let read = |context: &WriteContext, side| {
        let recipe = context.recording.recipes.recipe(call.flags.get())?;
        context.writer.surcharged(call, side, || context.recording.now(), || sampler::read(context, &recipe))
    };
    let now = begin_time(context);
    let reading = if sampler::draws_preemptions(context, call.flags.get()) {
        let reading = read(context, Side::Outside);
        context.writer.begin(call, context.recording.now());
        reading
    } else {
        context.writer.begin(call, now);
        read(context, Side::Inside)
    };
    match reading {
        Some(reading) => context.writer.cold(call).sampler_reading.set(reading),
        None => stacks::give_up(context, context.writer.depth(), Untimed::CallbackFailed),
    }
}

/// A caller without unwind information comes first, as its calls would go untimed whatever the function.
#[inline(never)]
fn why_only_counted(context: &WriteContext, return_address: usize) -> Untimed {
    match gate_for(context, return_address) {
        Err(Untimed::CallerWithoutUnwindInfo) if Gate::containing::<Stubs>(return_address).is_none() => {
            Untimed::CallerWithoutUnwindInfo
        }
        _ => Untimed::CountedOnly,
    }
}

#[cold]
fn is_in_tail_chain(context: &WriteContext, function: u32) -> bool {
    /// A function may well be jumped back into once or twice, as when it retries after growing a buffer.
    const SHORT_CHAIN: usize = 8;
    let slot = context.writer.top().return_slot.get();
    let mut chain = context.writer.open_calls().take_while(|call| call.return_slot.get() == slot);
    chain.clone().nth(SHORT_CHAIN).is_some() && chain.any(|call| context.writer.function_of(call) == function)
}

#[inline(always)]
pub fn gate_for(context: &WriteContext, return_address: usize) -> Result<Gate, Untimed> {
    let takes_any = context.recording.has(recording_options::ANY_CALLER);
    Gate::for_call(return_address, || judge(return_address, takes_any)).map_err(|missing| match missing {
        NoGate::Refused => Untimed::CallerWithoutUnwindInfo,
        NoGate::Exhausted => Untimed::OutOfGates,
        NoGate::Orphaned => Untimed::StackSwitch,
    })
}

/// A caller with no unwind entry is JIT code or a runtime's own stub, which may look for its return address.
#[cold]
fn judge(return_address: usize, takes_any: bool) -> Verdict {
    match modules::has_unwind_entry(return_address.wrapping_sub(1)) {
        // SAFETY: the address is in the code of a module, whose pages are readable.
        Some(true) if unsafe { gates::is_gate_return(return_address) } => Verdict::Refuse,
        Some(true) => Verdict::Divert,
        _ if takes_any => Verdict::Divert,
        Some(false) => Verdict::Refuse,
        None => Verdict::RefuseForNow,
    }
}
