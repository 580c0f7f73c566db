//! Finding and adding the nodes of one block's call tree.

use crate::layout::{Node, OVERFLOW, ROOT, Stats, Worst};
use crate::recorder::Need;
use crate::{Half, Offset, Writer};

/// A node's bucket is `(key * KEY_MULTIPLIER) >> 48`, masked to the table's size.
pub const KEY_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
pub(crate) const MAX_BUCKETS: u32 = 1 << 16;

impl<'a> Writer<'a> {
    /// The node at `offset`.
    #[inline(always)]
    pub fn node(&self, offset: Offset) -> &'a Node {
        self.recorder.region.at(offset)
    }

    #[inline(always)]
    fn bucket(&self, key: u64) -> Option<&'a Half> {
        let index = (key.wrapping_mul(KEY_MULTIPLIER) >> 48) as u32 & self.bucket_mask;
        self.buckets.get(index as usize)
    }

    #[inline(always)]
    pub(crate) fn find(&self, parent: Offset, function: Offset) -> Option<Offset> {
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
    pub(crate) fn stats_of(&mut self, function: Offset) -> Option<Offset> {
        self.find(OVERFLOW, function).or_else(|| {
            let offset = self.allocate_stats()?;
            self.link(offset, Node::key_of(OVERFLOW, function), offset);
            Some(offset)
        })
    }

    fn allocate_stats(&self) -> Option<Offset> {
        let bytes = size_of::<Stats>() + self.recorder.settings.keep as usize * size_of::<Worst>();
        let offset = self.recorder.allocate(bytes, Need::Figures)?;
        let stats: &Stats = self.recorder.region.at(offset);
        stats.min.set(u64::MAX);
        stats.first_start.set(u64::MAX);
        Some(offset)
    }

    /// Adds the node of `function` under `parent`, unless the tree is full.
    pub(crate) fn add_node(&mut self, parent: Offset, function: Offset) -> Option<Offset> {
        let block = self.block();
        if block.paths.get() >= self.recorder.settings.max_paths {
            return None;
        }
        // A function's first node comes just before its figures, so that a call touches one page rather than two.
        let (offset, known) = (self.recorder.allocate(size_of::<Node>(), Need::Path)?, self.find(OVERFLOW, function));
        let stats = known.or_else(|| self.allocate_stats())?;
        self.node(offset).recursive.set(self.is_inside(function).into());
        self.link(offset, Node::key_of(parent, function), stats);
        if known.is_none() {
            self.link(stats, Node::key_of(OVERFLOW, function), stats);
        }
        if parent != ROOT {
            self.node(offset).sibling.set(self.node(parent).child.get());
            self.node(parent).child.set(offset);
        }
        block.paths.add(1);
        Some(offset)
    }

    fn link(&mut self, offset: Offset, key: u64, stats: Offset) {
        let (block, node) = (self.block(), self.node(offset));
        node.key.set(key);
        node.stats.set(stats);
        node.older.set(block.newest_node.get());
        block.newest_node.set(offset);
        block.nodes.add(1);
        if let Some(bucket) = self.bucket(key) {
            node.chain.set(bucket.get());
            bucket.set(offset);
        }
        if block.nodes.get() > self.bucket_mask / 2 && self.bucket_mask < MAX_BUCKETS - 1 {
            self.grow_table();
        }
    }

    fn grow_table(&mut self) {
        let size = (self.bucket_mask + 1) * 4;
        let Some(table) = self.recorder.allocate(size as usize * size_of::<Half>(), Need::Figures) else { return };
        let block = self.block();
        block.buckets.set(table);
        block.bucket_mask.set(size - 1);
        self.load_table();
        // Newest first, each at the end of its chain, so that offsets fall along every chain.
        for offset in self.recorder.nodes(block) {
            let node = self.node(offset);
            node.chain.set(0);
            let Some(mut link) = self.bucket(node.key.get()) else { continue };
            let mut previous = Offset::MAX;
            while (1..previous).contains(&link.get()) {
                previous = link.get();
                link = &self.node(previous).chain;
            }
            link.set(offset);
        }
    }

    pub(crate) fn load_table(&mut self) {
        let block = self.block();
        self.bucket_mask = block.bucket_mask.get().min(MAX_BUCKETS - 1);
        self.buckets = self.recorder.region.array(block.buckets.get(), self.bucket_mask as usize + 1);
        self.first_bucket = self.buckets.as_ptr() as usize;
    }
}

impl<'a> crate::Recorder<'a> {
    /// A node's children.
    pub(crate) fn children(&self, parent: &Node) -> impl Iterator<Item = Offset> + use<'a> {
        let region = self.region;
        let older = move |&offset: &Offset| Some(region.at::<Node>(offset).sibling.get()).filter(|&next| next < offset);
        core::iter::successors(Some(parent.child.get()), older).take_while(|&offset| offset != 0)
    }

    /// A block's nodes, newest first, so that children come before their parents.
    pub fn nodes(&self, block: &crate::layout::Block) -> impl Iterator<Item = Offset> + use<'a> {
        let region = self.region;
        let older = move |&offset: &Offset| Some(region.at::<Node>(offset).older.get()).filter(|&older| older < offset);
        core::iter::successors(Some(block.newest_node.get()), older).take_while(|&offset| offset != 0)
    }
}
