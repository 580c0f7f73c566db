//! One thread's stack of open calls, and how records leave it without being timed.

use core::mem::offset_of;

use super::recorder::Recorder;
use crate::clock::Ticks;
use crate::layout::call_flags::{BARE, DEAD, RESUMED, STACK_BOUNDARY, UNUSUAL};
use crate::layout::{Block, Call, ColdCall, History, Node, Owner, Stats, Untimed};
use crate::memory::{Half, Offset, Region};

/// What one open call adds to [`Block::top`].
pub(super) const CALL: u32 = size_of::<Call>() as u32;

/// The right to write one block. It is not re-entrant: its user keeps signal handlers out.
///
/// It takes clock readings as arguments and does not care how calls are noticed.
#[repr(C)]
pub struct Writer<'a> {
    pub(super) recorder: Recorder<'a>,
    block: &'a Block,
    history: &'a History,
    first_call: &'a Call,
    pub(super) calls: &'a [Call],
    /// The start of `buckets`, whose own layout is not defined.
    pub(super) first_bucket: usize,
    pub(super) bucket_mask: u32,
    /// The highest value of [`Block::top`].
    top_limit: u32,
    pub(super) buckets: &'a [Half],
    pub(super) block_offset: Offset,
    thread_slot: u32,
    pub(super) owner: Owner,
}

/// Where a writer's fields are, for hand-written code.
impl Writer<'_> {
    /// The region's base address.
    pub const BASE_AT: usize = offset_of!(Self, recorder.region) + Region::BASE_AT;
    /// The region's offset mask.
    pub const MASK_AT: usize = offset_of!(Self, recorder.region) + Region::MASK_AT;
    /// The address of the [`Block`], which its calls follow.
    pub const BLOCK_AT: usize = offset_of!(Self, block);
    /// The address of the block's [`History`].
    pub const HISTORY_AT: usize = offset_of!(Self, history);
    /// [`crate::Settings::ticks_per_microsecond`].
    pub const TICKS_PER_MICROSECOND_AT: usize = offset_of!(Self, recorder.settings.ticks_per_microsecond);
    /// The address of the hash table of nodes.
    pub const BUCKETS_AT: usize = offset_of!(Self, first_bucket);
    /// That table's size, less one.
    pub const BUCKET_MASK_AT: usize = offset_of!(Self, bucket_mask);
    /// [`crate::Settings::note_words`].
    pub const NOTE_WORDS_AT: usize = offset_of!(Self, recorder.settings.note_words);
    /// The highest valid [`Block::top`].
    pub const TOP_LIMIT_AT: usize = offset_of!(Self, top_limit);
}

impl<'a> Writer<'a> {
    pub(super) fn new(recorder: Recorder<'a>, thread_slot: u32, block_offset: Offset, owner: Owner) -> Self {
        let mut writer = Self {
            recorder,
            block: recorder.region.at(block_offset),
            history: recorder.history(block_offset),
            first_call: recorder.region.at(block_offset.wrapping_add(size_of::<Block>() as u32)),
            calls: recorder.calls(block_offset),
            first_bucket: 0,
            bucket_mask: 0,
            top_limit: recorder.settings.max_depth * CALL,
            buckets: &[],
            block_offset,
            thread_slot,
            owner,
        };
        writer.load_table();
        writer
    }

    /// Readies the block for its owner, who may be new to it.
    pub(super) fn move_in(&self) {
        let block = self.block;
        if block.owner.get() != self.owner.to_word() {
            block.owner.set(self.owner.to_word());
            block.threads.add(1);
            for word in &block.name {
                word.set(0);
            }
            block.upkeep_due.set(Ticks::ZERO);
            self.history().forget_thread();
        }
        block.ended.set(0);
        block.flags.set(0);
        self.first_call.as_frame().unrecorded_frames.set(0);
    }

    /// Gives the block back, with its figures, for another thread to go on with. Open calls become untimed.
    pub fn release(mut self, reason: Untimed) {
        while self.depth() > 0 {
            self.abandon(self.depth(), reason);
        }
        self.drop_stretch();
        self.block.ended.set(0);
        if let Some(thread_slot) = self.recorder.thread_slots().get(self.thread_slot()) {
            thread_slot.owner.replace_if(self.owner.to_word(), 0);
        }
    }

    /// The recording that it writes to.
    #[inline(always)]
    pub fn recorder(&self) -> &Recorder<'a> {
        &self.recorder
    }

    /// The block that it writes.
    #[inline(always)]
    pub fn block(&self) -> &'a Block {
        self.block
    }

    #[inline(always)]
    pub(super) fn history(&self) -> &'a History {
        self.history
    }

    /// The index of its thread slot.
    pub fn thread_slot(&self) -> usize {
        self.thread_slot as usize
    }

    /// The thread that it writes for.
    pub fn owner(&self) -> Owner {
        self.owner
    }

    /// How many records are on the stack, not counting the root.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        (self.block.top.get().min(self.top_limit) / CALL) as usize
    }

    /// The record at `depth`. Zero is the root, and so is anything out of range.
    #[inline(always)]
    pub fn call(&self, depth: usize) -> &'a Call {
        self.calls.get(depth).unwrap_or(self.first_call)
    }

    /// The innermost record.
    #[inline(always)]
    pub fn top(&self) -> &'a Call {
        self.call(self.depth())
    }

    /// The rarely used fields of one of its records.
    #[inline(always)]
    pub fn cold(&self, call: &Call) -> &'a ColdCall {
        let distance = core::ptr::from_ref(call).addr().wrapping_sub(core::ptr::from_ref(self.first_call).addr());
        self.recorder.cold_call(self.block_offset, distance / size_of::<Call>())
    }

    /// The function of an open call.
    #[inline(always)]
    pub fn function_of(&self, call: &Call) -> Offset {
        self.node(call.node.get()).function()
    }

    /// The live calls on the current stack, innermost first.
    pub fn open_calls(&self) -> impl Iterator<Item = &'a Call> + Clone + use<'a> {
        let calls = self.calls.get(1..=self.depth()).unwrap_or_default();
        calls
            .iter()
            .rev()
            .take_while(|call| call.flags.get() & STACK_BOUNDARY == 0)
            .filter(|call| call.flags.get() & DEAD == 0)
    }

    pub(super) fn is_inside(&self, function: Offset) -> bool {
        let calls = self.calls.get(1..=self.depth()).unwrap_or_default();
        calls
            .iter()
            .rev()
            .take_while(|call| call.flags.get() & STACK_BOUNDARY == 0)
            .any(|call| self.function_of(call) == function)
    }

    /// Counts a call that gets no record.
    #[cold]
    pub fn count(&mut self, function: Offset, reason: Untimed) {
        match self.stats_of(function) {
            Some(offset) => {
                self.recorder.region.at::<Stats>(offset).unopened.add(1);
                self.count_untimed(offset, reason);
            }
            None => self.recorder.count_shared(function, Untimed::OutOfMemory),
        }
    }

    #[inline(always)]
    pub(super) fn count_untimed(&self, stats: Offset, reason: Untimed) {
        if let Some(counter) = self.recorder.region.at::<Stats>(stats).untimed.get(reason as usize) {
            counter.add(1);
        }
    }

    #[inline(always)]
    pub(super) fn stats_at(&self, node: &Node) -> &'a Stats {
        self.recorder.region.at(node.stats.get())
    }

    /// Gives up timing the record at `depth`, which need not be the innermost.
    pub fn abandon(&mut self, depth: usize, reason: Untimed) {
        if depth == 0 {
            return;
        }
        let call = self.call(depth);
        let flags = call.flags.get();
        if flags & (DEAD | STACK_BOUNDARY | BARE | RESUMED) == 0 {
            self.count_untimed(self.node(call.node.get()).stats.get(), reason);
        }
        call.flags.set(flags | DEAD);
        call.return_slot.set(0);
        if depth < self.depth() {
            let above = &self.call(depth + 1).flags;
            above.set(above.get() | UNUSUAL);
        }
        self.remove_dead();
    }

    /// Removes the records on top that are accounted for.
    pub fn remove_dead(&mut self) {
        let mut depth = self.depth();
        while depth > 0 && self.call(depth).flags.get() & DEAD != 0 {
            let dead = self.call(depth);
            depth -= 1;
            // Its timed children have their own self time, which the parent must not claim again.
            if dead.flags.get() & STACK_BOUNDARY == 0 {
                self.call(depth).children.add(dead.children.get());
            }
        }
        self.block.top.set(depth as u32 * CALL);
    }
}
