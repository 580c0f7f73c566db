//! Reading and writing runs of words. A byte string is its length, then its bytes padded with zeros.

/// Takes fields off the front of a message.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(pub &'a [u64]);

impl<'a> Cursor<'a> {
    /// The next word.
    pub fn word(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    /// The next few words.
    pub fn array<const N: usize>(&mut self) -> Option<[u64; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    /// A run of words that follows its length.
    pub fn counted(&mut self) -> Option<&'a [u64]> {
        let len = self.word()? as usize;
        self.0.split_off(..len)
    }

    /// The next byte string.
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.word()? as usize;
        let words = self.0.split_off(..len.div_ceil(size_of::<u64>()))?;
        // SAFETY: the words cover `len` bytes, and any byte is valid.
        Some(unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), len) })
    }
}

/// Appends a byte string.
pub fn put_bytes(out: &mut impl Extend<u64>, bytes: &[u8]) {
    out.extend([bytes.len() as u64]);
    out.extend(bytes.chunks(8).map(|chunk| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))));
}

/// Writes a message into a fixed buffer, and goes on counting when that is full.
#[derive(Debug)]
pub struct Builder<'a> {
    buffer: &'a mut [u64],
    len: usize,
}

impl<'a> Builder<'a> {
    /// An empty message.
    pub fn new(buffer: &'a mut [u64]) -> Self {
        Self { buffer, len: 0 }
    }

    /// How many words the whole message has.
    pub fn needed(&self) -> usize {
        self.len
    }
}

impl Extend<u64> for Builder<'_> {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, words: I) {
        for word in words {
            if let Some(place) = self.buffer.get_mut(self.len) {
                *place = word;
            }
            self.len += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::{Builder, Cursor, put_bytes};

    #[test]
    fn bytes_of_any_length_end_at_a_word() {
        for len in 0..=17 {
            let bytes = &b"abcdefghijklmnopq"[..len];
            let mut words = Vec::new();
            put_bytes(&mut words, bytes);
            words.push(99);
            let mut cursor = Cursor(&words);
            assert_eq!((cursor.bytes(), cursor.word()), (Some(bytes), Some(99)));
        }
    }

    #[test]
    fn a_length_past_the_end_is_refused() {
        assert_eq!(Cursor(&[9, 0]).bytes(), None);
        assert_eq!(Cursor(&[u64::MAX, 0]).bytes(), None);
    }

    #[test]
    fn a_full_builder_goes_on_counting() {
        let mut buffer = [0; 2];
        let mut builder = Builder::new(&mut buffer);
        builder.extend([1, 2, 3]);
        assert_eq!(builder.needed(), 3);
        assert_eq!(buffer, [1, 2]);
    }
}
