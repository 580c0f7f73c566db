//! A thread's row of the profile.

use std::collections::HashSet;

use slowcall_profile::{Thread, ThreadFunction};

use super::reader::Reader;
use crate::copy::BlockFigures;
use crate::description::Description;

impl Reader<'_> {
    /// Nothing for a block in which no known function has run.
    pub fn thread(&self, block: &BlockFigures) -> Option<Thread> {
        let roots: HashSet<_> = block.roots().collect();
        let costliest = block.costliest_children(|function, figures| self.total(function, figures));
        let mut thread = Thread::default();
        thread.pid = block.owner.pid;
        thread.tid = block.owner.tid;
        thread.threads = block.threads.into();
        thread.name.clone_from(&block.name);
        for (&function, figures) in &block.functions {
            let Some((id, _)) = self.names.get(function) else { continue };
            let mut row = ThreadFunction::default();
            row.id = id;
            row.calls = figures.calls;
            row.total = self.total(function, figures);
            row.max = self.cost(self.names.scale(function), figures.max);
            if let Some(worst) = figures.worst.first()
                && let Some(description) = Description::split(&worst.descriptions).next()
            {
                row.worst_description = self.format(&description);
            }
            row.order = figures.offset.into();
            row.root = roots.contains(&function) && figures.timed() > 0;
            row.dearest_child = costliest.get(&function).and_then(|&child| self.names.get(child)).map(|(id, _)| id);
            thread.functions.push(row);
        }
        (!thread.functions.is_empty()).then_some(thread)
    }
}
