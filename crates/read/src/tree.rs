//! Merges the threads' call trees into rows.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use slowcall_profile::{CallPath, OVERFLOW};
use slowcall_record::Offset;
use slowcall_record::layout::ROOT;

use crate::figures::{BlockFigures, Path, add};
use crate::snapshot::Names;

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
    total: u64,
    self_time: u64,
    samples: u64,
}

impl Branch {
    /// Everything but the total, which depends on what else is counted.
    fn take_in(&mut self, calls: u64, self_time: u64, samples: u64) {
        add(&mut self.calls, calls);
        add(&mut self.self_time, self_time);
        add(&mut self.samples, samples);
    }
}

/// Branch zero is the root, and holds the overflow's figures.
pub(crate) struct Tree {
    branches: Vec<Branch>,
    by_key: HashMap<(usize, Offset), usize>,
}

impl Tree {
    pub fn new() -> Self {
        Self { branches: vec![Branch::default()], by_key: HashMap::new() }
    }

    pub fn add(&mut self, block: &BlockFigures, names: &Names) {
        add(&mut self.branches[0].total, block.overflow_total);
        let mut placed = HashMap::from([(ROOT, 0)]);
        for path in &block.paths {
            let parent = placed.get(&path.parent).copied().filter(|&parent| self.branches[parent].depth < DEEPEST);
            let index = match parent.filter(|_| names.get(path.function).is_some()) {
                Some(parent) => *placed.entry(path.offset).insert_entry(self.place(parent, path, names)).get(),
                None => 0,
            };
            self.branches[index].take_in(path.calls, path.self_time, path.samples);
        }
    }

    /// Finds or makes a path's branch, and settles the totals.
    fn place(&mut self, parent: usize, path: &Path, names: &Names) -> usize {
        if path.is_recursive && !names.is_frame(path.function) {
            let appearances: Vec<_> =
                self.ancestry(parent).filter(|&at| self.branches[at].function == path.function).collect();
            if let Some(&last) = appearances.first().filter(|_| appearances.len() >= MOST_APPEARANCES) {
                // The last appearance has this time already, and the branches below it give it up.
                for between in self.ancestry(parent).take_while(|&at| at != last).collect::<Vec<_>>() {
                    self.branches[between].total = self.branches[between].total.saturating_sub(path.total);
                }
                return last;
            }
        }
        let index = *self.by_key.entry((parent, path.function)).or_insert_with(|| {
            let (index, depth) = (self.branches.len(), self.branches[parent].depth + 1);
            self.branches.push(Branch { parent, function: path.function, depth, ..Branch::default() });
            self.branches[parent].children.push(index);
            index
        });
        add(&mut self.branches[index].total, path.total);
        index
    }

    fn ancestry(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&at| Some(self.branches[at].parent)).take_while(|&at| at != 0)
    }

    /// The rows, each after its children, and the overflow last.
    pub fn rows(mut self, names: &Names, most_paths: usize, nanoseconds: impl Fn(u64) -> u64) -> Vec<CallPath> {
        let kept = self.prune(most_paths);
        let row = |index: usize| {
            let branch = &self.branches[index];
            let mut steps: Vec<_> =
                self.ancestry(index).filter_map(|at| names.get(self.branches[at].function)).collect();
            steps.reverse();
            let mut row = CallPath::default();
            (row.path, row.ids) = steps.into_iter().map(|(id, name)| (name.to_owned(), Some(id))).unzip();
            if index == 0 {
                (row.path, row.ids) = (vec![OVERFLOW.to_owned()], vec![None]);
            }
            (row.calls, row.samples) = (branch.calls, branch.samples);
            (row.total, row.self_time) = (nanoseconds(branch.total), nanoseconds(branch.self_time));
            row
        };
        let (mut rows, mut pending) = (Vec::new(), vec![0]);
        while let Some(index) = pending.pop() {
            if index != 0 || self.branches[0].calls > 0 {
                rows.push(row(index));
            }
            pending.extend(self.branches[index].children.iter().filter(|&&child| kept[child]));
        }
        rows.reverse();
        rows
    }

    /// Keeps the heaviest branches that fit, and says which. Each thread may have `most_paths` of its own.
    fn prune(&mut self, most_paths: usize) -> Vec<bool> {
        // An open call has no total yet, so a branch weighs at least as much as its children.
        let mut weights: Vec<u64> = self.branches.iter().map(|branch| branch.total).collect();
        for (index, branch) in self.branches.iter().enumerate().rev() {
            weights[branch.parent] = weights[branch.parent].max(weights[index]);
        }
        let (mut kept, mut steps, mut paths) = (vec![false; self.branches.len()], 0, 0);
        let mut candidates = BinaryHeap::from([(0, Reverse(0))]);
        while let Some((_, Reverse(index))) = candidates.pop().filter(|_| steps < MOST_STEPS && paths <= most_paths) {
            (kept[index], paths) = (true, paths + 1);
            steps += self.branches[index].depth;
            candidates.extend(self.branches[index].children.iter().map(|&child| (weights[child], Reverse(child))));
        }
        for index in (1..self.branches.len()).filter(|&index| !kept[index]) {
            let Branch { parent, calls, total, self_time, samples, .. } = self.branches[index];
            self.branches[0].take_in(calls, self_time, samples);
            add(&mut self.branches[0].total, if parent == 0 { total } else { 0 });
        }
        kept
    }
}
