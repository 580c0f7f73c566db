//! Merges the threads' call trees into rows.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use slowcall_profile::{CallPath, OVERFLOW};
use slowcall_record::layout::ROOT;
use slowcall_record::{Offset, Ticks};

use super::names::Names;
use crate::copy::{BlockFigures, NodeCopy, add, add_ticks};
use crate::time::Timebase;

/// How often a hooked function may appear on one path. Deeper calls are folded into its last appearance.
const MOST_APPEARANCES: usize = 2;
/// The most names in all rows together. Past it, the lightest paths join the overflow.
const MOST_STEPS: usize = 2_000_000;
/// Deeper than any sound recording.
const DEEPEST: usize = 2048;

#[derive(Debug, Default)]
struct Branch {
    parent: usize,
    function: Offset,
    depth: usize,
    children: Vec<usize>,
    calls: u64,
    total: Ticks,
    self_time: Ticks,
    samples: u64,
}

impl Branch {
    /// Everything but the total, which depends on what else is counted.
    fn take_in(&mut self, calls: u64, self_time: Ticks, samples: u64) {
        add(&mut self.calls, calls);
        add_ticks(&mut self.self_time, self_time);
        add(&mut self.samples, samples);
    }
}

/// The index of the root, which also holds the overflow's figures.
const TOP: usize = 0;

/// The paths of all blocks. A branch comes after its parent.
pub(super) struct Tree {
    branches: Vec<Branch>,
    by_key: HashMap<(usize, Offset), usize>,
}

impl Tree {
    pub fn new() -> Self {
        Self { branches: vec![Branch::default()], by_key: HashMap::new() }
    }

    pub fn add(&mut self, block: &BlockFigures, names: &Names) {
        add_ticks(&mut self.branches[TOP].total, block.overflow_total);
        let mut placed = HashMap::from([(ROOT, TOP)]);
        for node in block.nodes.iter().filter(|node| !names.is_detached(node.function)) {
            let mut index = TOP;
            if let Some(&parent) = placed.get(&node.parent)
                && self.branches[parent].depth < DEEPEST
                && names.get(node.function).is_some()
            {
                index = self.place(parent, node, names);
                placed.insert(node.offset, index);
            }
            self.branches[index].take_in(node.calls, node.self_time, node.samples);
        }
    }

    /// Finds or makes a node's branch, and settles the totals.
    fn place(&mut self, parent: usize, node: &NodeCopy, names: &Names) -> usize {
        if node.is_recursive
            && !names.is_frame(node.function)
            && let Some(last) = self.fold_recursion(parent, node)
        {
            return last;
        }
        let index = *self.by_key.entry((parent, node.function)).or_insert_with(|| {
            let index = self.branches.len();
            let depth = self.branches[parent].depth + 1;
            self.branches.push(Branch { parent, function: node.function, depth, ..Branch::default() });
            self.branches[parent].children.push(index);
            index
        });
        add_ticks(&mut self.branches[index].total, node.total);
        index
    }

    /// If the node's function has appeared often enough on the path, gives its last appearance, which takes the node.
    fn fold_recursion(&mut self, parent: usize, node: &NodeCopy) -> Option<usize> {
        let appearances: Vec<_> =
            self.ancestry(parent).filter(|&index| self.branches[index].function == node.function).collect();
        if appearances.len() < MOST_APPEARANCES {
            return None;
        }
        let last = appearances[0];
        // The last appearance has this time already, and the branches below it give it up.
        let mut between = parent;
        while between != last {
            let branch = &mut self.branches[between];
            branch.total = branch.total.saturating_sub(node.total);
            between = branch.parent;
        }
        Some(last)
    }

    fn ancestry(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&at| Some(self.branches[at].parent)).take_while(|&at| at != TOP)
    }

    /// The rows, each after its children, and the overflow last.
    pub fn rows(mut self, names: &Names, most_paths: usize, timebase: &Timebase) -> Vec<CallPath> {
        let is_kept = self.heaviest(most_paths);
        self.fold_into_overflow(&is_kept);
        let mut rows = Vec::new();
        let mut pending = vec![TOP];
        while let Some(index) = pending.pop() {
            if index != TOP || self.branches[TOP].calls > 0 {
                rows.push(self.row(index, names, timebase));
            }
            pending.extend(self.branches[index].children.iter().filter(|&&child| is_kept[child]));
        }
        rows.reverse();
        rows
    }

    fn row(&self, index: usize, names: &Names, timebase: &Timebase) -> CallPath {
        let mut row = CallPath::default();
        if index == TOP {
            row.path.push(OVERFLOW.to_owned());
            row.ids.push(None);
        }
        let steps: Vec<_> = self.ancestry(index).filter_map(|at| names.get(self.branches[at].function)).collect();
        row.path.extend(steps.iter().rev().map(|&(_, name)| name.to_owned()));
        row.ids.extend(steps.iter().rev().map(|&(id, _)| Some(id)));
        let branch = &self.branches[index];
        row.calls = branch.calls;
        row.samples = branch.samples;
        row.total = timebase.nanoseconds(branch.total);
        row.self_time = timebase.nanoseconds(branch.self_time);
        row
    }

    /// Says of each branch whether it is among the heaviest that fit. Each thread may have had `most_paths` of its own.
    fn heaviest(&self, most_paths: usize) -> Vec<bool> {
        // An open call has no total yet, so a branch weighs at least as much as its children.
        let mut weights: Vec<Ticks> = self.branches.iter().map(|branch| branch.total).collect();
        for (index, branch) in self.branches.iter().enumerate().rev() {
            weights[branch.parent] = weights[branch.parent].max(weights[index]);
        }
        let mut is_kept = vec![false; self.branches.len()];
        let mut steps = 0;
        let mut paths = 0;
        let mut candidates = BinaryHeap::from([(Ticks::ZERO, Reverse(TOP))]);
        while steps < MOST_STEPS && paths <= most_paths {
            let Some((_, Reverse(index))) = candidates.pop() else { break };
            is_kept[index] = true;
            paths += 1;
            steps += self.branches[index].depth;
            candidates.extend(self.branches[index].children.iter().map(|&child| (weights[child], Reverse(child))));
        }
        is_kept
    }

    fn fold_into_overflow(&mut self, is_kept: &[bool]) {
        for index in (1..self.branches.len()).filter(|&index| !is_kept[index]) {
            let Branch { parent, calls, total, self_time, samples, .. } = self.branches[index];
            self.branches[TOP].take_in(calls, self_time, samples);
            // The total of any other branch is part of its parent's.
            if parent == TOP {
                add_ticks(&mut self.branches[TOP].total, total);
            }
        }
    }
}
