//! Follows a slow call's time from one of its children down to the leaf that took it.
//!
//! A worst call has exact totals only for its direct children. Three sources each give a lower bound on its time
//! further down, and the highest bound is taken:
//!
//! - Its timeline, which has the longer nested calls but only a few of each length.
//! - The callees' own worst calls that lie inside it, with the exact totals of their children.
//! - The call tree. This call can't have spent longer in a function and outside one of its callees than all calls did.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cause::{Basis, CallCount, Callee, CalleeKind, Comparison, LikelyLeaf, Place, Site};
use super::delay::Delay;
use super::index::Index;
use crate::model::{Child, Function, WorstCall};
use crate::timeline::NestedSpan;

/// Bounds the work on a very deep tree.
const MOST_LEVELS: usize = 256;

pub(super) struct Descent<'a> {
    function: &'a Function,
    call: &'a WorstCall,
    delay: Delay,
    index: &'a Index<'a>,
    /// The call's idle time that is inside its other children, and so is part of their totals.
    nested_idle: u64,
}

/// All the calls that the slow call made by one path.
struct Level<'a> {
    /// From the slow call's child down.
    path: Vec<&'a str>,
    kind: CalleeKind,
    /// A lower bound on their wall time.
    time: u64,
    /// Known only if `time` is exact.
    calls: Option<CallCount>,
    node: Option<usize>,
    /// Those that the timeline has, as indices into it.
    spans: Vec<usize>,
}

impl<'a> Descent<'a> {
    pub(super) fn new(function: &'a Function, call: &'a WorstCall, delay: Delay, index: &'a Index<'a>) -> Self {
        let idle_children = call.children.iter().filter(|child| index.kind(&child.name, child.id) == CalleeKind::Idle);
        let nested_idle = idle_children.fold(call.idle, |idle, child| idle.saturating_sub(child.total));
        Self { function, call, delay, index, nested_idle }
    }

    /// The time in a child that surely counts towards the call's cost.
    pub(super) fn active_time(&self, child: &Child) -> u64 {
        if self.nested_idle == 0 {
            return child.total;
        }
        self.without_idle(child.total, self.node_of(child))
    }

    /// The innermost place that holds most of a child's time, and most of the `extra` that it took over the usual.
    pub(super) fn site_under(&self, child: &'a Child, extra: u64) -> Site {
        let timeline = self.call.nested(u64::MAX);
        let whole = self.active_time(child);
        let most = (whole / 3 * 2).max(whole.saturating_sub(extra / 2));
        let mut level = Level {
            path: vec![&child.name],
            kind: self.index.kind(&child.name, child.id),
            time: child.total,
            calls: Some(CallCount::of(child, self.function)),
            node: self.node_of(child),
            spans: spans_named(&timeline, &child.name, |parent| parent.is_none()),
        };
        let mut is_unusual = level.is_unusual();
        let mut sibling = None;
        // What a collector calls, such as a finalizer, is part of the collection.
        while level.kind != CalleeKind::Collector && sibling.is_none() && level.path.len() < MOST_LEVELS {
            let mut callees = self.callees(&level, &timeline).into_iter();
            let Some(first) = callees.next() else { break };
            let first_time = self.active(&first);
            if first_time <= most {
                sibling = callees.next().filter(|second| first_time.saturating_add(self.active(second)) > most);
                if sibling.is_none() {
                    break;
                }
            }
            level = first;
            is_unusual |= level.is_unusual();
        }

        let time = self.active(&level).saturating_add(sibling.as_ref().map_or(0, |sibling| self.active(sibling)));
        let is_exact = level.calls.is_some() && sibling.as_ref().is_none_or(|sibling| sibling.calls.is_some());
        let callee = self.callee(&level, sibling.as_ref(), is_unusual);
        Site {
            place: Place::Callee(callee),
            time: time.min(whole),
            is_lower_bound: !is_exact && time < whole / 20 * 19,
        }
    }

    fn callee(&self, level: &Level, sibling: Option<&Level>, is_unusual: bool) -> Callee {
        let mut callers: Vec<_> = level.path.iter().map(|&name| name.to_owned()).collect();
        let name = callers.pop().unwrap_or_default();
        let Some(sibling) = sibling else {
            let likely_leaf = self.leaf_of_whole_run(level).or_else(|| self.leaf_of_longest_call(level));
            return Callee {
                callers,
                name,
                sibling: None,
                kind: level.kind,
                calls: level.calls,
                is_unusual,
                likely_leaf,
            };
        };
        Callee {
            callers,
            name,
            sibling: sibling.path.last().map(|&name| name.to_owned()),
            kind: if sibling.kind == level.kind { level.kind } else { CalleeKind::Code },
            calls: None,
            is_unusual,
            likely_leaf: None,
        }
    }

    /// The two longest levels directly under one, longest first. Idle functions are left out.
    fn callees(&self, level: &Level<'a>, timeline: &[NestedSpan<'a>]) -> Vec<Level<'a>> {
        let kept_calls = self.kept_calls(level);
        let is_under_level = |parent: Option<usize>| parent.is_some_and(|parent| level.spans.contains(&parent));

        let spans = timeline.iter().filter(|span| is_under_level(span.parent));
        let from_timeline = totals(spans.map(|span| (span.name, span.end - span.start)));
        let children = kept_calls.iter().flat_map(|(_, call)| &call.children);
        let from_kept_calls = totals(children.map(|child| (child.name.as_str(), child.total)));
        let mut bounds = self.bounds_from_tree(level);
        for (name, time) in from_timeline.into_iter().chain(from_kept_calls) {
            let bound = bounds.entry(name).or_default();
            *bound = time.max(*bound);
        }

        // A kept call that is the level's only call knows its children exactly.
        let only_call = kept_calls.first().filter(|_| level.calls.is_some_and(|count| count.calls == 1));
        let mut callees = Vec::new();
        for (name, bound) in bounds {
            let exact = only_call.and_then(|&(caller, call)| {
                let child = call.children.iter().find(|child| child.name == name)?;
                Some(CallCount::of(child, caller))
            });
            callees.push(Level {
                path: [level.path.as_slice(), &[name]].concat(),
                kind: self.index.kind(name, None),
                time: bound,
                calls: exact,
                node: level.node.and_then(|node| self.index.find_child(node, name)),
                spans: spans_named(timeline, name, is_under_level),
            });
        }
        callees.retain(|callee| callee.kind != CalleeKind::Idle);
        callees.sort_by_key(|callee| Reverse(self.active(callee)));
        callees.truncate(2);
        callees
    }

    fn bounds_from_tree(&self, level: &Level) -> BTreeMap<&'a str, u64> {
        let Some(node) = level.node.map(|node| self.index.node(node)) else { return BTreeMap::new() };
        // A tree with less time than this one call has does not include the call. The slack is for rounding.
        if node.total < level.time - level.time / 100 {
            return BTreeMap::new();
        }
        // While a call of the node is open, its finished callees are in the tree and the call itself is not.
        let whole = node.total.max(node.self_time.saturating_add(node.children_time));
        let children = node.children.iter().map(|&child| self.index.node(child));
        let bounds = children.map(|child| (child.name, level.time.saturating_sub(whole.saturating_sub(child.total))));
        bounds.filter(|&(_, bound)| bound > 0).collect()
    }

    /// For a callee that was called unusually often but at its usual cost: the leaf that has most of that cost.
    fn leaf_of_whole_run(&self, level: &Level) -> Option<LikelyLeaf> {
        let count = level.calls.filter(|count| count.is_unusual() && count.calls > 1)?;
        let top = self.index.node(level.node?);
        let usual_mean = top.total.checked_div(top.calls)?;
        if level.kind != CalleeKind::Code || level.time / count.calls > usual_mean.saturating_mul(2) {
            return None;
        }
        let mut leaf = top;
        let mut path = Vec::new();
        while let Some(child) =
            leaf.children.iter().map(|&child| self.index.node(child)).max_by_key(|child| child.total)
            && child.total > top.time() / 3 * 2
            && self.index.kind(child.name, child.id) != CalleeKind::Idle
        {
            path.push(child.name.to_owned());
            leaf = child;
        }
        let percent = (leaf.total as f64 / top.time() as f64 * 100.0) as u8;
        (!path.is_empty()).then_some(LikelyLeaf { path, percent, basis: Basis::WholeRun })
    }

    /// For a callee that was called several times: the leaf that has most of the longest of those calls.
    fn leaf_of_longest_call(&self, level: &Level) -> Option<LikelyLeaf> {
        let is_repeated = level.calls.is_none_or(|count| count.calls > 1);
        if level.kind != CalleeKind::Code || !is_repeated || self.call.path.len() >= MOST_LEVELS {
            return None;
        }
        let (function, call) = self.kept_calls(level).into_iter().max_by_key(|(_, call)| call.cost)?;
        let delay = Delay::of(function, call, Comparison::OnlyCall)?;
        let inner = Descent::new(function, call, delay, self.index);
        let children = call.children.iter().filter(|child| self.index.kind(&child.name, child.id) != CalleeKind::Idle);
        let child = children.max_by_key(|child| inner.active_time(child))?;
        let site = inner.site_under(child, inner.active_time(child));
        let Place::Callee(leaf) = site.place else { return None };
        if site.time <= delay.active / 3 * 2 || leaf.sibling.is_some() {
            return None;
        }
        let percent = (site.time as f64 / delay.active as f64 * 100.0).min(100.0) as u8;
        Some(LikelyLeaf { path: [leaf.callers, vec![leaf.name]].concat(), percent, basis: Basis::LongestCall })
    }

    fn kept_calls(&self, level: &Level) -> Vec<(&'a Function, &'a WorstCall)> {
        self.index.calls_inside(self.call, self.delay.active.saturating_add(self.call.idle), &level.path)
    }

    fn node_of(&self, child: &Child) -> Option<usize> {
        self.index.find_child(self.index.find_node(&self.call.path)?, &child.name)
    }

    fn active(&self, level: &Level) -> u64 {
        self.without_idle(level.time, level.node)
    }

    fn without_idle(&self, time: u64, node: Option<usize>) -> u64 {
        if self.index.may_hold_idle(node) { time.saturating_sub(self.nested_idle) } else { time }
    }
}

impl Level<'_> {
    fn is_unusual(&self) -> bool {
        self.calls.is_some_and(CallCount::is_unusual)
    }
}

fn spans_named(timeline: &[NestedSpan], name: &str, has_parent: impl Fn(Option<usize>) -> bool) -> Vec<usize> {
    (0..timeline.len()).filter(|&span| timeline[span].name == name && has_parent(timeline[span].parent)).collect()
}

fn totals<'a>(times: impl Iterator<Item = (&'a str, u64)>) -> BTreeMap<&'a str, u64> {
    let mut totals = BTreeMap::<_, u64>::new();
    for (name, time) in times {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(time);
    }
    totals
}
