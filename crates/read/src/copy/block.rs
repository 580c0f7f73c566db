//! Everything that one block has measured.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use slowcall_record::layout::{Block, FunctionRecord, Node, OVERFLOW, ROOT, Stats, Untimed, function_flags};
use slowcall_record::{Offset, Owner, Recorder, Ticks};

use super::allowance::Allowance;
use super::figures::{Figures, Tally};
use super::sums::{add, add_ticks, sum};

/// A copy of a [`Node`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct NodeCopy {
    pub offset: Offset,
    pub parent: Offset,
    pub function: Offset,
    pub is_recursive: bool,
    pub calls: u64,
    pub total: Ticks,
    pub self_time: Ticks,
    pub samples: u64,
    /// The part of its calls that outliers made.
    pub in_outliers: Tally,
}

/// A copy of a block's tree, and the figures of each function in it.
pub(crate) struct BlockFigures {
    pub owner: Owner,
    pub first_owner: Owner,
    pub name: String,
    pub threads: u32,
    pub overflow_total: Ticks,
    /// Parents first.
    pub nodes: Vec<NodeCopy>,
    pub functions: BTreeMap<Offset, Figures>,
    /// When the block's first call of each function began.
    pub first_starts: Vec<(Offset, Ticks)>,
}

impl BlockFigures {
    /// `is_free` says whether no thread has the block.
    pub fn read(recorder: &Recorder, block: &Block, allowance: &Allowance, is_free: impl Fn() -> bool) -> Self {
        let was_free = is_free();
        let threads = block.threads.get();
        let mut offsets: Vec<_> = recorder.nodes(block).take_while(|_| allowance.take(size_of::<Node>())).collect();
        offsets.reverse();
        let mut functions = BTreeMap::<_, Figures>::new();
        let mut first_starts = Vec::new();
        for &offset in &offsets {
            let stats: &Stats = recorder.region.at(offset);
            if stats.home.parent() != OVERFLOW {
                continue;
            }
            if !allowance.take(size_of::<Stats>()) {
                break;
            }
            let figures = Figures::read(recorder, offset, allowance);
            match functions.entry(stats.home.function()) {
                Entry::Vacant(place) => _ = place.insert(figures),
                // A signal handler jumped out of the growing of the table, which lost the way to the first.
                Entry::Occupied(first) => first.into_mut().absorb(figures, recorder.settings().keep as usize),
            }
            first_starts.push((stats.home.function(), stats.first_start.get()));
        }
        // The nodes are read after the histograms, so that every timed call has been counted.
        let mut copy = Self {
            owner: Owner::from_word(block.owner.get()),
            first_owner: Owner::from_word(block.first_owner.get()),
            name: thread_name(block),
            threads,
            functions,
            first_starts,
            nodes: offsets.iter().map(|&offset| NodeCopy::read(offset, recorder.region.at(offset))).collect(),
            overflow_total: block.overflow_total.get(),
        };
        copy.add_nodes_to_functions(recorder);
        if was_free && is_free() && block.threads.get() == threads {
            copy.account_for_cut_off_calls(recorder);
        }
        copy
    }

    fn add_nodes_to_functions(&mut self, recorder: &Recorder) {
        for node in &self.nodes {
            let figures = self.functions.entry(node.function).or_default();
            add(&mut figures.calls, node.calls);
            add_ticks(&mut figures.self_time, node.self_time);
            if !node.is_recursive {
                add_ticks(&mut figures.wall_total, node.total);
            }
            if ![ROOT, OVERFLOW].contains(&node.parent)
                && let Some(caller) = self.functions.get_mut(&recorder.region.at::<Node>(node.parent).function())
            {
                caller.callees.entry(node.function).or_default().add(Tally { calls: node.calls, total: node.total });
                caller.outliers_callees.entry(node.function).or_default().add(node.in_outliers);
            }
        }
    }

    /// A writer that a signal handler jumps out of, or that is killed, can leave a call counted and nothing more.
    /// Frames, spans and Python calls are left out, since they may end on another thread.
    fn account_for_cut_off_calls(&mut self, recorder: &Recorder) {
        const MAY_MOVE: u32 = function_flags::FRAME | function_flags::SPAN | function_flags::LABELLED;
        let is_hook = |function| recorder.region.at::<FunctionRecord>(function).flags.get() & MAY_MOVE == 0;
        for (_, figures) in self.functions.iter_mut().filter(|(function, _)| is_hook(**function)) {
            let rest = figures.calls.saturating_sub(figures.timed()).saturating_sub(sum(figures.untimed));
            add(&mut figures.untimed[Untimed::Interrupted as usize], rest);
        }
    }

    /// The functions that ran with no recorded caller.
    pub fn roots(&self) -> impl Iterator<Item = Offset> {
        self.nodes.iter().filter(|node| node.parent == ROOT).map(|node| node.function)
    }

    /// For each function, the one with the highest total among those whose outermost calls it made.
    pub fn costliest_children(&self, total: impl Fn(Offset, &Figures) -> u64) -> HashMap<Offset, Offset> {
        let functions: HashMap<_, _> = self.nodes.iter().map(|node| (node.offset, node.function)).collect();
        let total = |function| self.functions.get(&function).map_or(0, |figures| total(function, figures));
        let mut costliest = HashMap::new();
        for node in self.nodes.iter().filter(|node| !node.is_recursive) {
            if let Some(&parent) = functions.get(&node.parent) {
                let best = costliest.entry(parent).or_insert(node.function);
                if total(node.function) > total(*best) {
                    *best = node.function;
                }
            }
        }
        costliest
    }
}

impl NodeCopy {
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
            in_outliers: Tally { calls: node.outlier_calls.get(), total: node.outlier_total.get() },
        }
    }
}

fn thread_name(block: &Block) -> String {
    let bytes = block.name.iter().flat_map(|word| word.get().to_le_bytes());
    let name: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&name).into_owned()
}
