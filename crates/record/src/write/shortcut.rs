//! The opening and closing of an ordinary frame, in as few instructions as can be.
//!
//! Each method does what [`Writer`] would, or changes nothing and says so.

use core::marker::PhantomData;

use super::writer::{CALL, Writer};
use crate::clock::Ticks;
use crate::layout::call_flags::{FRAME, NO_ARGUMENTS, SCOPED, UNUSUAL};
use crate::layout::{Block, Call, Node, Stats, Untimed};
use crate::memory::{Half, Offset, Shared, Word};

/// A copy of what those steps need from a writer. When the writer's table has grown, the copy just finds fewer paths.
#[derive(Clone, Copy)]
pub struct Shortcut<'a> {
    base: *const u8,
    block: *const u8,
    buckets: *const u8,
    top_limit: u32,
    bucket_mask: u32,
    memory: PhantomData<&'a [Word]>,
}

/// What [`Shortcut::close`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    /// It closed the frame.
    Done,
    /// It changed nothing, and read no clock.
    Declined,
    /// It changed nothing, but took this reading of the clock, at which the writer should close the frame.
    DeclinedAt(u64),
}

impl<'a> Writer<'a> {
    /// A shortcut to this writer's block.
    ///
    /// # Safety
    /// The shortcut follows offsets unchecked. So nothing but this crate may ever have written to the region, and it
    /// may be used only on the writer's thread, while the writer has its thread slot, and outside the writer's methods.
    pub unsafe fn shortcut(&self) -> Shortcut<'a> {
        let base = self.recorder.region.base();
        Shortcut {
            base,
            block: base.wrapping_add(self.block_offset as usize),
            buckets: base.with_addr(self.first_bucket),
            top_limit: self.recorder.settings.max_depth * CALL,
            bucket_mask: self.bucket_mask,
            memory: PhantomData,
        }
    }
}

impl<'a> Shortcut<'a> {
    /// Opens a guarded frame on a known path, and gives its depth in the form of [`Block::top`]. A clock that reads
    /// zero leaves it untimed.
    #[inline(always)]
    pub fn open(&self, function: Offset, now: impl FnOnce() -> u64) -> Option<u32> {
        let block: &Block = self.at(self.block, 0);
        let below = Some(block.top.get()).filter(|&top| top < self.top_limit)?;
        let [parent, call] = self.pair(below);
        let top = below + CALL;
        let key = Node::key_of(parent.node.get(), function);
        let bucket = Node::hash(key) & self.bucket_mask;
        let mut offset = self.at::<Half>(self.buckets, bucket as usize * size_of::<Half>()).get();
        let mut node: &Node = self.at(self.base, offset as usize);
        while node.key.get() != key {
            offset = Some(node.chain.get()).filter(|&next| next < offset)?;
            node = self.at(self.base, offset as usize);
        }
        let now = Ticks(now());
        if now != Ticks::ZERO && now >= block.upkeep_due.get() {
            return None;
        }
        let calls = node.calls.get();
        node.start_under(parent, calls);
        node.calls.set(calls.wrapping_add(1));
        call.as_frame().host_ticket.set(0);
        call.node.set(offset);
        call.flags.set(SCOPED | FRAME | NO_ARGUMENTS);
        call.start.set(now);
        call.children.set(Ticks::ZERO);
        call.serial.set(calls.wrapping_add(1));
        call.return_slot.set(0);
        call.as_frame().unrecorded_frames.set(0);
        block.top.set(top);
        Some(top)
    }

    /// Closes the frame at `top`, which [`Shortcut::open`] left untimed, if it is the innermost. Says whether it did.
    #[inline(always)]
    pub fn close_untimed(&self, top: u32) -> bool {
        let Some((block, [_, call])) = self.innermost(top) else { return false };
        // One test of all three words costs less than a branch for each.
        let unrecorded = call.as_frame().unrecorded_frames;
        let is_plain = u64::from(call.flags.get() & UNUSUAL) | call.children.get().0 | unrecorded.get() == 0;
        if is_plain {
            self.figures(call).1.untimed[Untimed::SamplingOnly as usize].add(1);
            block.top.set(top - CALL);
        }
        is_plain
    }

    /// Closes the frame at `top` if it is the innermost, is timed, and is neither the cheapest, a long nor a worst
    /// call.
    #[inline(always)]
    pub fn close(&self, top: u32, now: impl FnOnce() -> u64) -> Closing {
        let Some((block, [parent, call])) = self.innermost(top) else { return Closing::Declined };
        let frame = call.as_frame();
        if u64::from(call.flags.get() & UNUSUAL) | frame.host_ticket.get() | frame.unrecorded_frames.get() != 0 {
            return Closing::Declined;
        }
        let now = Ticks(now());
        // An untimed frame starts at zero, which makes it look long.
        let elapsed = now.wrapping_sub(call.start.get());
        let children = call.children.get();
        let (node, stats) = self.figures(call);
        if elapsed.0 > stats.ordinary.get() || elapsed.0 < stats.min.get() || elapsed < children {
            return Closing::DeclinedAt(now.0);
        }
        block.top.set(top - CALL);
        node.total.add(elapsed);
        node.self_time.add(elapsed.wrapping_sub(children));
        parent.children.add(elapsed);
        stats.count_short(elapsed.0);
        Closing::Done
    }

    #[inline(always)]
    fn innermost(&self, top: u32) -> Option<(&'a Block, [&'a Call; 2])> {
        let block: &Block = self.at(self.block, 0);
        (block.top.get() == top && top != 0).then(|| (block, self.pair(top - CALL)))
    }

    #[inline(always)]
    fn figures(&self, call: &Call) -> (&'a Node, &'a Stats) {
        let node: &Node = self.at(self.base, call.node.get() as usize);
        (node, self.at(self.base, node.stats.get() as usize))
    }

    #[inline(always)]
    fn at<T: Shared>(&self, start: *const u8, offset: usize) -> &'a T {
        // SAFETY: by the promise made for the shortcut, each offset is one that the writer made for a `T`.
        unsafe { &*start.add(offset).cast() }
    }

    /// The record at `top`, which is within the limit, and the one above it.
    #[inline(always)]
    fn pair(&self, top: u32) -> [&'a Call; 2] {
        [0, CALL].map(|step| self.at(self.block, size_of::<Block>() + top as usize + step as usize))
    }
}
