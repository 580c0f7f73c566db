//! Raw values kept to describe a call. The reader formats them.
//!
//! A *note* is a word of `kind | length << 8`, then its value: nothing, one word, or `length` bytes padded to words.
//! A *description* is a [`DescriptionHead`], then the notes taken at entry, then those taken at return.

use super::call::ARGUMENTS;
use crate::memory::{Word, fill};

/// What a note holds.
// As a byte it is stored narrower than it is loaded where a recipe runs, and the load then waits for the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Kind {
    /// The value was not available.
    Missing,
    /// A number, in one word.
    Scalar,
    /// A pointer on the way was null.
    Null,
    /// A pointer on the way was bad. The word is the address.
    Unreadable,
    /// Bytes.
    Text,
    /// The first of more bytes.
    CutText,
}

impl Kind {
    fn words(self, text_len: usize) -> usize {
        match self {
            Self::Missing | Self::Null => 0,
            Self::Scalar | Self::Unreadable => 1,
            Self::Text | Self::CutText => text_len.div_ceil(size_of::<Word>()),
        }
    }
}

/// Splits a note's first word into its kind, its text's length in bytes, and the number of words that follow.
#[inline]
fn parse_head(head: u64) -> Option<(Kind, usize, usize)> {
    let kinds = [Kind::Missing, Kind::Scalar, Kind::Null, Kind::Unreadable, Kind::Text, Kind::CutText];
    let kind = *kinds.get(head as u8 as usize)?;
    let len = (head >> 8) as u32 as usize;
    Some((kind, len, kind.words(len)))
}

/// The notes in a run of words, each as its kind, its text's length in bytes, and the words of its value.
pub fn split<W>(mut words: &[W], read: impl Fn(&W) -> u64) -> impl Iterator<Item = (Kind, usize, &[W])> {
    core::iter::from_fn(move || {
        let (kind, len, count) = parse_head(read(words.split_off_first()?))?;
        Some((kind, len, words.split_off(..count)?))
    })
}

/// The first word of a note.
#[inline(always)]
pub const fn head(kind: Kind, text_len: usize) -> u64 {
    kind as u64 | (text_len as u64) << 8
}

/// Appends notes to a run of words. Once one does not fit, it and all later ones are left out.
pub struct NoteWriter<'a> {
    words: &'a [Word],
    used: usize,
}

impl<'a> NoteWriter<'a> {
    /// A writer that fills these words.
    #[inline(always)]
    pub fn new(words: &'a [Word]) -> Self {
        Self { words, used: 0 }
    }

    /// The words written.
    #[inline(always)]
    pub fn written(&self) -> &'a [Word] {
        self.words.get(..self.used).unwrap_or_default()
    }

    /// How many words have been written.
    #[inline(always)]
    pub fn used(&self) -> usize {
        self.used
    }

    /// Appends a note that is not text.
    #[inline]
    pub fn value(&mut self, kind: Kind, value: u64) {
        if let Some(field) = self.text_room().first() {
            field.set(value);
        }
        self.commit(kind, 0);
    }

    /// Appends as much of `text` as fits in `limit` bytes and the room left.
    pub fn text(&mut self, text: &[u8], limit: usize) {
        let room = self.text_room();
        let kept = text.get(..limit.min(size_of_val(room))).unwrap_or(text);
        fill(room, words_of(kept));
        self.commit(if kept.len() < text.len() { Kind::CutText } else { Kind::Text }, kept.len());
    }

    /// Appends the notes of another writer, if they all fit. Says whether they did.
    #[inline]
    pub fn copy(&mut self, notes: &[Word]) -> bool {
        let Some(room) = self.words.get(self.used..self.used + notes.len()) else { return false };
        self.used += fill(room, notes.iter().map(Word::get));
        true
    }

    /// Where the next note's value goes, for a caller that fills it and then calls [`NoteWriter::commit`].
    #[inline(always)]
    pub fn text_room(&self) -> &'a [Word] {
        self.words.get(self.used + 1..).unwrap_or_default()
    }

    /// Ends the note whose value is in [`NoteWriter::text_room`].
    #[inline(always)]
    pub fn commit(&mut self, kind: Kind, text_len: usize) {
        let end = self.used + 1 + kind.words(text_len);
        match self.words.get(self.used..end).and_then(<[Word]>::first) {
            Some(field) => {
                field.set(head(kind, text_len));
                self.used = end;
            }
            None => self.words = self.written(),
        }
    }
}

/// The fixed start of a description.
#[derive(Clone, Copy, Debug)]
pub struct DescriptionHead {
    /// The function called.
    pub function: u32,
    /// The call's [`crate::layout::call_flags`].
    pub flags: u32,
    /// How many words of notes were taken at entry.
    pub entry_words: u32,
    /// How many words were taken at return.
    pub return_words: u32,
    /// The first integer arguments.
    pub arguments: [u64; ARGUMENTS],
}

impl DescriptionHead {
    /// Its size in words.
    pub const WORDS: usize = 2 + ARGUMENTS;

    pub(crate) fn to_words(self) -> [u64; Self::WORDS] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let [a, b, c, d, e, f] = self.arguments;
        [pair(self.function, self.flags), pair(self.entry_words, self.return_words), a, b, c, d, e, f]
    }

    /// Reads a head from the start of a description.
    pub fn from_words([call, lengths, arguments @ ..]: [u64; Self::WORDS]) -> Self {
        Self {
            function: call as u32,
            flags: (call >> 32) as u32,
            entry_words: lengths as u32,
            return_words: (lengths >> 32) as u32,
            arguments,
        }
    }
}

/// Bytes as little-endian words, the last padded with zeros.
#[inline]
pub(crate) fn words_of(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks();
    let last = (!rest.is_empty()).then(|| rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    whole.iter().map(|&chunk| u64::from_le_bytes(chunk)).chain(last)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kind and text length of each note that `write` gets into this many words.
    fn written(words: usize, write: impl FnOnce(&mut NoteWriter)) -> Vec<(Kind, usize)> {
        let room: Vec<_> = (0..words).map(|_| Word::new(0)).collect();
        let mut notes = NoteWriter::new(&room);
        write(&mut notes);
        split(notes.written(), Word::get).map(|(kind, len, _)| (kind, len)).collect()
    }

    #[test]
    fn text_over_its_limit_is_cut() {
        assert_eq!(written(8, |notes| notes.text(b"abcdef", 4)), [(Kind::CutText, 4)]);
    }

    #[test]
    fn text_is_cut_where_the_room_ends() {
        assert_eq!(written(2, |notes| notes.text(b"more than a word", 64)), [(Kind::CutText, 8)]);
    }

    #[test]
    fn no_note_follows_one_that_did_not_fit() {
        let notes = written(1, |notes| {
            notes.value(Kind::Scalar, 7);
            notes.value(Kind::Null, 0);
        });
        assert_eq!(notes, []);
    }
}
