//! A recording as a whole, and where the parts of a block are in it.

use super::allocator::CACHE_LINE;
use crate::clock::{Microseconds, Ticks};
use crate::layout::{Block, Call, ColdCall, Header, History, MAGIC, Room, Settings, Stats, ThreadSlot, Worst};
use crate::memory::{Half, Offset, Region, Word};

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
        let header = recorder.header();
        for (field, value) in header.settings.iter().zip(recorder.settings.to_fields()) {
            field.set(value);
        }
        header.next_free.set(size_of::<Header>().next_multiple_of(CACHE_LINE) as u32);
        header.magic.set(MAGIC);
        recorder
    }

    /// Joins a recording, unless the region has another layout.
    pub fn open(region: Region<'a>) -> Option<Self> {
        let header: &Header = region.at(0);
        let settings = Settings::from_fields(header.settings.each_ref().map(Half::get)).clamped(region);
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

    /// About how many ticks a time is.
    #[inline(always)]
    pub(crate) fn ticks(&self, time: Microseconds) -> Ticks {
        Ticks(time.0 * u64::from(self.settings.ticks_per_microsecond))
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

    pub(super) fn history_at(&self) -> usize {
        self.cold_calls_at() + (self.settings.max_depth as usize + 1) * size_of::<ColdCall>()
    }

    fn notes_at(&self) -> usize {
        size_of::<Block>() + (self.settings.max_depth as usize + 1) * size_of::<Call>()
    }
}
