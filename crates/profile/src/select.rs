//! Sorting and filtering.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use crate::escape::escape;
use crate::model::{CallPath, Function, Profile};

/// The figure that ranks functions, largest first. It parses from `max`, `p99`, `total`, `self` or `calls`.
///
/// Costs in different units can't be compared, so times come first and each other unit follows by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sort {
    /// The costliest call.
    #[default]
    Max,
    /// The 99th percentile.
    P99,
    /// The cost of all calls.
    Total,
    /// Time outside profiled callees.
    SelfTime,
    /// The number of calls.
    Calls,
}

/// The name is not that of a [`Sort`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("can't sort by `{}`; use max, p99, total, self or calls", escape(.0))]
pub struct UnknownSort(String);

impl FromStr for Sort {
    type Err = UnknownSort;

    fn from_str(name: &str) -> Result<Self, UnknownSort> {
        let all = [Self::Max, Self::P99, Self::Total, Self::SelfTime, Self::Calls];
        all.into_iter().find(|sort| sort.name() == name).ok_or_else(|| UnknownSort(name.to_owned()))
    }
}

impl Sort {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Max => "max",
            Self::P99 => "p99",
            Self::Total => "total",
            Self::SelfTime => "self",
            Self::Calls => "calls",
        }
    }

    /// Ascending order of this key is the order of the report.
    pub(crate) fn key(self, function: &Function) -> impl Ord {
        let other_unit = (function.unit != "ns").then_some(&function.unit);
        let (unit, figure) = match self {
            Self::Max => (other_unit, function.max),
            Self::P99 => (other_unit, function.p99),
            Self::Total => (other_unit, function.total),
            Self::SelfTime => (None, function.self_time),
            Self::Calls => (None, function.calls),
        };
        (
            function.calls == 0,
            function.background,
            unit,
            Reverse(figure),
            Reverse(function.calls),
            &function.name,
            &function.module,
        )
    }
}

impl Profile {
    /// Sorts the functions, and renumbers them so that each id is its function's index.
    pub fn sort_functions(&mut self, sort: Sort) {
        self.functions.sort_by(|left, right| sort.key(left).cmp(&sort.key(right)));
        self.renumber();
    }

    /// Keeps only the chosen functions, and renumbers them so that each id is its function's index.
    ///
    /// The tree keeps the paths that lead to or through a chosen function, with their figures unchanged. Calls in flight
    /// are kept if they are in or under one.
    pub fn retain_functions(&mut self, keep: impl FnMut(&Function) -> bool) {
        self.functions.retain(keep);
        let kept: HashSet<u32> = self.functions.iter().map(|function| function.id).collect();
        let mut wanted = paths_touching(&self.paths, &kept).into_iter();
        self.paths.retain(|_| wanted.next() == Some(true));

        let names: HashSet<&String> = self.functions.iter().map(|function| &function.name).collect();
        self.in_flight.retain(|call| call.path.iter().any(|name| names.contains(name)));
        self.renumber();
        crate::sources::prune(self);
    }

    fn renumber(&mut self) {
        self.change_ids(&self.functions.iter().map(|function| function.id).zip(0..).collect());
    }

    /// Replaces every id. A reference to one that has no replacement is dropped.
    pub(crate) fn change_ids(&mut self, new_ids: &HashMap<u32, u32>) {
        for function in &mut self.functions {
            function.id = new_ids[&function.id];
        }
        let calls = self.functions.iter_mut().flat_map(Function::kept_calls_mut);
        let children = calls.flat_map(|call| &mut call.children).map(|child| &mut child.id);
        for id in self.paths.iter_mut().flat_map(|path| &mut path.ids).chain(children) {
            *id = id.and_then(|old| new_ids.get(&old).copied());
        }
        for thread in &mut self.threads {
            // A function whose caller is gone would otherwise be in no chain of the XML report.
            let dropped = thread.functions.iter().filter(|share| !new_ids.contains_key(&share.id));
            let orphans: HashSet<u32> = dropped.filter_map(|share| share.dearest_child).collect();
            thread.functions.retain_mut(|share| {
                share.root |= orphans.contains(&share.id);
                share.dearest_child = share.dearest_child.and_then(|old| new_ids.get(&old).copied());
                let Some(&new) = new_ids.get(&share.id) else { return false };
                share.id = new;
                true
            });
        }
    }
}

/// For each path, whether it passes through one of these functions or leads to one that does.
fn paths_touching(paths: &[CallPath], functions: &HashSet<u32>) -> Vec<bool> {
    let mut nodes = HashMap::new();
    let mut wanted_nodes = HashSet::new();
    let mut ends = Vec::with_capacity(paths.len());
    for path in paths {
        let wanted = path.ids.iter().flatten().any(|id| functions.contains(id));
        let mut node = None;
        for step in path.steps() {
            let next = nodes.len();
            node = Some(*nodes.entry((node, step)).or_insert(next));
            if wanted {
                wanted_nodes.insert(node);
            }
        }
        ends.push(node);
    }
    ends.iter().map(|end| wanted_nodes.contains(end)).collect()
}
