//! The paths as lists of indexes into one table of frames.

use std::collections::HashMap;

use crate::model::{CallPath, Profile};
use crate::names::Names;

pub(super) struct Frame<'a> {
    pub(super) name: String,
    pub(super) module: &'a str,
}

/// Each distinct name and id once.
pub(super) struct Frames<'a> {
    names: Names<'a>,
    indexes: HashMap<(&'a str, Option<u32>), usize>,
    pub(super) all: Vec<Frame<'a>>,
}

impl<'a> Frames<'a> {
    pub(super) fn new(profile: &'a Profile) -> Self {
        Self { names: Names::new(profile), indexes: HashMap::new(), all: Vec::new() }
    }

    pub(super) fn index(&mut self, name: &'a str, id: Option<u32>) -> usize {
        *self.indexes.entry((name, id)).or_insert_with(|| {
            let module = id.and_then(|id| self.names.function(id)).map_or("", |function| &function.module);
            self.all.push(Frame { name: self.names.of_step(name, id), module });
            self.all.len() - 1
        })
    }

    /// The frames of a path, root first.
    pub(super) fn stack(&mut self, path: &'a CallPath) -> Vec<usize> {
        path.steps().map(|(name, id)| self.index(name, id)).collect()
    }
}
