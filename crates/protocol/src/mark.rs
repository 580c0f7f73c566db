//! The places where spans begin, pass a step and end.

use crate::recipe::{Op, Program};
use crate::{Cursor, numbered};

/// Marks are numbered from here up, and recipes below. A site's marks are sent under the number of the first.
pub const FIRST_MARK: u16 = 0xf000;

numbered! {
    /// What passing a mark does to a span. A function that has several does them in this order.
    Passage {
        /// It gets further.
        Step,
        /// It ends.
        End,
        /// It begins.
        Begin,
    }
}

/// One function's part in one span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark<'a> {
    /// The span's function record.
    pub span: u32,
    /// What the reader knows it by.
    pub number: u16,
    /// What it does.
    pub passage: Passage,
    /// Whether it is passed when the function returns, rather than at its entry.
    pub is_at_return: bool,
    /// The bits that count in a key that is a number.
    pub key_mask: u64,
    /// Notes the key.
    pub key: Program<'a>,
    /// Describes the span.
    pub description: Program<'a>,
    /// Notes the key of the span's group.
    pub group: Program<'a>,
}

/// Where a plain mark has its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlainKey {
    /// In the integer argument with this index.
    Argument(usize),
    /// In the integer result.
    Result,
}

impl<'a> Mark<'a> {
    /// Appends it to a list.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        out.extend([self.span.into(), self.number.into(), self.passage as u64, self.is_at_return.into()]);
        out.extend([self.key_mask]);
        for program in [self.key, self.description, self.group].map(<[_]>::as_flattened) {
            out.extend([program.len() as u64]);
            out.extend(program.iter().copied());
        }
    }

    /// A list's mark and its key's place, if it is the only one and is plain: it notes nothing, and has the low bits of
    /// an argument at entry, or of the result, for its key.
    #[inline(always)]
    pub fn only_plain(list: &'a [u64]) -> Option<(Self, PlainKey)> {
        const ARGUMENT: u64 = Op::Argument as u64;
        const RESULT: u64 = Op::Result as u64;
        const SCALAR: u64 = Op::NoteScalar as u64;
        let &[span, number, passage, is_at_return, key_mask, 4, source, index, SCALAR, _, 0, 0] = list else {
            return None;
        };
        let key = match (is_at_return, source) {
            (0, ARGUMENT) => PlainKey::Argument(index as usize),
            (1, RESULT) => PlainKey::Result,
            _ => return None,
        };
        let mark = Self {
            span: span as u32,
            number: number as u16,
            passage: Passage::from_word(passage)?,
            is_at_return: key == PlainKey::Result,
            key_mask,
            key: list.get(6..10)?.as_chunks().0,
            description: &[],
            group: &[],
        };
        (key_mask & 1 != 0).then_some((mark, key))
    }

    /// Takes one off the front of a list.
    #[inline(always)]
    pub fn read(list: &mut Cursor<'a>) -> Option<Self> {
        let [span, number, passage, is_at_return, key_mask] = list.array()?;
        let mut next = || Some(list.counted()?.as_chunks().0);
        Some(Self {
            span: span as u32,
            number: number as u16,
            passage: Passage::from_word(passage)?,
            is_at_return: is_at_return != 0,
            key_mask,
            key: next()?,
            description: next()?,
            group: next()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn a_mark_is_read_as_it_was_written() {
        let mark = Mark {
            span: 64,
            number: FIRST_MARK,
            passage: Passage::End,
            is_at_return: true,
            key_mask: 0xff,
            key: &[[1, 2]],
            description: &[],
            group: &[[3, 4], [5, 6]],
        };
        let mut words = Vec::new();
        mark.write(&mut words);
        assert_eq!(Mark::read(&mut Cursor(&words)), Some(mark));
    }

    #[test]
    fn a_plain_mark_is_recognised_only_on_its_own() {
        let mark = Mark {
            span: 64,
            number: FIRST_MARK,
            passage: Passage::Begin,
            is_at_return: false,
            key_mask: 0xff,
            key: &[[Op::Argument as u64, 2], [Op::NoteScalar as u64, 0]],
            description: &[],
            group: &[],
        };
        let mut words = Vec::new();
        mark.write(&mut words);
        assert_eq!(Mark::only_plain(&words), Some((mark, PlainKey::Argument(2))));
        mark.write(&mut words);
        assert_eq!(Mark::only_plain(&words), None);
    }
}
