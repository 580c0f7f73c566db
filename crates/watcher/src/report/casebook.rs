//! Remembers the insides of the worst calls, and the causes of all late ones, from one profile to the next.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use slowcall_control::Hooker;
use slowcall_profile::causes::{self, Explainer, Extent, Tally};
use slowcall_profile::{Function, Inside, Kind, Late, Profile, Role, WaitedFor, WorstCall};
use slowcall_read::{Options, Snapshot, Timebase, snapshot_with};
use slowcall_record::layout::FunctionRecord;
use slowcall_record::{Offset, Owner, Recorder, Ticks};

use super::lighten::{lighten_calls, lighten_in_order};
use super::naming::{frames, name};
use super::slices::confine;
use super::tail_calls::Hook;
use crate::stacks::Stack;
use crate::threshold::{self, SETTLED_CALLS};
use crate::watch::Examined;

/// How many causes have examples, how many worst calls have stacks, and how many calls await their function's median.
const MOST_KEPT: usize = 1024;
/// The costliest new calls have this many frames named for one profile. The others count as unsampled.
const MOST_NAMED_FRAMES: usize = 1 << 20;

/// What it takes to read a recording.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub recorder: &'a Recorder<'a>,
    pub timebase: &'a Timebase,
    pub hooker: &'a Hooker,
    pub options: Options<'a>,
    pub extent: Extent,
    /// Where Python's loops wait, by their records.
    pub homes: &'a [(Offset, Stack)],
}

type Named = (Inside, Option<WaitedFor>);

pub struct Casebook {
    /// The threshold of every function, if the user gave one.
    fixed: Option<Duration>,
    tallies: HashMap<Offset, Tally>,
    /// The calls whose functions have had too few calls for it to be settled which are late.
    undecided: Vec<Examined>,
    /// By thread and start, for the calls that were among the worst in the last profile.
    insides: HashMap<(Owner, Ticks), Named>,
}

impl Casebook {
    pub fn new(fixed: Option<Duration>) -> Self {
        Self { fixed, tallies: HashMap::new(), undecided: Vec::new(), insides: HashMap::new() }
    }

    /// The profile of the recording so far, with these further calls. It has no explanations yet.
    pub fn profile(&mut self, new: Vec<Examined>, reading: Reading) -> Profile {
        let mut examined = std::mem::take(&mut self.undecided);
        examined.extend(new);
        examined.sort_by_key(|examined| Reverse(examined.call.end().saturating_sub(examined.call.start())));
        let calls: Vec<_> = examined.iter().map(|examined| &examined.call).collect();
        let homes = reading.homes.iter().map(|(record, stack)| (*record, frames(stack, &Hook::default()).0)).collect();
        let Snapshot { mut profile, records, late_calls } =
            snapshot_with(reading.recorder, reading.timebase, reading.hooker, reading.options, &calls, &homes);
        let functions: HashMap<_, _> = records.iter().copied().zip(&profile.functions).collect();
        let explainer = Explainer::new(&profile);

        let mut provisional = Vec::new();
        let mut hooks = HashMap::new();
        let mut named_frames = 0;
        for (examined, call) in examined.into_iter().zip(late_calls) {
            let record = examined.call.function;
            let (Some(mut call), Some(function)) = (call, functions.get(&record)) else { continue };
            if let Some(seen) = examined.seen.as_ref().filter(|_| named_frames < MOST_NAMED_FRAMES) {
                named_frames += seen.frames();
                let hook = hooks.entry(record).or_insert_with(|| Hook::new(reading.hooker, &function.name));
                let named = name(seen, hook, call.elapsed.unwrap_or(call.cost));
                set_inside(&mut call, &named);
                self.insides.insert((examined.call.owner(), examined.call.start()), named);
            }
            let Some(threshold) = self.threshold(function).filter(|_| examined.call.is_counted) else { continue };
            let is_late = call.cost > threshold;
            let is_settled = self.fixed.is_some() || function.calls.saturating_sub(function.untimed) >= SETTLED_CALLS;
            if !is_settled && self.undecided.len() < MOST_KEPT {
                provisional.extend(is_late.then_some((record, call)));
                self.undecided.push(examined);
            } else if is_late {
                self.tallies.entry(record).or_default().add_call(&explainer, function, call);
            }
        }
        // Moments expire with the worst calls, which leaves their room to recent ones.
        let expiry = Ticks(reading.recorder.header().expire_before.get());
        if expiry != Ticks(0) {
            self.tallies.values_mut().for_each(|tally| tally.expire(reading.timebase.unix(expiry).0));
        }
        causes::lighten(self.tallies.values_mut().flat_map(Tally::sums_mut));
        let mut tallies: HashMap<_, _> =
            self.tallies.iter().map(|(&record, tally)| (record, Cow::Borrowed(tally))).collect();
        for (record, call) in provisional {
            tallies.entry(record).or_default().to_mut().add_call(&explainer, functions[&record], call);
        }

        for (function, record) in profile.functions.iter_mut().zip(records) {
            self.add_causes(function, &tallies.remove(&record).unwrap_or_default(), record, reading);
        }
        self.add_insides(&mut profile, reading.timebase);
        self.forget_the_cheapest();
        profile
    }

    /// In nanoseconds. `None` for a function that has no late calls, since it was not chosen or is not timed by the clock.
    fn threshold(&self, function: &Function) -> Option<u64> {
        let least = threshold::least(function.kind == Kind::Stall);
        let threshold =
            self.fixed.unwrap_or_else(|| threshold::for_median(Duration::from_nanos(function.p50)).max(least));
        let is_watched = function.role == Role::Chosen && function.sampler == "wall" && function.max > 0;
        is_watched.then(|| u64::try_from(threshold.as_nanos()).unwrap_or(u64::MAX))
    }

    fn add_causes(&self, function: &mut Function, tally: &Tally, record: Offset, reading: Reading) {
        // Such a loop may be no more than a wait of the start-up.
        let has_no_stalls = function.background && function.calls < SETTLED_CALLS;
        let Some(threshold) = self.threshold(function).filter(|_| !has_no_stalls) else { return };
        let record: &FunctionRecord = reading.recorder.region.at(record);
        let [total, max] = [&record.unlogged_total, &record.unlogged_max].map(|cost| Ticks(cost.get()));
        let nanoseconds = |ticks| reading.timebase.nanoseconds(ticks);
        let unexamined = causes::unexamined(record.unlogged_calls.get(), nanoseconds(total), nanoseconds(max));
        function.causes = tally.causes_with(unexamined, reading.extent);
        let mut late = Late::default();
        late.threshold = threshold;
        late.calls = function.causes.iter().map(|cause| cause.calls).fold(0, u64::saturating_add);
        late.total = function.causes.iter().map(|cause| cause.total).fold(0, u64::saturating_add);
        function.late = Some(late);
    }

    /// Gives the worst calls their insides, and forgets those of all other calls.
    fn add_insides(&mut self, profile: &mut Profile, timebase: &Timebase) {
        let key = |&(owner, start): &(Owner, Ticks)| ((owner.pid, owner.tid, timebase.unix(start).0), (owner, start));
        let keys: HashMap<_, _> = self.insides.keys().map(key).collect();
        let mut used = HashMap::new();
        for call in profile.functions.iter_mut().flat_map(worst_calls) {
            let Some(key) = keys.get(&(call.pid, call.tid, call.started)) else { continue };
            used.extend(self.insides.remove_entry(key));
            set_inside(call, &used[key]);
        }
        self.insides = used;
    }

    /// Bounds what is kept for the next profile. With thousands of hooks, each slow moment makes many calls late.
    fn forget_the_cheapest(&mut self) {
        if let Some(total) = first_past(MOST_KEPT, self.tallies.values().flat_map(Tally::totals)) {
            self.tallies.values_mut().for_each(|tally| tally.fold_up_to(total));
        }
        lighten_calls(self.tallies.values_mut().flat_map(Tally::examples_mut).collect());
        let elapsed = |(inside, _): &Named| inside.stacks.iter().map(|stack| stack.time).sum::<u64>() + inside.unseen;
        if let Some(time) = first_past(MOST_KEPT, self.insides.values().map(elapsed)) {
            self.insides.retain(|_, named| elapsed(named) > time);
        }
        let mut insides: Vec<_> = self.insides.values_mut().collect();
        insides.sort_by_cached_key(|named| Reverse(elapsed(named)));
        lighten_in_order(insides.into_iter().map(|(inside, waited_for)| (Some(inside), waited_for.as_mut())));
    }
}

fn worst_calls(function: &mut Function) -> impl Iterator<Item = &mut WorstCall> {
    let groups = function.groups.iter_mut().chain(&mut function.ungrouped);
    function.worst.iter_mut().chain(groups.filter_map(|group| group.worst.as_mut()))
}

/// The clock's rate is measured anew for each profile, so a call's time can move a little from one to the next.
fn set_inside(call: &mut WorstCall, (inside, waited_for): &Named) {
    let mut inside = inside.clone();
    let elapsed = call.elapsed.unwrap_or(call.cost);
    let seen: u64 = inside.stacks.iter().map(|stack| stack.time).sum();
    if let Some(longest) = inside.stacks.first_mut() {
        longest.time = longest.time.saturating_sub(seen.saturating_sub(elapsed));
        longest.waited = longest.waited.min(longest.time);
    }
    inside.unseen = elapsed.saturating_sub(seen);
    inside.in_kernel = inside.in_kernel.min(inside.unseen);
    confine(&mut inside.slices, elapsed);
    call.inside = Some(inside);
    call.waited_for = waited_for.clone();
    if let Some(waited_for) = &mut call.waited_for {
        confine(&mut waited_for.slices, elapsed);
    }
}

/// The greatest value but for the first `count`.
fn first_past(count: usize, values: impl Iterator<Item = u64>) -> Option<u64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by_key(|&value| Reverse(value));
    values.get(count).copied()
}
