//! The opening and closing of an ordinary frame, in as few instructions as can be.
//!
//! Each method does what [`Writer`] would, or changes nothing and says so.

use crate::layout::call_flags::{FRAME, NO_ARGUMENTS, SCOPED, UNUSUAL};
use crate::layout::{Block, Call, Node, Stats, Untimed};
use crate::writer::CALL;
use crate::{Half, KEY_MULTIPLIER, Offset, Region, Writer, histogram};

/// A copy of what those steps need from a writer. Only that writer's thread may use it, and not during one of the
/// writer's own methods. When the writer's table has grown, the copy just finds fewer paths.
#[derive(Clone, Copy)]
pub struct Shortcut<'a> {
    region: Region<'a>,
    block: &'a Block,
    /// One for each multiple of [`CALL`] up to `top_limit`.
    calls: *const Call,
    /// One more than `bucket_mask`.
    buckets: *const Half,
    top_limit: u32,
    bucket_mask: u32,
}

impl<'a> Writer<'a> {
    /// A shortcut to this writer's block.
    pub fn shortcut(&self) -> Option<Shortcut<'a>> {
        let calls = self.recorder.calls(self.block_offset);
        Some(Shortcut {
            region: self.recorder.region,
            block: self.block(),
            calls: calls.as_ptr(),
            buckets: self.buckets.as_ptr(),
            top_limit: calls.len().checked_sub(1)? as u32 * CALL,
            bucket_mask: Some(self.bucket_mask).filter(|&mask| (mask as usize) < self.buckets.len())?,
        })
    }
}

impl<'a> Shortcut<'a> {
    /// Opens a guarded frame on a known path, and gives its depth in the form of [`Block::top`]. A clock that reads
    /// zero leaves it untimed.
    #[inline(always)]
    pub fn open(&self, function: Offset, now: impl FnOnce() -> u64) -> Option<u32> {
        let top = self.block.top.get().wrapping_add(CALL);
        let [parent, call] = self.pair(top)?;
        let key = Node::key_of(parent.node.get(), function);
        let bucket = (key.wrapping_mul(KEY_MULTIPLIER) >> 48) as u32 & self.bucket_mask;
        // SAFETY: the mask keeps it within the table.
        let mut offset = unsafe { &*self.buckets.add(bucket as usize) }.get();
        let mut node: &Node = self.region.at(offset);
        while node.key.get() != key {
            offset = Some(node.chain.get()).filter(|&next| next < offset)?;
            node = self.region.at(offset);
        }
        let now = now();
        if now != 0 && now >= self.block.upkeep_due.get() {
            return None;
        }
        let calls = node.calls.get();
        node.note_parent(parent, calls);
        node.calls.set(calls.wrapping_add(1));
        call.token.set(0);
        call.node.set(offset);
        call.flags.set(SCOPED | FRAME | NO_ARGUMENTS);
        call.start.set(now);
        call.children.set(0);
        call.serial.set(calls.wrapping_add(1));
        call.slot.set(0);
        call.reading.set(0);
        self.block.top.set(top);
        Some(top)
    }

    /// Closes the frame at `top` if it is the innermost, and is neither the cheapest, a long nor a worst call.
    /// Otherwise it gives the clock's reading, if it took one.
    #[inline(always)]
    pub fn close(&self, top: u32, now: impl FnOnce() -> u64) -> Result<(), Option<u64>> {
        let [parent, call] = self.pair(top).filter(|_| self.block.top.get() == top).ok_or(None)?;
        if u64::from(call.flags.get() & UNUSUAL) | call.token.get() | call.reading.get() != 0 {
            return Err(None);
        }
        let node: &Node = self.region.at(call.node.get());
        let (stats, start, children) =
            (self.region.at::<Stats>(node.stats.get()), call.start.get(), call.children.get());
        if start == 0 {
            stats.untimed[Untimed::SamplingOnly as usize].add(1);
            if children != 0 {
                parent.children.add(children);
            }
            self.block.top.set(top - CALL);
            return Ok(());
        }
        let now = now();
        let elapsed = now.wrapping_sub(start);
        if elapsed > stats.ordinary.get() || elapsed < stats.min.get() || elapsed < children {
            return Err(Some(now));
        }
        self.block.top.set(top - CALL);
        node.total.add(elapsed);
        node.self_time.add(elapsed - children);
        parent.children.add(elapsed);
        if let Some(bucket) = stats.histogram.get(histogram::bucket(elapsed)) {
            bucket.add(1);
        }
        Ok(())
    }

    /// The record at `top`, after its parent's.
    #[inline(always)]
    fn pair(&self, top: u32) -> Option<&'a [Call; 2]> {
        let below = top.wrapping_sub(CALL) & !(CALL - 1);
        const { assert!(CALL.is_power_of_two()) };
        // SAFETY: both records are among the block's, as `below` is a multiple of their size and less than the limit.
        (below < self.top_limit).then(|| unsafe { &*self.calls.byte_add(below as usize).cast() })
    }
}
