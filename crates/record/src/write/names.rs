//! The functions and frame names that all threads and processes of a recording share.

use super::allocator::Need;
use super::recorder::Recorder;
use crate::layout::notes::words_of;
use crate::layout::{FunctionRecord, KEY_MULTIPLIER, Misuse, NAME_BUCKETS, Untimed, function_flags};
use crate::memory::{Offset, Word, falling_chain, fill};

impl<'a> Recorder<'a> {
    /// The longest frame name, in bytes.
    pub const MAX_NAME: usize = 1024;

    /// Adds a hooked function, whose name the caller keeps. `flags` are from [`function_flags`].
    pub fn add_function(&self, flags: u32) -> Option<Offset> {
        let offset = self.allocate(size_of::<FunctionRecord>(), Need::Figures)?;
        self.region.at::<FunctionRecord>(offset).flags.set(flags);
        Some(offset)
    }

    /// Finds the frame of this name, or adds it unless there are `max_names` already.
    fn intern(&self, name: &[u8], max_names: u32) -> Option<Offset> {
        let used = &self.header().names_used;
        let (offset, is_new) = self.find_or_add(name, function_flags::FRAME, || used.get() < max_names)?;
        if is_new {
            used.add_shared(1);
        }
        Some(offset)
    }

    /// Finds or adds the record with this label, and says whether it is new. `flags` are from [`function_flags`].
    pub fn labelled(&self, label: &[u8], flags: u32) -> Option<(Offset, bool)> {
        self.find_or_add(label, flags | function_flags::LABELLED, || true)
    }

    fn find_or_add(&self, name: &[u8], flags: u32, may_add: impl Fn() -> bool) -> Option<(Offset, bool)> {
        let is_same = |&offset: &Offset| {
            self.has_label(offset) == (flags & function_flags::LABELLED != 0) && self.is_named(offset, name)
        };
        let hash = words_of(name).fold(0u64, |hash, word| (hash.rotate_left(23) ^ word).wrapping_mul(KEY_MULTIPLIER));
        let bucket = self.header().names.get((hash >> 48) as usize % NAME_BUCKETS)?;
        loop {
            let head = bucket.get();
            if let Some(found) = self.chain(head).find(is_same) {
                return Some((found, false));
            }
            if name.len() > Self::MAX_NAME || !may_add() {
                return None;
            }
            // Allocating after reading the head keeps offsets falling along the chain. A lost race wastes the record.
            let offset = self.allocate(size_of::<FunctionRecord>() + name.len(), Need::Figures)?;
            let function: &FunctionRecord = self.region.at(offset);
            function.flags.set(flags);
            function.name_len.set(name.len() as u32);
            function.chain.set(head);
            fill(self.name_words(offset), words_of(name));
            if bucket.replace_if(head, offset) {
                return Some((offset, true));
            }
        }
    }

    /// Finds or adds the frame of this name. A name that is empty, too long or one too many gets a stand-in.
    pub fn frame_for(&self, name: &[u8]) -> Option<Offset> {
        if name.is_empty() {
            self.misuse(Misuse::EmptyName);
            return self.intern(b"(unnamed)", u32::MAX);
        }
        if name.len() > Self::MAX_NAME {
            self.misuse(Misuse::LongName);
        }
        let name = name.get(..Self::MAX_NAME).unwrap_or(name);
        self.intern(name, self.settings.max_names).or_else(|| self.intern(b"_overflow", u32::MAX))
    }

    /// Counts a misuse of frames.
    #[cold]
    pub fn misuse(&self, kind: Misuse) {
        self.header().misuse[kind as usize].add_shared(1);
    }

    /// Every frame name's [`FunctionRecord`].
    pub fn frames(&self) -> impl Iterator<Item = Offset> {
        self.named().filter(|&offset| !self.has_label(offset))
    }

    /// Every record that has a label, which [`Recorder::frame_name`] gives.
    pub fn labels(&self) -> impl Iterator<Item = Offset> {
        self.named().filter(|&offset| self.has_label(offset))
    }

    fn named(&self) -> impl Iterator<Item = Offset> {
        /// Only corrupt memory has more.
        const MOST: usize = 1 << 22;
        self.header().names.iter().flat_map(|bucket| self.chain(bucket.get())).take(MOST)
    }

    /// Whether a record is an interpreter's.
    pub fn has_label(&self, function: Offset) -> bool {
        self.region.at::<FunctionRecord>(function).flags.get() & function_flags::LABELLED != 0
    }

    /// The bytes of a frame's name.
    pub fn frame_name(&self, function: Offset) -> impl Iterator<Item = u8> {
        let len = self.region.at::<FunctionRecord>(function).name_len.get() as usize;
        self.name_words(function).iter().flat_map(|word| word.get().to_le_bytes()).take(len)
    }

    /// Counts a call for which the thread has no block to write. `reason` is one of the first [`Untimed::SHARED`].
    pub fn count_shared(&self, function: Offset, reason: Untimed) {
        let counters = &self.region.at::<FunctionRecord>(function).untimed;
        counters.get(reason as usize).unwrap_or(&counters[Untimed::OutOfMemory as usize]).add_shared(1);
    }

    fn chain(&self, head: Offset) -> impl Iterator<Item = Offset> {
        falling_chain(head, |offset| self.region.at::<FunctionRecord>(offset).chain.get())
    }

    fn name_words(&self, function: Offset) -> &'a [Word] {
        let len = (self.region.at::<FunctionRecord>(function).name_len.get() as usize).min(Self::MAX_NAME);
        self.region.array(function.wrapping_add(size_of::<FunctionRecord>() as u32), len.div_ceil(size_of::<Word>()))
    }

    fn is_named(&self, function: Offset, name: &[u8]) -> bool {
        self.region.at::<FunctionRecord>(function).name_len.get() as usize == name.len()
            && self.name_words(function).iter().map(Word::get).eq(words_of(name))
    }
}

#[cfg(test)]
mod tests {
    use crate::layout::Settings;
    use crate::write::testing::recorder;

    #[test]
    fn a_name_has_one_record() {
        let recorder = recorder(Settings::default());
        let first = recorder.frame_for(b"parse").unwrap();
        assert_eq!(recorder.frame_for(b"parse"), Some(first));
    }

    #[test]
    fn a_label_is_no_frame_of_the_same_name() {
        let recorder = recorder(Settings::default());
        let frame = recorder.frame_for(b"parse").unwrap();
        let (label, _) = recorder.labelled(b"parse", 0).unwrap();
        assert_eq!((recorder.frames().collect(), recorder.labels().collect()), (vec![frame], vec![label]));
    }

    #[test]
    fn a_name_past_the_cap_gets_a_stand_in() {
        let recorder = recorder(Settings { max_names: 1, ..Settings::default() });
        recorder.frame_for(b"first");
        let second = recorder.frame_for(b"second").unwrap();
        assert_eq!(recorder.frame_name(second).collect::<Vec<_>>(), b"_overflow");
    }
}
