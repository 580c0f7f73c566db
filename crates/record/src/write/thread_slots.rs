//! Hands blocks to threads, and takes them back from threads that have ended.

use super::allocator::Need;
use super::recorder::Recorder;
use super::writer::Writer;
use crate::layout::{Block, History, Owner, THREAD_SLOTS, Untimed, block_flags};
use crate::memory::Offset;

/// The first threads get a block each, so that a small program's per-thread figures stay apart.
const UNSHARED_BLOCKS: usize = 64;
/// They do so only until this fraction of the memory is in use, since each block needs figures of its own too.
const UNSHARED_SHARE: u32 = 8;
/// The size of a new block's hash table of nodes.
const FIRST_BUCKETS: usize = 64;

impl<'a> Recorder<'a> {
    /// Gives a thread a block to write: the one in the `preferred` slot if that is free, a new one, or a dead thread's.
    pub fn claim(&self, owner: Owner, preferred: Option<usize>) -> Option<Writer<'a>> {
        let index = match preferred {
            Some(index) if self.take_thread_slot(index, owner) => index,
            _ => self.take_any_thread_slot(owner)?,
        };
        let writer = self.writer_at(index)?;
        writer.move_in();
        Some(writer)
    }

    fn take_any_thread_slot(&self, owner: Owner) -> Option<usize> {
        let used = self.header().next_free.get();
        let is_roomy = self.thread_slots().len() < UNSHARED_BLOCKS && used < self.settings.capacity / UNSHARED_SHARE;
        if is_roomy {
            return self.add_thread_slot(owner).or_else(|| self.take_free_thread_slot(owner));
        }
        if let Some(index) = self.take_free_thread_slot(owner) {
            return Some(index);
        }
        let is_short = used >= self.settings.capacity / 4;
        if is_short && let Some(index) = self.take_exited_thread_slot(owner) {
            return Some(index);
        }
        self.add_thread_slot(owner)
    }

    fn take_thread_slot(&self, index: usize, owner: Owner) -> bool {
        let Some(slot) = self.thread_slots().get(index) else { return false };
        let is_free = slot.owner.get() == 0 && slot.block.get() != 0;
        is_free && slot.owner.replace_if(0, owner.to_word())
    }

    /// The newest slots go first, to keep the first threads' figures apart. Once memory has run out the oldest do,
    /// since the newest may have found no room for figures.
    fn take_free_thread_slot(&self, owner: Owner) -> Option<usize> {
        let mut indexes = 0..self.thread_slots().len();
        let take = |&index: &usize| self.take_thread_slot(index, owner);
        if self.header().exhausted.get() == 0 { indexes.rfind(take) } else { indexes.find(take) }
    }

    /// Takes the slot of the process that exited longest ago with calls open. The supervisor would free it too, but a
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
        let owner = thread_slot.owner.get();
        let block = thread_slot.block.get();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Settings;
    use crate::write::testing::{OWNER, recorder};

    const OTHER: Owner = Owner { tid: 2, pid: 1 };

    #[test]
    fn a_preferred_slot_that_is_free_is_taken_again() {
        let recorder = recorder(Settings::default());
        recorder.claim(OWNER, None).unwrap().release(Untimed::ProcessEnded);
        assert_eq!(recorder.claim(OTHER, Some(0)).unwrap().thread_slot(), 0);
    }

    #[test]
    fn a_preferred_slot_that_is_taken_stays_with_its_owner() {
        let recorder = recorder(Settings::default());
        recorder.claim(OWNER, None).unwrap();
        assert_eq!(recorder.claim(OTHER, Some(0)).unwrap().thread_slot(), 1);
    }

    #[test]
    fn only_one_party_can_seize_a_slot() {
        let recorder = recorder(Settings::default());
        recorder.claim(OWNER, None).unwrap();
        recorder.seize(0, |_| true).unwrap();
        assert!(recorder.seize(0, |_| true).is_none());
    }
}
