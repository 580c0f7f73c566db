//! Adds up each function's figures, block by block, still in the recorder's units.

use std::collections::{BTreeMap, HashMap};

use slowcall_record::layout::{Block, Function, Node, OVERFLOW, ROOT, Stats, Untimed, function_flags};
use slowcall_record::{Offset, Owner, Recorder, Word};

use crate::copy::{Allowance, Kept};
use crate::groups::Groups;

/// Calls and ticks, by function.
pub(crate) type Children = HashMap<Offset, (u64, u64)>;

fn add_child(children: &mut Children, function: Offset, (calls, total): (u64, u64)) {
    let sums = children.entry(function).or_default();
    add(&mut sums.0, calls);
    add(&mut sums.1, total);
}

/// One function's figures in one block, or in several.
#[derive(Clone, Debug, Default)]
pub(crate) struct Figures {
    /// Its record in one block. Those that were made later have higher offsets.
    pub offset: Offset,
    pub calls: u64,
    pub unwound: u64,
    pub untimed: [u64; Untimed::ALL.len()],
    /// The wall time of its outermost calls.
    pub wall_total: u64,
    pub self_time: u64,
    pub sampled_total: u64,
    pub idle_total: u64,
    pub waited_total: u64,
    pub polls: u64,
    pub min: Option<u64>,
    pub max: u64,
    /// Timed calls by bucket.
    pub histogram: BTreeMap<usize, u64>,
    /// Dearest first.
    pub worst: Vec<Kept>,
    pub groups: Groups,
    /// How many calls the recorder set apart as outliers.
    pub outliers: u64,
    /// Calls and ticks of each function that it called directly.
    pub children: Children,
    /// The part of those that the outliers account for.
    pub outliers_children: Children,
}

pub(crate) fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

pub(crate) fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

impl Figures {
    fn of(recorder: &Recorder, offset: Offset, allowance: &Allowance) -> Self {
        let stats: &Stats = recorder.region.at(offset);
        // The histogram is read before the figures that its writer updates earlier, so that they cover it.
        let histogram = stats.histogram.iter().map(Word::get).enumerate().filter(|&(_, count)| count > 0).collect();
        let mut worst: Vec<_> =
            recorder.worst(offset).iter().filter_map(|entry| Kept::read(recorder, entry, allowance)).collect();
        worst.sort_by_key(Kept::rank);
        Self {
            offset,
            histogram,
            worst,
            groups: Groups::read(recorder, stats, allowance),
            outliers: stats.outliers.get(),
            unwound: stats.unwound.get(),
            untimed: stats.untimed.each_ref().map(Word::get),
            calls: stats.unopened.get(),
            sampled_total: stats.sampled_total.get(),
            idle_total: stats.idle_total.get(),
            waited_total: stats.waited_total.get(),
            polls: stats.polls.get(),
            min: Some(stats.min.get()).filter(|&min| min != u64::MAX),
            max: stats.max.get(),
            ..Self::default()
        }
    }

    pub fn timed(&self) -> u64 {
        sum(self.histogram.values().copied())
    }

    pub fn absorb(&mut self, other: Self, keep: usize) {
        add(&mut self.calls, other.calls);
        add(&mut self.outliers, other.outliers);
        add(&mut self.unwound, other.unwound);
        add(&mut self.wall_total, other.wall_total);
        add(&mut self.self_time, other.self_time);
        add(&mut self.sampled_total, other.sampled_total);
        add(&mut self.idle_total, other.idle_total);
        add(&mut self.waited_total, other.waited_total);
        add(&mut self.polls, other.polls);
        self.untimed.iter_mut().zip(other.untimed).for_each(|(sum, count)| add(sum, count));
        self.min = self.min.into_iter().chain(other.min).min();
        self.max = self.max.max(other.max);
        other.histogram.into_iter().for_each(|(bucket, count)| add(self.histogram.entry(bucket).or_default(), count));
        self.worst.extend(other.worst);
        self.worst.sort_by_key(Kept::rank);
        self.worst.truncate(keep);
        self.groups.absorb(other.groups);
        for (child, figures) in other.children {
            add_child(&mut self.children, child, figures);
        }
        for (child, figures) in other.outliers_children {
            add_child(&mut self.outliers_children, child, figures);
        }
    }
}

/// A copy of a [`Node`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Path {
    pub offset: Offset,
    pub parent: Offset,
    pub function: Offset,
    pub is_recursive: bool,
    pub calls: u64,
    pub total: u64,
    pub self_time: u64,
    pub samples: u64,
}

/// Everything that one block has measured.
pub(crate) struct BlockFigures {
    pub owner: Owner,
    pub first_owner: Owner,
    pub name: String,
    pub threads: u32,
    pub overflow_total: u64,
    /// Parents first.
    pub paths: Vec<Path>,
    pub functions: BTreeMap<Offset, Figures>,
    /// When the block's first call of each function began.
    pub first_starts: Vec<(Offset, u64)>,
}

impl BlockFigures {
    /// `is_free` says whether no thread has the block.
    pub fn read(recorder: &Recorder, block: &Block, allowance: &Allowance, is_free: impl Fn() -> bool) -> Self {
        let (was_free, threads) = (is_free(), block.threads.get());
        let node = |offset: Offset| recorder.region.at::<Node>(offset);
        let mut offsets: Vec<_> = recorder.nodes(block).take_while(|_| allowance.take(size_of::<Node>())).collect();
        offsets.reverse();
        let homes = offsets.iter().copied().filter(|&offset| node(offset).parent() == OVERFLOW);
        let homes: Vec<_> = homes.take_while(|_| allowance.take(size_of::<Stats>())).collect();
        let figures = |&home: &Offset| (node(home).function(), Figures::of(recorder, home, allowance));
        let first_start = |&home: &Offset| (node(home).function(), recorder.region.at::<Stats>(home).first_start.get());
        let name: Vec<u8> =
            block.name.iter().flat_map(|word| word.get().to_le_bytes()).take_while(|&b| b != 0).collect();
        let mut this = Self {
            owner: Owner::from_word(block.owner.get()),
            first_owner: Owner::from_word(block.first_owner.get()),
            name: String::from_utf8_lossy(&name).into_owned(),
            threads,
            functions: homes.iter().map(figures).collect(),
            first_starts: homes.iter().map(first_start).collect(),
            paths: offsets.iter().map(|&offset| Path::read(offset, node(offset))).collect(),
            overflow_total: block.overflow_total.get(),
        };
        for path in &this.paths {
            let figures = this.functions.entry(path.function).or_default();
            add(&mut figures.calls, path.calls);
            add(&mut figures.self_time, path.self_time);
            add(&mut figures.wall_total, if path.is_recursive { 0 } else { path.total });
            if ![ROOT, OVERFLOW].contains(&path.parent)
                && let Some(parent) = this.functions.get_mut(&node(path.parent).function())
            {
                let child = node(path.offset);
                add_child(&mut parent.children, path.function, (path.calls, path.total));
                let in_outliers = (child.outlier_calls.get(), child.outlier_total.get());
                add_child(&mut parent.outliers_children, path.function, in_outliers);
            }
        }
        if was_free && is_free() && block.threads.get() == threads {
            this.account_for_cut_off_calls(recorder);
        }
        this
    }

    /// A writer that a signal handler jumps out of, or that is killed, can leave a call counted and nothing more.
    /// Frames are left out, since a future's may end on another thread.
    fn account_for_cut_off_calls(&mut self, recorder: &Recorder) {
        let is_hook = |function| recorder.region.at::<Function>(function).flags.get() & function_flags::FRAME == 0;
        for (_, figures) in self.functions.iter_mut().filter(|(function, _)| is_hook(**function)) {
            let rest = figures.calls.saturating_sub(figures.timed()).saturating_sub(sum(figures.untimed));
            add(&mut figures.untimed[Untimed::Interrupted as usize], rest);
        }
    }

    /// The functions that ran with no recorded caller.
    pub fn roots(&self) -> impl Iterator<Item = Offset> {
        self.paths.iter().filter(|path| path.parent == ROOT).map(|path| path.function)
    }

    /// For each function, the one with the highest total among those whose outermost calls it made.
    pub fn costliest_children(&self, total: impl Fn(Offset, &Figures) -> u64) -> HashMap<Offset, Offset> {
        let functions: HashMap<_, _> = self.paths.iter().map(|path| (path.offset, path.function)).collect();
        let total = |function| self.functions.get(&function).map_or(0, |figures| total(function, figures));
        let mut costliest = HashMap::new();
        for path in self.paths.iter().filter(|path| !path.is_recursive) {
            if let Some(&parent) = functions.get(&path.parent) {
                let best = costliest.entry(parent).or_insert(path.function);
                if total(path.function) > total(*best) {
                    *best = path.function;
                }
            }
        }
        costliest
    }
}

impl Path {
    fn read(offset: Offset, node: &Node) -> Self {
        Self {
            offset,
            parent: node.parent(),
            function: node.function(),
            is_recursive: node.recursive.get() != 0,
            self_time: node.self_time.get(),
            total: node.total.get(),
            samples: node.samples.get(),
            calls: node.calls.get(),
        }
    }
}
