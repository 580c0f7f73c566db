//! The texts that the agent finds when it explores a call's arguments for `slowcall peek`.

use slowcall_protocol::recipe::Trail;
use slowcall_template::{Captured, quote};

/// A greater number beside a pointer is not taken for a text's length.
const LONGEST: u64 = 1 << 20;

/// A text, and the way to it from an argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FoundText {
    /// The index of the argument, and then that of each word to load on the way.
    steps: Vec<usize>,
    /// The words before and after its pointer.
    beside: [u64; 2],
    /// Up to a NUL.
    bytes: Vec<u8>,
    /// Whether there were more bytes.
    cut: bool,
}

impl FoundText {
    /// The texts in a call's notes.
    pub fn list(notes: impl Iterator<Item = Captured>) -> Vec<Self> {
        let notes: Vec<_> = notes.collect();
        notes.chunks(4).filter_map(Self::from_notes).collect()
    }

    fn from_notes(notes: &[Captured]) -> Option<Self> {
        use Captured::{Scalar, Text};
        let [Scalar(trail), Scalar(before), Scalar(after), Text { bytes, cut }] = notes else { return None };
        Some(Self {
            steps: Trail(*trail).steps().collect(),
            beside: [*before, *after],
            bytes: bytes.clone(),
            cut: *cut,
        })
    }

    /// Its lines in a description, one for each way to read it as text: a template, a tab, and the quoted text.
    pub fn lines(&self) -> String {
        let Some((&last, way)) = self.steps.split_last() else { return String::new() };
        let pointer = value(way, last);
        let mut lines = String::new();
        if is_text(&self.bytes) {
            lines += &format!("{{{pointer}:str}}\t{}\n", quote(&self.bytes, self.cut));
        }
        for (word, length) in [last.checked_sub(1), Some(last + 1)].into_iter().zip(self.beside) {
            if let Some(word) = word
                && let Some(text) = self.with_length(length)
            {
                lines += &format!("{{{pointer}:str({})}}\t{text}\n", value(way, word));
            }
        }
        lines
    }

    /// The quoted text, if a number could be its length.
    fn with_length(&self, length: u64) -> Option<String> {
        let length = (1..=LONGEST).contains(&length).then_some(length as usize)?;
        let (text, rest) = self.bytes.split_at(length.min(self.bytes.len()));
        let fits = match rest.first() {
            None => self.cut || length == text.len(),
            // Any small number cuts a text somewhere. A length cuts between words, where no NUL ends the line.
            Some(next) => !next.is_ascii_alphanumeric() && (!is_text(rest) || rest.contains(&b'\n')),
        };
        (fits && is_text(text)).then(|| quote(text, length > text.len()))
    }
}

/// How a template names a word of what `way` leads to, or with no way, an argument.
fn value(way: &[usize], word: usize) -> String {
    match way.split_last() {
        None => format!("arg{word}"),
        Some((&last, way)) if word == 0 => format!("[{}]", value(way, last)),
        Some((&last, way)) => format!("[{}+{}]", value(way, last), word * size_of::<u64>()),
    }
}

/// Machine code and packed numbers often start with a few letters. Text may have the odd byte of another encoding.
fn is_text(bytes: &[u8]) -> bool {
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    invalid * 16 <= bytes.len() && !bytes.iter().any(|byte| byte.is_ascii_control() && !b"\t\r\n".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(steps: &[usize], [before, after]: [u64; 2], bytes: &[u8]) -> String {
        let trail = steps.iter().copied().fold(Trail::START, Trail::then);
        let numbers = [trail.0, before, after].map(Captured::Scalar);
        let text = Captured::Text { bytes: bytes.to_vec(), cut: false };
        FoundText::list(numbers.into_iter().chain([text]))[0].lines()
    }

    #[test]
    fn a_trail_becomes_the_template_that_follows_it() {
        assert_eq!(lines(&[1, 2, 0], [0, 0], b"found"), "{[[arg1+16]]:str}\t\"found\"\n");
    }

    #[test]
    fn machine_code_is_no_text() {
        assert_eq!(lines(&[0], [0, 0], b"AWAVAUATUSH\x81\xecx\x04"), "");
    }

    #[test]
    fn a_length_before_a_pointer_takes_a_part_of_a_buffer() {
        let lines = lines(&[0, 3], [5, 0], b"/cart HTTP/1.1\r\nHost");
        assert!(lines.ends_with("{[arg0+24]:str([arg0+16])}\t\"/cart\"\n"), "{lines}");
    }

    #[test]
    fn the_next_argument_may_be_the_length_of_a_text_without_a_nul() {
        assert_eq!(lines(&[1], [0, 9], b"orders.db\x01\x02"), "{arg1:str(arg2)}\t\"orders.db\"\n");
    }

    #[test]
    fn a_number_does_not_cut_a_line_that_ends_well() {
        assert_eq!(lines(&[1], [0, 6], b"select 1"), "{arg1:str}\t\"select 1\"\n");
    }
}
