//! Reads a whole recording.

use std::collections::{BTreeMap, HashMap, HashSet};

use std::time::Duration;

use slowcall_profile::{Function, Group, Kind, Profile, Thread, ThreadFunction};
use slowcall_record::layout::{self, Misuse, Untimed};
use slowcall_record::{Offset, Recorder, histogram};

use crate::calls::Setting;
use crate::copy::Allowance;
use crate::figures::{BlockFigures, Figures, add, sum};
use crate::groups;
use crate::tree::Tree;
use crate::{Catalog, Description, Hooked, Scale, Timebase, Unfinished};

/// What to put in a snapshot beside the recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// Give hooked calls' argument registers.
    pub arguments: bool,
    /// What [`crate::reclaim`] gave, to be listed as in flight.
    pub unfinished: &'a [Unfinished],
    /// How old a worst call may be. A thread drops its own only when it next makes a call.
    pub window: Option<Duration>,
}

/// The functions of a profile by their records.
pub(crate) struct Names {
    functions: Vec<Hooked>,
    ids: HashMap<Offset, usize>,
}

impl Names {
    fn new(recorder: &Recorder, catalog: &dyn Catalog) -> Self {
        let mut frames: Vec<_> = recorder.frames().take(recorder.settings().max_names as usize * 2 + 2).collect();
        frames.sort_unstable();
        frames.dedup();
        let frame = |offset| {
            let mut function = Function::default();
            function.kind = Kind::Frame;
            function.name = String::from_utf8_lossy(&recorder.frame_name(offset).collect::<Vec<_>>()).into_owned();
            Hooked { offset, function, scale: Scale::Wall }
        };
        let functions: Vec<_> = catalog.functions().into_iter().chain(frames.into_iter().map(frame)).collect();
        let ids = functions.iter().enumerate().rev().map(|(id, hooked)| (hooked.offset, id)).collect();
        Self { functions, ids }
    }

    /// A function's id and name.
    pub fn get(&self, function: Offset) -> Option<(u32, &str)> {
        self.ids.get(&function).map(|&id| (id as u32, self.functions[id].function.name.as_str()))
    }

    pub fn is_frame(&self, function: Offset) -> bool {
        self.ids.get(&function).is_some_and(|&id| self.functions[id].function.kind == Kind::Frame)
    }

    fn scale(&self, function: Offset) -> Scale {
        self.ids.get(&function).map_or(Scale::Wall, |&id| self.functions[id].scale)
    }
}

/// What every part of one snapshot needs.
pub(crate) struct Reading<'a> {
    pub recorder: &'a Recorder<'a>,
    pub timebase: &'a Timebase,
    pub catalog: &'a dyn Catalog,
    pub options: Options<'a>,
    pub names: Names,
}

/// The profile of what has been recorded so far. Writers may be running.
pub fn snapshot(recorder: &Recorder, timebase: &Timebase, catalog: &dyn Catalog, options: Options) -> Profile {
    let reading = Reading { recorder, timebase, catalog, options, names: Names::new(recorder, catalog) };
    let (allowance, keep) = (Allowance::new(recorder), recorder.settings().keep as usize);
    let (mut profile, mut tree) = (Profile::default(), Tree::new());
    let (mut all, mut first_starts) = (HashMap::<Offset, Figures>::new(), HashMap::new());
    let mut seen = HashSet::from([0]);
    for (index, thread_slot) in recorder.thread_slots().iter().enumerate() {
        let offset = thread_slot.block.get();
        // A block takes more than its calls do, so only thread slots that share one can use the allowance up.
        if !seen.insert(offset) || !allowance.take(size_of_val(recorder.calls(offset))) {
            continue;
        }
        let mut block =
            BlockFigures::read(recorder, recorder.region.at(offset), &allowance, || thread_slot.owner.get() == 0);
        let expired = recorder.header().expire_before.get();
        block.functions.values_mut().for_each(|figures| figures.worst.retain(|kept| kept.end() >= expired));
        tree.add(&block, &reading.names);
        profile.threads.extend(reading.thread(&block));
        for &(function, start) in &block.first_starts {
            let first = first_starts.entry((function, block.first_owner.pid)).or_insert(start);
            *first = start.min(*first);
        }
        block
            .functions
            .into_iter()
            .for_each(|(function, figures)| all.entry(function).or_default().absorb(figures, keep));
        let open = recorder.writer_at(index).and_then(|writer| Unfinished::read(&writer, timebase.now()));
        profile.in_flight.extend(open.map(|open| reading.in_flight(&open)));
    }
    profile.in_flight.extend(options.unfinished.iter().map(|unfinished| reading.in_flight(unfinished)));
    profile.in_flight.retain(|call| !call.path.is_empty());
    let function = |(id, hooked): (usize, &Hooked)| {
        let setting = Setting { function: hooked.offset, scale: hooked.scale, all: &all, first_starts: &first_starts };
        reading.function(id as u32, hooked, &setting)
    };
    profile.functions = reading.names.functions.iter().enumerate().map(function).collect();
    profile.paths =
        tree.rows(&reading.names, recorder.settings().max_paths as usize, |ticks| timebase.nanoseconds(ticks));
    (profile.started, profile.duration) = (timebase.started(), timebase.duration());
    let misuse =
        Misuse::ALL.iter().zip(&recorder.header().misuse).map(|(kind, times)| (kind.words().to_owned(), times.get()));
    profile.misuse = misuse.filter(|&(_, times)| times > 0).collect();
    profile.window = options.window.map(|window| window.as_nanos() as u64);
    profile.explain();
    profile
}

impl Reading<'_> {
    /// A recorded cost in its function's unit.
    pub fn cost(&self, scale: Scale, cost: u64) -> u64 {
        match scale {
            Scale::Wall => self.timebase.nanoseconds(cost),
            Scale::Sampled => cost,
            Scale::SampledAsTicks => self.timebase.ticks(cost),
        }
    }

    fn total(&self, function: Offset, figures: &Figures) -> u64 {
        let scale = self.names.scale(function);
        let wall = figures.wall_total.saturating_add(figures.waited_total).saturating_sub(figures.idle_total);
        self.cost(scale, if scale == Scale::Wall { wall } else { figures.sampled_total })
    }

    fn function(&self, id: u32, hooked: &Hooked, setting: &Setting) -> Function {
        let nothing = Figures::default();
        let figures = setting.all.get(&hooked.offset).unwrap_or(&nothing);
        let cost = |cost| self.cost(hooked.scale, cost);
        let shared = self.recorder.region.at::<layout::Function>(hooked.offset).untimed.each_ref().map(|n| n.get());
        let mut untimed = figures.untimed;
        untimed.iter_mut().zip(shared).for_each(|(count, more)| add(count, more));

        let mut function = hooked.function.clone();
        function.id = id;
        function.calls = figures.calls.saturating_add(sum(shared));
        function.unwound = figures.unwound;
        let reasons = Untimed::ALL.into_iter().zip(untimed).filter(|&(_, count)| count > 0);
        function.untimed_reasons =
            reasons.filter_map(|(reason, count)| Some((key_of(reason)?.into(), count))).collect();
        function.untimed = sum(function.untimed_reasons.values().copied());
        function.total = self.total(hooked.offset, figures);
        function.self_time = self.timebase.nanoseconds(figures.self_time);
        (function.polls, function.busy) =
            (figures.polls > 0).then(|| (figures.polls, self.timebase.nanoseconds(figures.wall_total))).unzip();
        (function.min, function.max) = (cost(figures.min.unwrap_or(0).min(figures.max)), cost(figures.max));
        let bucket = |(&bucket, &count): (&usize, &u64)| {
            let (low, high) = histogram::bounds(bucket);
            [cost(low), cost(high), count]
        };
        function.histogram = figures.histogram.iter().map(bucket).collect();
        function.fill_percentiles();
        function.worst = figures.worst.iter().map(|kept| self.worst_call(kept, setting)).collect();
        (function.groups, function.ungrouped) = self.groups(&figures.groups, setting);
        // A call that never reached a table, such as an untimed one, may have had any key.
        if function.untimed > 0 || figures.groups.calls() < figures.timed() {
            function.groups.iter_mut().for_each(|group| group.complete = false);
        }
        function
    }

    fn groups(&self, groups: &groups::Groups, setting: &Setting) -> (Vec<Group>, Option<Group>) {
        // Different raw keys can read the same, as when a register has garbage above a narrow argument.
        let mut by_text = BTreeMap::<_, (groups::Group, bool)>::new();
        for ((flags, notes), group) in &groups.by_key {
            let (merged, is_partial) = by_text.entry(self.catalog.key(*flags, notes)).or_default();
            *is_partial |= group.came_late || group.crowded_tables < groups.crowded_tables;
            merged.absorb(group.clone());
        }
        let finish = |group: &groups::Group| {
            let mut finished = Group::default();
            finished.calls = group.calls;
            (finished.total, finished.max) =
                (self.cost(setting.scale, group.total), self.cost(setting.scale, group.max));
            finished.worst = group.worst.as_ref().map(|kept| self.worst_call(kept, setting));
            finished
        };
        let keyed = by_text.into_iter().map(|((key, number), (group, is_partial))| {
            let mut finished = finish(&group);
            (finished.key, finished.number, finished.complete) = (key, number, !is_partial);
            finished
        });
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort_by_key(|group| std::cmp::Reverse(group.total));
        (keyed, (groups.rest.calls > 0).then(|| finish(&groups.rest)))
    }

    fn thread(&self, block: &BlockFigures) -> Option<Thread> {
        let roots: HashSet<_> = block.roots().collect();
        let costliest = block.costliest_children(|function, figures| self.total(function, figures));
        let row = |(&function, figures): (&Offset, &Figures)| {
            let mut row = ThreadFunction::default();
            row.id = self.names.get(function)?.0;
            (row.calls, row.total) = (figures.calls, self.total(function, figures));
            row.max = self.cost(self.names.scale(function), figures.max);
            let worst =
                figures.worst.first().and_then(|kept| Description::split(&kept.descriptions).into_iter().next());
            row.worst_description = worst.map(|description| self.words_for(&description)).unwrap_or_default();
            row.order = figures.offset.into();
            row.root = roots.contains(&function) && figures.timed() > 0;
            row.dearest_child = costliest.get(&function).and_then(|&child| self.names.get(child)).map(|(id, _)| id);
            Some(row)
        };
        let mut thread = Thread::default();
        (thread.pid, thread.tid, thread.threads) = (block.owner.pid, block.owner.tid, block.threads.into());
        thread.name.clone_from(&block.name);
        thread.functions = block.functions.iter().filter_map(row).collect();
        (!thread.functions.is_empty()).then_some(thread)
    }
}

/// The stable name of a reason. Calls in flight are listed, not counted as untimed.
fn key_of(reason: Untimed) -> Option<&'static str> {
    Some(match reason {
        Untimed::Interrupted => "interrupted",
        Untimed::OutOfMemory => "out_of_memory",
        Untimed::VforkChild => "vfork_child",
        Untimed::NoClock => "no_clock",
        Untimed::TooDeep => "too_deep",
        Untimed::TailCallLoop => "tail_call_loop",
        Untimed::StackSwitch => "stack_switch",
        Untimed::CallerWithoutUnwindInfo => "caller_without_unwind_info",
        Untimed::OutOfGates => "out_of_gates",
        Untimed::CountedOnly => "counted_only",
        Untimed::ClockWentBackwards => "clock_went_backwards",
        Untimed::SamplerWentBackwards => "sampler_went_backwards",
        Untimed::CallbackFailed => "callback_failed",
        Untimed::CrossesFrame => "crosses_frame",
        Untimed::SamplingOnly => "sampling_only",
        Untimed::ProcessEnded => "process_ended",
        Untimed::InFlight => return None,
    })
}
