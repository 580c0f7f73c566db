//! The raw values that describe one call.

use slowcall_record::notes::{self, DescriptionHead, Kind};

/// The raw values that were kept of one call.
#[derive(Clone, Debug)]
pub struct Description {
    /// Its function, flags and argument registers.
    pub head: DescriptionHead,
    /// The notes taken at entry.
    pub entry_notes: Vec<u64>,
    /// The notes taken at return.
    pub return_notes: Vec<u64>,
}

impl Description {
    /// The descriptions in a run of words, up to the first that is cut short.
    pub(crate) fn split(mut words: &[u64]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let head = DescriptionHead::from_words(words.split_off(..DescriptionHead::WORDS)?.try_into().ok()?);
            let entry_notes = words.split_off(..head.entry_words as usize)?.to_vec();
            let return_notes = words.split_off(..head.return_words as usize)?.to_vec();
            Some(Self { head, entry_notes, return_notes })
        })
        .fuse()
    }

    /// Its last note as text, for a description that the program formatted itself.
    pub fn text(&self) -> String {
        let at_entry = notes::split(&self.entry_notes, |&word| word);
        let at_return = notes::split(&self.return_notes, |&word| word);
        let Some((kind, len, words)) = at_entry.chain(at_return).last() else { return String::new() };
        let bytes = Self::bytes(words, len);
        let text = String::from_utf8_lossy(&bytes);
        match kind {
            Kind::Text => text.into_owned(),
            // The cut may have split a character.
            Kind::CutText => format!("{}...", text.trim_end_matches(char::REPLACEMENT_CHARACTER)),
            _ => String::new(),
        }
    }

    /// The first `len` bytes of a text's words.
    pub fn bytes(words: &[u64], len: usize) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).take(len).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words of a description that has one note, taken at entry.
    fn with_note(kind: Kind, len: usize, text: &[u8; 8]) -> [u64; 10] {
        [0, 2, 0, 0, 0, 0, 0, 0, notes::head(kind, len), u64::from_le_bytes(*text)]
    }

    #[test]
    fn a_cut_text_loses_its_split_character() {
        let words = with_note(Kind::CutText, 4, b"caf\xc3\xa9   ");
        assert_eq!(Description::split(&words).next().unwrap().text(), "caf...");
    }

    #[test]
    fn a_description_that_lacks_some_words_is_left_out() {
        let words = with_note(Kind::Text, 8, b"complete");
        assert_eq!(Description::split(&words[..9]).count(), 0);
    }
}
