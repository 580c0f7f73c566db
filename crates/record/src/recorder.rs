//! A region as a whole: its settings, its allocator and its thread slots.

use crate::layout::{
    Block, Call, ColdCall, Header, History, MAGIC, Room, Stats, THREAD_SLOTS, ThreadSlot, Untimed, Worst, block_flags,
};
use crate::{Half, Offset, Region, Word, Writer};

const CACHE_LINE: usize = 64;
/// The first threads get a block each, so that a small program's per-thread figures stay apart.
const UNSHARED_BLOCKS: usize = 64;
/// They do so only until this fraction of the memory is in use, since each block needs figures of its own too.
const UNSHARED_SHARE: u32 = 8;
pub(crate) const FIRST_BUCKETS: usize = 64;

/// The limits of a recording. Each is clamped to its range when read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Settings {
    /// The bytes that may be allocated.
    pub capacity: u32,
    /// Worst calls kept per function, from 1 to [`Settings::MAX_KEEP`].
    pub keep: u32,
    /// Open calls per thread, from 1 to [`Settings::MAX_DEPTH`].
    pub max_depth: u32,
    /// Words for the notes of a thread's open calls, up to [`Settings::MAX_NOTE_WORDS`].
    pub note_words: u32,
    /// Paths per block.
    pub max_paths: u32,
    /// Frame names.
    pub max_names: u32,
    /// Roughly how fast the clock runs. It paces the recorder's own work, and no figure depends on it.
    pub ticks_per_microsecond: u32,
}

impl Settings {
    /// The least capacity, which holds the header and a few threads.
    pub const MIN_CAPACITY: u32 = 1 << 20;
    /// The highest [`Settings::keep`].
    pub const MAX_KEEP: u32 = 1000;
    /// The highest [`Settings::max_depth`].
    pub const MAX_DEPTH: u32 = 1024;
    /// The highest [`Settings::note_words`].
    pub const MAX_NOTE_WORDS: u32 = 1 << 15;

    fn clamped(self, region: Region) -> Self {
        Self {
            capacity: self.capacity.min(region.addressable() as u32),
            keep: self.keep.clamp(1, Self::MAX_KEEP),
            max_depth: self.max_depth.clamp(1, Self::MAX_DEPTH),
            note_words: self.note_words.min(Self::MAX_NOTE_WORDS),
            ticks_per_microsecond: self.ticks_per_microsecond.max(1),
            ..self
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            capacity: 128 << 20,
            keep: 5,
            max_depth: 256,
            note_words: 2048,
            max_paths: u32::MAX,
            max_names: 4096,
            ticks_per_microsecond: 1000,
        }
    }
}

/// The process and thread that write a block. The process id is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Owner {
    /// The thread id.
    pub tid: u32,
    /// The process id.
    pub pid: u32,
}

impl Owner {
    /// The form that records hold.
    #[inline(always)]
    pub fn to_word(self) -> u64 {
        u64::from(self.pid) << 32 | u64::from(self.tid)
    }

    /// The inverse of [`Owner::to_word`].
    pub fn from_word(word: u64) -> Self {
        Self { pid: (word >> 32) as u32, tid: word as u32 }
    }
}

/// How much a record matters when memory is short.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    /// Without it, calls go untimed.
    Figures,
    /// Without it, only a path is lost, so it leaves the last quarter to the others.
    Path,
    /// Without it, only an explanation is lost. Those have a share of their own, half of it kept for long calls.
    Explanation { is_long: bool },
}

/// A region with a private copy of its settings, which scribbling can't change.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Recorder<'a> {
    /// The memory.
    pub region: Region<'a>,
    pub(crate) settings: Settings,
}

impl<'a> Recorder<'a> {
    /// Starts a recording in a region of zeros.
    pub fn create(region: Region<'a>, settings: Settings) -> Self {
        let recorder = Self { region, settings: settings.clamped(region) };
        let Settings { capacity, keep, max_depth, note_words, max_paths, max_names, ticks_per_microsecond } =
            recorder.settings;
        let header = recorder.header();
        let values = [capacity, keep, max_depth, note_words, max_paths, max_names, ticks_per_microsecond];
        header.settings.iter().zip(values).for_each(|(field, value)| field.set(value));
        header.next_free.set(size_of::<Header>().next_multiple_of(CACHE_LINE) as u32);
        header.magic.set(MAGIC);
        recorder
    }

    /// Joins a recording, unless the region has another layout.
    pub fn open(region: Region<'a>) -> Option<Self> {
        let header: &Header = region.at(0);
        let [capacity, keep, max_depth, note_words, max_paths, max_names, ticks_per_microsecond] =
            header.settings.each_ref().map(|s| s.get());
        let settings = Settings { capacity, keep, max_depth, note_words, max_paths, max_names, ticks_per_microsecond }
            .clamped(region);
        (header.magic.get() == MAGIC).then_some(Self { region, settings })
    }

    /// The limits in force.
    #[inline(always)]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The start of the region.
    #[inline(always)]
    pub fn header(&self) -> &'a Header {
        self.region.at(0)
    }

    /// The thread slots that have been handed out.
    pub fn thread_slots(&self) -> &'a [ThreadSlot] {
        let header = self.header();
        header.thread_slots.get(..header.thread_slots_used.get() as usize).unwrap_or(&header.thread_slots)
    }

    /// The records of a block's open calls, used or not, the root first.
    #[inline(always)]
    pub fn calls(&self, block: Offset) -> &'a [Call] {
        self.region.array(block.wrapping_add(size_of::<Block>() as u32), self.settings.max_depth as usize + 1)
    }

    /// The words for the notes of a block's open calls.
    #[inline(always)]
    pub fn notes(&self, block: Offset) -> &'a [Word] {
        self.region.array(block.wrapping_add(self.notes_at() as u32), self.settings.note_words as usize)
    }

    /// The worst calls that follow a [`Stats`], in no order.
    pub fn worst(&self, stats: Offset) -> &'a [Worst] {
        self.region.array(stats.wrapping_add(size_of::<Stats>() as u32), self.settings.keep as usize)
    }

    /// The words in a record's room.
    pub fn words(&self, room: &Room) -> &'a [Word] {
        self.region.array(room.start.get(), room.used.get() as usize)
    }

    /// About how many ticks these microseconds are.
    #[inline(always)]
    pub(crate) fn ticks(&self, microseconds: u64) -> u64 {
        microseconds * u64::from(self.settings.ticks_per_microsecond)
    }

    pub(crate) fn history(&self, block: Offset) -> &'a History {
        self.region.at(block.wrapping_add(self.history_at() as u32))
    }

    #[inline(always)]
    pub(crate) fn cold_call(&self, block: Offset, depth: usize) -> &'a ColdCall {
        self.region.at(block.wrapping_add((self.cold_calls_at() + depth * size_of::<ColdCall>()) as u32))
    }

    #[inline(always)]
    fn cold_calls_at(&self) -> usize {
        self.notes_at() + self.settings.note_words as usize * size_of::<Word>()
    }

    fn history_at(&self) -> usize {
        self.cold_calls_at() + (self.settings.max_depth as usize + 1) * size_of::<ColdCall>()
    }

    /// All of a room's words, after trying to make them at least `words`. It grows by doubling, so that all it ever
    /// takes is twice what it needs.
    pub(crate) fn make_room(&self, room: &Room, words: usize, need: Need) -> &'a [Word] {
        let wanted = words.min(Region::SLACK / size_of::<Word>()).next_power_of_two();
        if (room.capacity.get() as usize) < wanted
            && let Some(offset) = self.allocate(wanted * size_of::<Word>(), need)
        {
            room.start.set(offset);
            room.capacity.set(wanted as u32);
        }
        self.region.array(room.start.get(), room.capacity.get() as usize)
    }

    fn notes_at(&self) -> usize {
        size_of::<Block>() + (self.settings.max_depth as usize + 1) * size_of::<Call>()
    }

    /// Takes zeroed bytes, for good. Later allocations have higher offsets.
    pub(crate) fn allocate(&self, bytes: usize, need: Need) -> Option<Offset> {
        let capacity = self.settings.capacity as usize;
        let header = self.header();
        let limit = match need {
            Need::Figures => capacity,
            Need::Path => capacity - capacity / 4,
            Need::Explanation { is_long } => {
                let share = capacity / if is_long { 4 } else { 8 };
                let fits = |used: &Half, limit: usize| used.get() as usize + bytes <= limit;
                if !fits(&header.explanation_bytes, share) || !fits(&header.next_free, capacity / 2) {
                    return None;
                }
                header.explanation_bytes.add_shared(bytes as u32);
                capacity
            }
        };
        loop {
            let start = header.next_free.get();
            let end = start as usize + bytes.next_multiple_of(CACHE_LINE);
            if end > limit || (start as usize) < size_of::<Header>() {
                if header.exhausted.get() == 0 {
                    header.exhausted.set(1);
                }
                return None;
            }
            if header.next_free.replace_if(start, end as u32) {
                return Some(start);
            }
        }
    }

    /// Gives a thread a block to write: the one at thread slot `preferred` if that is free, or a new one, or a dead thread's.
    pub fn claim(&self, owner: Owner, preferred: Option<usize>) -> Option<Writer<'a>> {
        let used = self.header().next_free.get();
        let is_roomy = self.thread_slots().len() < UNSHARED_BLOCKS && used < self.settings.capacity / UNSHARED_SHARE;
        let thread_slot = match preferred.filter(|&index| self.take_thread_slot(index, owner)) {
            Some(thread_slot) => thread_slot,
            None if is_roomy => self.add_thread_slot(owner).or_else(|| self.take_free_thread_slot(owner))?,
            None => {
                let is_short = used >= self.settings.capacity / 4;
                let reused = self
                    .take_free_thread_slot(owner)
                    .or_else(|| is_short.then(|| self.take_exited_thread_slot(owner))?);
                reused.or_else(|| self.add_thread_slot(owner))?
            }
        };
        let writer = self.writer_at(thread_slot)?;
        writer.move_in();
        Some(writer)
    }

    fn take_thread_slot(&self, index: usize, owner: Owner) -> bool {
        let is_free = |thread_slot: &ThreadSlot| thread_slot.owner.get() == 0 && thread_slot.block.get() != 0;
        self.thread_slots()
            .get(index)
            .is_some_and(|thread_slot| is_free(thread_slot) && thread_slot.owner.replace_if(0, owner.to_word()))
    }

    /// The newest thread slots go first, to keep the first threads' figures apart. Once memory has run out the oldest do,
    /// since the newest may have found no room for figures.
    fn take_free_thread_slot(&self, owner: Owner) -> Option<usize> {
        let mut thread_slots = 0..self.thread_slots().len();
        let take = |&index: &usize| self.take_thread_slot(index, owner);
        if self.header().exhausted.get() == 0 { thread_slots.rfind(take) } else { thread_slots.find(take) }
    }

    /// Takes the thread slot of the process that exited longest ago with calls open. The supervisor would free it too, but a
    /// program can start hundreds of processes before that.
    fn take_exited_thread_slot(&self, owner: Owner) -> Option<usize> {
        let exited_at = |index: usize| {
            let block = self.writer_at(index).filter(|writer| writer.depth() > 0)?.block();
            let is_taken = block.flags.get() & (block_flags::EXECUTING | block_flags::RECLAIMED) != 0;
            (block.ended.get() != 0 && !is_taken).then(|| (block.ended.get(), index))
        };
        let (ended, index) = (0..self.thread_slots().len()).filter_map(exited_at).min()?;
        self.seize(index, |writer| writer.block().ended.get() == ended)?.release(Untimed::ProcessEnded);
        self.take_thread_slot(index, owner).then_some(index)
    }

    /// A writer with which to free a thread slot, if `has_ended` says so of its owner and nobody else is freeing it.
    pub fn seize(&self, index: usize, has_ended: impl FnOnce(&Writer) -> bool) -> Option<Writer<'a>> {
        let flags = &self.writer_at(index)?.block().flags;
        let before = flags.get() & !block_flags::RECLAIMED;
        if !flags.replace_if(before, before | block_flags::RECLAIMED) {
            return None;
        }
        // The thread slot may have changed hands since the caller looked.
        let writer = self.writer_at(index).filter(has_ended);
        if writer.is_none() {
            flags.replace_if(before | block_flags::RECLAIMED, before);
        }
        writer
    }

    /// A writer for a thread slot that is taken. It is for the owner, or for whoever knows that the owner is dead.
    pub fn writer_at(&self, index: usize) -> Option<Writer<'a>> {
        let thread_slot = self.thread_slots().get(index)?;
        let (owner, block) = (thread_slot.owner.get(), thread_slot.block.get());
        (owner != 0 && block != 0).then(|| Writer::new(*self, index as u32, block, Owner::from_word(owner)))
    }

    fn add_thread_slot(&self, owner: Owner) -> Option<usize> {
        let header = self.header();
        if header.thread_slots_used.get() as usize >= THREAD_SLOTS {
            return None;
        }
        let buckets_at = self.history_at() + size_of::<History>();
        let offset = self.allocate(buckets_at + FIRST_BUCKETS * size_of::<Offset>(), Need::Figures)?;
        let block: &Block = self.region.at(offset);
        block.buckets.set(offset + buckets_at as u32);
        block.first_owner.set(owner.to_word());
        block.bucket_mask.set(FIRST_BUCKETS as u32 - 1);
        let index = header.thread_slots_used.add_shared(1) as usize;
        let thread_slot = header.thread_slots.get(index)?;
        thread_slot.owner.set(owner.to_word());
        thread_slot.block.set(offset);
        Some(index)
    }
}
