//! What the rest of a profile knows about one call's callees.

use std::collections::HashMap;

use super::cause::CalleeKind;
use super::database_lock;
use crate::model::{Function, Kind, OVERFLOW, Profile, Role, WorstCall};
use crate::tree::{self, Node, TOP};

/// The frame that the Python package opens around a garbage collection.
const COLLECTOR_FRAME: &str = "<gc>";

pub(super) struct Index<'a> {
    by_id: HashMap<u32, &'a Function>,
    /// Paths and timelines have only names. Namesakes share an entry.
    by_name: HashMap<&'a str, Vec<&'a Function>>,
    nodes: Vec<Node<'a>>,
    /// For each node, whether an idle function is at or under it.
    holds_idle: Vec<bool>,
}

impl<'a> Index<'a> {
    pub(super) fn new(profile: &'a Profile) -> Self {
        let by_id = profile.functions.iter().map(|function| (function.id, function)).collect();
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for function in profile.functions.iter().filter(|function| function.calls > 0) {
            by_name.entry(function.name.as_str()).or_default().push(function);
        }
        let nodes = tree::build(profile);
        let mut index = Self { by_id, by_name, holds_idle: vec![false; nodes.len()], nodes };
        for (position, node) in index.nodes.iter().enumerate().rev() {
            index.holds_idle[position] |= index.kind(node.name, node.id) == CalleeKind::Idle;
            index.holds_idle[node.parent] |= index.holds_idle[position];
        }
        index
    }

    /// A function that is unknown, or whose namesakes differ in kind, counts as plain code.
    pub(super) fn kind(&self, name: &str, id: Option<u32>) -> CalleeKind {
        if let Some(function) = id.and_then(|id| self.by_id.get(&id)) {
            return classify(function);
        }
        let mut kinds = self.named(name).map(classify);
        let first = kinds.next().unwrap_or(CalleeKind::Code);
        if kinds.all(|kind| kind == first) { first } else { CalleeKind::Code }
    }

    /// The kept calls that `outer` made through `below`, a path that starts at one of its children.
    pub(super) fn calls_inside(
        &self,
        outer: &WorstCall,
        wall: u64,
        below: &[&str],
    ) -> Vec<(&'a Function, &'a WorstCall)> {
        let is_inside = |call: &WorstCall| {
            let is_same_thread = (call.pid, call.tid, &call.origin) == (outer.pid, outer.tid, &outer.origin);
            let began_during = call.started.checked_sub(outer.started).is_some_and(|offset| offset < wall);
            let path = outer.path.iter().map(String::as_str).chain(below.iter().copied());
            is_same_thread && began_during && call.busy.is_none() && call.path.iter().map(String::as_str).eq(path)
        };
        let mut calls = Vec::new();
        for function in below.last().into_iter().flat_map(|name| self.named(name)) {
            calls.extend(function.worst.iter().filter(|call| is_inside(call)).map(|call| (function, call)));
        }
        calls
    }

    pub(super) fn node(&self, node: usize) -> &Node<'a> {
        &self.nodes[node]
    }

    /// The node of the call tree that a path leads to, if exactly one does.
    pub(super) fn find_node(&self, path: &[String]) -> Option<usize> {
        if path.first().is_none_or(|root| root == OVERFLOW) {
            return None;
        }
        path.iter().try_fold(TOP, |parent, name| self.find_child(parent, name))
    }

    pub(super) fn find_child(&self, parent: usize, name: &str) -> Option<usize> {
        let mut named = self.node(parent).children.iter().copied().filter(|&child| self.node(child).name == name);
        let first = named.next()?;
        named.next().is_none().then_some(first)
    }

    /// Whether time at this node may include idle time. Without a node there is no telling, so it may.
    pub(super) fn may_hold_idle(&self, node: Option<usize>) -> bool {
        node.is_none_or(|node| self.holds_idle[node])
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &'a Function> {
        self.by_name.get(name).into_iter().flatten().copied()
    }
}

/// Gives a profiled function's name its meaning. A frame's name is free text, and a hook's is a symbol.
fn classify(function: &Function) -> CalleeKind {
    match (function.kind, function.role) {
        (_, Role::Idle) => CalleeKind::Idle,
        (Kind::Frame, _) if function.name == COLLECTOR_FRAME => CalleeKind::Collector,
        (Kind::Hook, _) if takes_lock(&function.name) => CalleeKind::Lock,
        (Kind::Hook, _) if database_lock::is_acquiring(&function.name, &function.module) => CalleeKind::Lock,
        (_, Role::Wait) => CalleeKind::Wait,
        _ => CalleeKind::Code,
    }
}

fn takes_lock(symbol: &str) -> bool {
    let symbol = symbol.trim_start_matches('_');
    if ["pthread_mutex_", "pthread_rwlock_", "mtx_"].iter().any(|family| symbol.starts_with(family)) {
        return symbol.ends_with("lock") && !symbol.ends_with("unlock");
    }
    matches!(symbol, "flock" | "lockf") || symbol.ends_with("::lock_contended")
}
