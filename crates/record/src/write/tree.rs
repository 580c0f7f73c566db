//! Finding and adding the nodes of one block's call tree.

use super::allocator::Need;
use super::recorder::Recorder;
use super::writer::Writer;
use crate::clock::Ticks;
use crate::layout::{Block, Node, OVERFLOW, Owner, ROOT, Stats, Worst};
use crate::memory::{Half, Offset, falling_chain};

/// [`Node::hash`] has no more bits than this takes.
const MAX_BUCKETS: u32 = 1 << 16;

impl<'a> Writer<'a> {
    /// The node at `offset`.
    #[inline(always)]
    pub fn node(&self, offset: Offset) -> &'a Node {
        self.recorder.region.at(offset)
    }

    #[inline(always)]
    fn bucket(&self, key: u64) -> Option<&'a Half> {
        let index = Node::hash(key) & self.bucket_mask;
        self.buckets.get(index as usize)
    }

    #[inline(always)]
    pub(super) fn find(&self, parent: Offset, function: Offset) -> Option<Offset> {
        let key = Node::key_of(parent, function);
        let mut offset = self.bucket(key)?.get();
        loop {
            let node = self.node(offset);
            if node.key.get() == key {
                return Some(offset);
            }
            offset = Some(node.chain.get()).filter(|&next| next < offset)?;
        }
    }

    /// The function's [`Stats`] in this block, made on first use.
    #[inline(always)]
    pub(super) fn stats_of(&mut self, function: Offset) -> Option<Offset> {
        self.find(OVERFLOW, function).or_else(|| self.add_stats(function))
    }

    #[cold]
    fn add_stats(&mut self, function: Offset) -> Option<Offset> {
        let offset = self.allocate_stats()?;
        self.fill_node(offset, Node::key_of(OVERFLOW, function), offset, self.block().newest_node.get());
        self.block().newest_node.set(offset);
        self.add_to_table(offset);
        Some(offset)
    }

    fn allocate_stats(&self) -> Option<Offset> {
        let bytes = size_of::<Stats>() + self.recorder.settings.keep as usize * size_of::<Worst>();
        let offset = self.recorder.allocate(bytes, Need::Figures)?;
        let stats: &Stats = self.recorder.region.at(offset);
        stats.min.set(u64::MAX);
        stats.first_start.set(Ticks::MAX);
        Some(offset)
    }

    /// Adds the node of `function` under `parent`, unless the tree is full.
    pub(super) fn add_node(&mut self, parent: Offset, function: Offset) -> Option<Offset> {
        let block = self.block();
        if block.paths.get() >= self.recorder.settings.max_paths {
            return None;
        }
        // A function's first node comes just before its figures, so that a call touches one page rather than two.
        let offset = self.recorder.allocate(size_of::<Node>(), Need::Path)?;
        let known = self.find(OVERFLOW, function);
        let stats = known.or_else(|| self.allocate_stats())?;
        self.node(offset).recursive.set(self.is_inside(function).into());
        self.fill_node(offset, Node::key_of(parent, function), stats, block.newest_node.get());
        if known.is_some() {
            block.newest_node.set(offset);
        } else {
            self.fill_node(stats, Node::key_of(OVERFLOW, function), stats, offset);
            block.newest_node.set(stats);
            block.nodes.add(1);
            self.insert(stats);
        }
        if parent != ROOT {
            self.node(offset).sibling.set(self.node(parent).child.get());
            self.node(parent).child.set(offset);
        }
        block.paths.add(1);
        // A signal handler may jump out at any point, so calls must not find the node until all else is done.
        self.add_to_table(offset);
        Some(offset)
    }

    fn fill_node(&self, offset: Offset, key: u64, stats: Offset, older: Offset) {
        let node = self.node(offset);
        node.key.set(key);
        node.stats.set(stats);
        node.older.set(older);
    }

    fn add_to_table(&mut self, offset: Offset) {
        let block = self.block();
        block.nodes.add(1);
        self.insert(offset);
        if block.nodes.get() > self.bucket_mask / 2 && self.bucket_mask < MAX_BUCKETS - 1 {
            self.grow_table();
        }
    }

    /// Puts a node in its bucket's chain, along which offsets fall.
    fn insert(&self, offset: Offset) {
        let node = self.node(offset);
        let Some(mut link) = self.bucket(node.key.get()) else { return };
        let mut previous = Offset::MAX;
        while (offset.saturating_add(1)..previous).contains(&link.get()) {
            previous = link.get();
            link = &self.node(previous).chain;
        }
        node.chain.set(link.get());
        link.set(offset);
    }

    fn grow_table(&mut self) {
        let size = (self.bucket_mask + 1) * 4;
        let Some(table) = self.recorder.allocate(size as usize * size_of::<Half>(), Need::Figures) else { return };
        let block = self.block();
        block.buckets.set(table);
        block.bucket_mask.set(size - 1);
        self.load_table();
        self.recorder.nodes(block).for_each(|offset| self.insert(offset));
    }

    pub(super) fn load_table(&mut self) {
        let block = self.block();
        self.bucket_mask = block.bucket_mask.get().min(MAX_BUCKETS - 1);
        self.buckets = self.recorder.region.array(block.buckets.get(), self.bucket_mask as usize + 1);
        self.first_bucket = self.buckets.as_ptr() as usize;
    }
}

impl<'a> Recorder<'a> {
    /// A function's [`Stats`] in each block that has some. It only reads, so the blocks' owners may be running.
    pub fn stats_in_all_blocks(&self, function: Offset) -> impl Iterator<Item = &'a Stats> {
        let slots = self.thread_slots().iter().map(|thread_slot| thread_slot.block.get());
        slots.filter(|&block| block != 0).filter_map(move |block| {
            let reader = Writer::new(*self, 0, block, Owner::from_word(0));
            Some(self.region.at(reader.find(OVERFLOW, function)?))
        })
    }

    /// A node's children.
    pub(super) fn children(&self, parent: &Node) -> impl Iterator<Item = Offset> + use<'a> {
        let region = self.region;
        falling_chain(parent.child.get(), move |offset| region.at::<Node>(offset).sibling.get())
    }

    /// A block's nodes, newest first, so that children come before their parents.
    pub fn nodes(&self, block: &Block) -> impl Iterator<Item = Offset> + use<'a> {
        let region = self.region;
        falling_chain(block.newest_node.get(), move |offset| region.at::<Node>(offset).older.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Settings;
    use crate::write::testing::writer;

    #[test]
    fn every_node_is_found_after_the_table_has_grown() {
        let (mut writer, function) = writer(Settings::default());
        let mut path = vec![ROOT];
        for depth in 0..200 {
            path.push(writer.add_node(path[depth], function).unwrap());
        }
        for pair in path.windows(2) {
            assert_eq!(writer.find(pair[0], function), Some(pair[1]));
        }
    }
}
