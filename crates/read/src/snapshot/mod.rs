//! Makes a profile of the copied figures: it adds up the blocks, names the functions, and converts the times.

mod awaits;
mod calls;
mod context;
mod frame_callers;
mod functions;
mod loops;
mod names;
mod reader;
mod resolution;
mod spans;
mod threads;
mod tree;
mod usage;
mod usual;

use std::collections::HashSet;

use slowcall_profile::{Profile, WorstCall};
use slowcall_record::layout::Misuse;
use slowcall_record::{Offset, Recorder};

pub use self::loops::{Homes, has_working_loop, wait_of_loop};
use self::names::Names;
pub use self::reader::Options;
use self::reader::{Reader, Totals};
use self::tree::Tree;
use crate::catalog::{Catalog, Scale};
use crate::copy::{Allowance, BlockFigures, LateCall, Unfinished};
use crate::time::Timebase;

/// A profile, with what the watcher needs in order to add to it.
pub struct Snapshot {
    /// The profile, with no explanations yet.
    pub profile: Profile,
    /// The record of each of its functions, in their order.
    pub records: Vec<Offset>,
    /// Each of the given late calls, unless its function is unknown.
    pub late_calls: Vec<Option<WorstCall>>,
}

/// The profile of what has been recorded so far. Writers may be running.
pub fn snapshot(recorder: &Recorder, timebase: &Timebase, catalog: &dyn Catalog, options: Options) -> Profile {
    let mut profile = snapshot_with(recorder, timebase, catalog, options, &[], &Homes::new()).profile;
    profile.explain();
    profile
}

/// The same, and late calls put into words as its worst calls are.
pub fn snapshot_with(
    recorder: &Recorder,
    timebase: &Timebase,
    catalog: &dyn Catalog,
    options: Options,
    late_calls: &[&LateCall],
    homes: &Homes,
) -> Snapshot {
    let reader = Reader { recorder, timebase, catalog, options, names: Names::new(recorder, catalog, homes) };
    let settings = recorder.settings();
    let mut profile = Profile::default();
    let mut tree = Tree::new();
    let mut totals = Totals::default();
    for (thread_slot, block) in blocks(recorder) {
        tree.add(&block, &reader.names);
        profile.threads.extend(reader.thread(&block));
        totals.add(block, settings.keep as usize);
        if let Some(writer) = recorder.writer_at(thread_slot)
            && let Some(open) = Unfinished::read(&writer, timebase.now())
        {
            profile.in_flight.push(reader.in_flight(&open));
        }
    }
    for unfinished in options.unfinished {
        profile.in_flight.push(reader.in_flight(unfinished));
    }
    profile.in_flight.retain(|call| !call.path.is_empty());
    for (id, hooked) in reader.names.all() {
        profile.functions.push(reader.function(id, hooked, &totals));
    }
    if let Some(tick) = timebase.coarse_tick() {
        let scales = reader.names.all().map(|(_, hooked)| &hooked.scale);
        let by_clock = profile.functions.iter().zip(scales).filter(|(_, scale)| matches!(scale, Scale::Wall));
        profile.notes.extend(resolution::note(tick, by_clock.map(|(function, _)| function)));
    }
    reader.add_open_spans(&mut profile);
    let records: Vec<_> = reader.names.all().map(|(_, hooked)| hooked.offset).collect();
    loops::set_background_apart(recorder, &mut profile.functions, &records);
    let background: Vec<_> = profile.functions.iter().filter(|function| function.background).collect();
    profile.in_flight.retain(|call| background.iter().all(|function| call.path != [function.name.as_str()]));
    profile.paths = tree.rows(&reader.names, settings.max_paths as usize, timebase);
    profile.started = timebase.started().0;
    profile.duration = timebase.duration().0;
    profile.misuse = misuses(recorder).collect();
    profile.window = options.window.map(|window| window.as_nanos() as u64);
    let in_words = |call: &&LateCall| Some(reader.worst_call(&call.copy, reader.names.hooked(call.function)?, &totals));
    Snapshot { profile, records, late_calls: late_calls.iter().map(in_words).collect() }
}

/// A copy of each block in turn, with the index of its thread slot.
fn blocks(recorder: &Recorder) -> impl Iterator<Item = (usize, BlockFigures)> {
    let allowance = Allowance::new(recorder);
    let mut seen = HashSet::from([0]);
    recorder.thread_slots().iter().enumerate().filter_map(move |(index, thread_slot)| {
        let offset = thread_slot.block.get();
        // A block takes more than its calls do, so only blocks that overlap can use the allowance up.
        if !seen.insert(offset) || !allowance.take(size_of_val(recorder.calls(offset))) {
            return None;
        }
        let is_free = || thread_slot.owner.get() == 0;
        let mut block = BlockFigures::read(recorder, recorder.region.at(offset), &allowance, is_free);
        for figures in block.functions.values_mut() {
            figures.worst.retain(|worst| !recorder.header().has_expired(worst.end()));
        }
        Some((index, block))
    })
}

/// Each kind of misuse that has happened, and how often.
fn misuses(recorder: &Recorder) -> impl Iterator<Item = (String, u64)> {
    let counts = Misuse::ALL.into_iter().zip(&recorder.header().misuse).map(|(kind, times)| (kind, times.get()));
    counts.filter(|&(_, times)| times > 0).map(|(kind, times)| (kind.key().to_owned(), times))
}
