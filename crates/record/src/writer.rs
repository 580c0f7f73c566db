//! One thread's stack of open calls, and how they open.

use core::mem::offset_of;

use crate::layout::call_flags::{BARE, DEAD, FOLDED, FOLDED_RECURSION, NOTED, RESUMED, STACK_BOUNDARY, UNUSUAL};
use crate::layout::{Block, Call, ColdCall, Node, ROOT, Stats, Untimed};
use crate::notes::NoteWriter;
use crate::{Half, Offset, Owner, Recorder, Region, Word};

pub(crate) const CALL: u32 = size_of::<Call>() as u32;

/// The right to write one block. It is not re-entrant: its user keeps signal handlers out.
///
/// It takes clock readings as arguments and does not care how calls are noticed.
#[repr(C)]
pub struct Writer<'a> {
    pub(crate) recorder: Recorder<'a>,
    block: &'a Block,
    first_call: &'a Call,
    calls: &'a [Call],
    /// The start of `buckets`, whose own layout is not defined.
    pub(crate) first_bucket: usize,
    pub(crate) bucket_mask: u32,
    /// The highest value of [`Block::top`].
    top_limit: u32,
    pub(crate) buckets: &'a [Half],
    pub(crate) block_offset: Offset,
    thread_slot: u32,
    pub(crate) owner: Owner,
}

/// Where a writer's fields are, for hand-written code.
impl Writer<'_> {
    /// The region's base address.
    pub const BASE_AT: usize = offset_of!(Self, recorder.region) + Region::BASE_AT;
    /// The region's offset mask.
    pub const MASK_AT: usize = offset_of!(Self, recorder.region) + Region::MASK_AT;
    /// The address of the [`Block`], which its calls follow.
    pub const BLOCK_AT: usize = offset_of!(Self, block);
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
    pub(crate) fn new(recorder: Recorder<'a>, thread_slot: u32, block_offset: Offset, owner: Owner) -> Self {
        let mut writer = Self {
            recorder,
            block: recorder.region.at(block_offset),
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

    pub(crate) fn move_in(&self) {
        let block = self.block;
        if block.owner.get() != self.owner.to_word() {
            block.owner.set(self.owner.to_word());
            block.threads.add(1);
            block.name.iter().for_each(|word| word.set(0));
            block.upkeep_due.set(0);
            self.recorder.history(self.block_offset).forget_thread();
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

    pub(crate) fn is_inside(&self, function: Offset) -> bool {
        let calls = self.calls.get(1..=self.depth()).unwrap_or_default();
        calls
            .iter()
            .rev()
            .take_while(|call| call.flags.get() & STACK_BOUNDARY == 0)
            .any(|call| self.function_of(call) == function)
    }

    /// Counts a call and makes its record ready, for the caller to fill in and pass to [`Writer::begin`].
    /// Where there can be no record, it counts the call as untimed and gives nothing.
    #[inline(always)]
    pub fn prepare(&mut self, function: Offset, mut flags: u32) -> Option<&'a Call> {
        let depth = self.depth();
        if depth >= self.recorder.settings.max_depth as usize {
            self.count(function, Untimed::TooDeep);
            return None;
        }
        let (parent, call) = (self.call(depth), self.call(depth + 1));
        let offset = match self.find(parent.node.get(), function) {
            Some(offset) => offset,
            None => self.first_call_on_path(function, &mut flags)?,
        };
        let node = self.node(offset);
        let calls = node.calls.get();
        node.note_parent(parent, calls);
        // A resumed call has no number of its own, and must not share its predecessor's.
        let serial = if flags & RESUMED == 0 {
            node.calls.set(calls.wrapping_add(1));
            calls.wrapping_add(1)
        } else {
            self.block.resumptions.add(1);
            !self.block.resumptions.get()
        };
        call.serial.set(serial);
        call.node.set(offset);
        call.flags.set(flags);
        call.children.set(0);
        Some(call)
    }

    #[cold]
    fn first_call_on_path(&mut self, function: Offset, flags: &mut u32) -> Option<Offset> {
        let parent = self.top();
        if parent.flags.get() & FOLDED == 0
            && let Some(added) = self.add_node(parent.node.get(), function)
        {
            return Some(added);
        }
        let Some(stats) = self.stats_of(function) else {
            self.recorder.count_shared(function, Untimed::OutOfMemory);
            return None;
        };
        *flags |= UNUSUAL | FOLDED | if self.is_inside(function) { FOLDED_RECURSION } else { 0 };
        Some(stats)
    }

    /// Makes a record ready that only marks a place on the stack, if there is room.
    #[inline(always)]
    pub fn prepare_bare(&mut self, flags: u32) -> Option<&'a Call> {
        let call = self.calls.get(self.depth() + 1)?;
        call.flags.set(flags | BARE);
        Some(call)
    }

    /// Removes the innermost record, which is bare, and any below it that are accounted for.
    #[inline(always)]
    pub fn remove_bare(&mut self) {
        let below = self.depth().saturating_sub(1);
        self.block.top.set(below as u32 * CALL);
        if self.call(below).flags.get() & DEAD != 0 {
            self.remove_dead();
        }
    }

    /// Lets `take` write notes for a call that is prepared but not begun.
    #[inline(always)]
    pub fn annotate(&self, call: &Call, take: impl FnOnce(&mut NoteWriter<'a>)) {
        let start = self.notes_in_use();
        let mut notes = NoteWriter::new(self.note_words(start, u32::MAX));
        take(&mut notes);
        call.notes_start.set(start);
        call.notes_end.set(start.wrapping_add(notes.written().len() as u32));
        call.flags.set(call.flags.get() | NOTED);
    }

    #[inline(always)]
    pub(crate) fn notes_in_use(&self) -> u32 {
        let noted = (1..=self.depth()).rev().map(|depth| self.call(depth)).find(|call| call.flags.get() & NOTED != 0);
        noted.map_or(0, |call| call.notes_end.get())
    }

    #[inline(always)]
    pub(crate) fn note_words(&self, start: u32, end: u32) -> &'a [Word] {
        let words = self.recorder.notes(self.block_offset);
        words.get(start as usize..words.len().min(end as usize)).unwrap_or_default()
    }

    /// The notes that an open call took at entry.
    #[inline(always)]
    pub fn notes_of(&self, call: &Call) -> &'a [Word] {
        if call.flags.get() & NOTED == 0 { &[] } else { self.note_words(call.notes_start.get(), call.notes_end.get()) }
    }

    /// Opens the call that [`Writer::prepare`] just gave.
    #[inline(always)]
    pub fn begin(&mut self, call: &Call, now: u64) {
        call.start.set(now);
        self.block.top.add(CALL);
    }

    /// Marks the edge of another stack, so that the next call is a root. Says whether there was room.
    /// With [`DEAD`] in `flags` it goes away with the calls above it.
    pub fn push_boundary(&mut self, resume_address: u64, flags: u32) -> bool {
        let depth = self.depth();
        let room = depth + 1 < self.recorder.settings.max_depth as usize;
        if room {
            let boundary = self.call(depth + 1);
            boundary.return_slot.set(0);
            boundary.resume_address().set(resume_address);
            boundary.node.set(ROOT);
            boundary.serial.set(0);
            boundary.flags.set(STACK_BOUNDARY | flags);
            self.block.top.add(CALL);
        }
        room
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
    pub(crate) fn count_untimed(&self, stats: Offset, reason: Untimed) {
        if let Some(counter) = self.recorder.region.at::<Stats>(stats).untimed.get(reason as usize) {
            counter.add(1);
        }
    }

    #[inline(always)]
    pub(crate) fn stats_at(&self, node: &Node) -> &'a Stats {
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
