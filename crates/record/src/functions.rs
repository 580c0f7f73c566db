//! The functions and frame names that all threads and processes of a recording share.

use crate::layout::{Function, Misuse, NAME_BUCKETS, Untimed, function_flags};
use crate::notes::words_of;
use crate::recorder::Need;
use crate::{Offset, Recorder, Word};

impl<'a> Recorder<'a> {
    /// The longest frame name, in bytes.
    pub const MAX_NAME: usize = 1024;

    /// Adds a hooked function, whose name the caller keeps. `flags` are from [`function_flags`].
    pub fn add_function(&self, flags: u32) -> Option<Offset> {
        let offset = self.allocate(size_of::<Function>(), Need::Figures)?;
        self.region.at::<Function>(offset).flags.set(flags);
        Some(offset)
    }

    fn intern(&self, name: &[u8], is_stand_in: bool) -> Option<Offset> {
        let hash =
            words_of(name).fold(0u64, |hash, word| (hash.rotate_left(23) ^ word).wrapping_mul(crate::KEY_MULTIPLIER));
        let header = self.header();
        let bucket = header.names.get((hash >> 48) as usize % NAME_BUCKETS)?;
        loop {
            let head = bucket.get();
            if let Some(found) = self.chain(head).find(|&offset| self.is_named(offset, name)) {
                return Some(found);
            }
            if name.len() > Self::MAX_NAME || (header.names_used.get() >= self.settings.max_names && !is_stand_in) {
                return None;
            }
            // Allocating after reading the head keeps offsets falling along the chain. A lost race wastes the record.
            let offset = self.allocate(size_of::<Function>() + name.len(), Need::Figures)?;
            let function: &Function = self.region.at(offset);
            function.flags.set(function_flags::FRAME);
            function.name_len.set(name.len() as u32);
            function.chain.set(head);
            self.name_words(offset).iter().zip(words_of(name)).for_each(|(field, word)| field.set(word));
            if bucket.replace_if(head, offset) {
                header.names_used.add_shared(1);
                return Some(offset);
            }
        }
    }

    /// Finds or adds the frame of this name. A name that is empty, too long or one too many gets a stand-in.
    pub fn frame_for(&self, name: &[u8]) -> Option<Offset> {
        if name.is_empty() {
            self.misuse(Misuse::EmptyName);
            return self.intern(b"(unnamed)", true);
        }
        if name.len() > Self::MAX_NAME {
            self.misuse(Misuse::LongName);
        }
        self.intern(name.get(..Self::MAX_NAME).unwrap_or(name), false).or_else(|| self.intern(b"_overflow", true))
    }

    /// Counts a misuse of frames.
    #[cold]
    pub fn misuse(&self, kind: Misuse) {
        self.header().misuse[kind as usize].add_shared(1);
    }

    /// Every frame name's [`Function`].
    pub fn frames(&self) -> impl Iterator<Item = Offset> {
        self.header().names.iter().flat_map(|bucket| self.chain(bucket.get()))
    }

    /// The bytes of a frame's name.
    pub fn frame_name(&self, function: Offset) -> impl Iterator<Item = u8> {
        let len = self.region.at::<Function>(function).name_len.get() as usize;
        self.name_words(function).iter().flat_map(|word| word.get().to_le_bytes()).take(len)
    }

    /// Counts a call for which the thread has no block to write. `reason` is one of the first [`Untimed::SHARED`].
    pub fn count_shared(&self, function: Offset, reason: Untimed) {
        let counters = &self.region.at::<Function>(function).untimed;
        counters.get(reason as usize).unwrap_or(&counters[Untimed::OutOfMemory as usize]).add_shared(1);
    }

    fn chain(&self, head: Offset) -> impl Iterator<Item = Offset> {
        let next =
            |&offset: &Offset| Some(self.region.at::<Function>(offset).chain.get()).filter(|&next| next < offset);
        core::iter::successors(Some(head), next).take_while(|&offset| offset != 0)
    }

    fn name_words(&self, function: Offset) -> &'a [Word] {
        let len = (self.region.at::<Function>(function).name_len.get() as usize).min(Self::MAX_NAME);
        self.region.array(function.wrapping_add(size_of::<Function>() as u32), len.div_ceil(size_of::<Word>()))
    }

    fn is_named(&self, function: Offset, name: &[u8]) -> bool {
        self.region.at::<Function>(function).name_len.get() as usize == name.len()
            && self.name_words(function).iter().map(Word::get).eq(words_of(name))
    }
}
