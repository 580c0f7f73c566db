//! The rows of `paths`, linked into a tree.

use std::collections::HashMap;

use crate::model::{OVERFLOW, Profile};

/// The node above the roots.
pub(crate) const TOP: usize = 0;

#[derive(Default)]
pub(crate) struct Node<'a> {
    pub(crate) name: &'a str,
    pub(crate) id: Option<u32>,
    pub(crate) parent: usize,
    pub(crate) children: Vec<usize>,
    pub(crate) calls: u64,
    pub(crate) total: u64,
    pub(crate) self_time: u64,
    pub(crate) samples: u64,
    /// The time of its children, each taken as at least that of its own children.
    pub(crate) children_time: u64,
    samples_below: u64,
    /// Its self time and that of every node under it.
    pub(crate) all_self_time: u64,
}

impl Node<'_> {
    pub(crate) fn time(&self) -> u64 {
        self.total.max(self.children_time)
    }

    pub(crate) fn all_samples(&self) -> u64 {
        self.samples.saturating_add(self.samples_below)
    }

    pub(crate) fn weight(&self) -> (u64, u64, u64) {
        (self.time(), self.all_samples(), self.calls)
    }

    /// Whether its total lacks calls that are open or untimed. The slack allows for each child's rounding.
    pub(crate) fn is_incomplete(&self) -> bool {
        self.children_time.saturating_sub(self.total) > self.total / 100 + self.children.len() as u64
    }

    pub(crate) fn is_overflow(&self) -> bool {
        self.name == OVERFLOW && self.id.is_none()
    }
}

/// Every node comes after its parent. Rows with one path are added up, and missing parents are supplied.
pub(crate) fn build(profile: &Profile) -> Vec<Node<'_>> {
    let mut nodes = vec![Node::default()];
    let mut index = HashMap::with_capacity(profile.paths.len());
    for path in profile.paths.iter().filter(|path| !path.path.is_empty()) {
        let end = path.steps().fold(TOP, |parent, (name, id)| {
            *index.entry((parent, id, name)).or_insert_with(|| {
                let new = nodes.len();
                nodes.push(Node { name, id, parent, ..Node::default() });
                nodes[parent].children.push(new);
                new
            })
        });
        let node = &mut nodes[end];
        node.calls = node.calls.saturating_add(path.calls);
        node.total = node.total.saturating_add(path.total);
        node.self_time = node.self_time.saturating_add(path.self_time);
        node.all_self_time = node.self_time;
        node.samples = node.samples.saturating_add(path.samples);
    }
    for child in (1..nodes.len()).rev() {
        let time = nodes[child].time();
        let samples = nodes[child].all_samples();
        let parent = nodes[child].parent;
        let all_self_time = nodes[child].all_self_time;
        let parent = &mut nodes[parent];
        parent.all_self_time = parent.all_self_time.saturating_add(all_self_time);
        parent.children_time = parent.children_time.saturating_add(time);
        parent.samples_below = parent.samples_below.saturating_add(samples);
    }
    nodes
}
