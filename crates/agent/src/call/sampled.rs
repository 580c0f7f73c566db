//! The two readings of a call whose cost is a sampler's.

use slowcall_protocol::recipe::Sampler;
use slowcall_record::layout::{Call, Untimed};
use slowcall_record::{Measure, Side, Top};

use super::stacks;
use crate::capture::sampler;
use crate::state::writers::WriteContext;

/// Begins a prepared call, at `now` unless its sampler puts that off.
#[inline(always)]
pub fn begin(context: &mut WriteContext, call: &Call, now: u64) {
    let chosen = context.recording.recipes.sampler(call.flags.get());
    match chosen.and_then(|(sampler, argument)| sampler::read_at_hand(context, sampler, argument, now)) {
        Some(reading) => {
            context.writer.cold(call).sampler_reading.set(reading);
            context.writer.begin(call, now);
        }
        None => begin_slowly(context, call, now),
    }
}

#[inline(never)]
fn begin_slowly(context: &mut WriteContext, call: &Call, now: u64) {
    let chosen = context.recording.recipes.sampler(call.flags.get());
    let read = |context: &WriteContext, side| {
        let (sampler, argument) = chosen?;
        context.writer.surcharged(call, side, || context.recording.now(), || sampler::read(context, sampler, argument))
    };
    let reading = if chosen.is_some_and(|(sampler, _)| sampler::draws_preemptions(sampler)) {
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

/// Closes the innermost call, which returned at `now`, if that and its reading are quick. Says whether it did.
#[inline(always)]
pub fn end_if_ordinary(context: &mut WriteContext, top: Top, now: u64) -> bool {
    let Some((sampler, argument)) = context.recording.recipes.sampler(top.call.flags.get()) else { return false };
    let Some(reading) = sampler::read_at_hand(context, sampler, argument, now) else { return false };
    let Some(cost) = reading.checked_sub(context.writer.cold(top.call).sampler_reading.get()) else { return false };
    let is_closed = context.writer.close_sampled(top, now, cost);
    if is_closed && context.writer.is_surcharge_measured(top.call) {
        context.writer.add_surcharge(Side::Outside, context.recording.now().saturating_sub(now));
    }
    is_closed
}

/// The cost of the innermost call, which ends at `end` unless its sampler puts that off.
#[inline(always)]
pub fn cost(context: &WriteContext, end: &mut u64) -> Result<Measure, Untimed> {
    let call = context.writer.top();
    let (sampler, argument) = context.recording.recipes.sampler(call.flags.get()).ok_or(Untimed::CallbackFailed)?;
    let reading = match sampler::read_at_hand(context, sampler, argument, *end) {
        Some(reading) => reading,
        None => read_slowly_at_end(context, sampler, argument, end).ok_or(Untimed::CallbackFailed)?,
    };
    let cost = reading.checked_sub(context.writer.cold(call).sampler_reading.get());
    cost.map(Measure::Sampled).ok_or(Untimed::SamplerWentBackwards)
}

#[inline(never)]
fn read_slowly_at_end(context: &WriteContext, sampler: Sampler, argument: u64, end: &mut u64) -> Option<u64> {
    let reading = sampler::read(context, sampler, argument);
    if sampler::draws_preemptions(sampler) {
        let returned = core::mem::replace(end, context.recording.now());
        if context.writer.is_surcharge_measured(context.writer.top()) {
            context.writer.add_surcharge(Side::Inside, end.saturating_sub(returned));
        }
    }
    reading
}
