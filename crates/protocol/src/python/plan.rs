//! Which Python functions to time in one interpreter, and what to capture from their calls.

use super::Symbol;
use crate::{Cursor, numbered, put_bytes};

/// The most rules of each kind.
pub const MOST_RULES: usize = 255;
/// The most names that the holes of all rules may have between them.
pub const MOST_NAMES: usize = 1024;

/// The words of a [`Command::HookPython`](crate::Command::HookPython).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan<'a> {
    /// The interpreter's `PY_VERSION_HEX`.
    pub version: u64,
    /// The load bias of its module, and the start and the end of that module's addresses.
    pub module: [u64; 3],
    /// The run-time address of each [`Symbol`].
    pub symbols: [u64; Symbol::COUNT],
    /// The most bytes of a text to keep.
    pub text_limit: u64,
    /// The word after which nothing of a text is kept, or zero.
    pub last_word: u64,
    /// The patterns that choose functions, as [`strings`].
    pub chosen: &'a [u64],
    /// The patterns that leave functions out.
    pub skipped: &'a [u64],
    /// The names that holes refer to by number.
    pub names: &'a [u64],
    /// [`Rule`]s for descriptions.
    pub descriptions: &'a [u64],
    /// [`Rule`]s for keys.
    pub keys: &'a [u64],
}

impl<'a> Plan<'a> {
    /// Appends it to a message.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        out.extend([self.version, self.text_limit, self.last_word]);
        out.extend(self.module);
        out.extend(self.symbols);
        for list in [self.chosen, self.skipped, self.names, self.descriptions, self.keys] {
            out.extend([list.len() as u64]);
            out.extend(list.iter().copied());
        }
    }

    /// Reads one back.
    pub fn read(words: &'a [u64]) -> Option<Self> {
        let mut cursor = Cursor(words);
        Some(Self {
            version: cursor.word()?,
            text_limit: cursor.word()?,
            last_word: cursor.word()?,
            module: cursor.array()?,
            symbols: cursor.array()?,
            chosen: cursor.counted()?,
            skipped: cursor.counted()?,
            names: cursor.counted()?,
            descriptions: cursor.counted()?,
            keys: cursor.counted()?,
        })
    }
}

/// The texts in a run of byte strings.
pub fn strings(words: &[u64]) -> impl Iterator<Item = &str> {
    let mut cursor = Cursor(words);
    core::iter::from_fn(move || core::str::from_utf8(cursor.bytes()?).ok())
}

/// What to capture from the functions that a pattern matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule<'a> {
    /// The pattern, as UTF-8.
    pub pattern: &'a [u8],
    /// The words of its [`Hole`]s.
    pub holes: &'a [u64],
}

impl<'a> Rule<'a> {
    /// Appends it to a list.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        put_bytes(out, self.pattern);
        out.extend([self.holes.len() as u64]);
        out.extend(self.holes.iter().copied());
    }

    /// The rules in a list.
    #[inline]
    pub fn list(words: &'a [u64]) -> impl Iterator<Item = Self> {
        let mut cursor = Cursor(words);
        core::iter::from_fn(move || Some(Self { pattern: cursor.bytes()?, holes: cursor.counted()? }))
    }
}

/// The rules that hold for a function, each numbered from one. It is the upper half of its calls' flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// With zero, the function's parameters describe it.
    pub description: u8,
    /// With zero, its calls are not grouped.
    pub key: u8,
}

impl Rules {
    /// Those of a call with these flags.
    #[inline(always)]
    pub fn of_call(flags: u32) -> Self {
        Self { description: (flags >> 16) as u8, key: (flags >> 24) as u8 }
    }

    /// Its bits of a call's flags.
    #[inline(always)]
    pub fn flags(self) -> u32 {
        u32::from(self.description) << 16 | u32::from(self.key) << 24
    }
}

numbered! {
    /// What a hole starts from.
    Root {
        /// The local variable that its first step names.
        Name,
        /// The parameter whose position is its first step's index.
        Position,
        /// The value that the call returns. Every step follows it.
        Result,
    }
}

numbered! {
    /// What is done to a value, so that similar ones make one key.
    Transform {
        /// Nothing.
        None,
        /// Each run of digits in a text becomes `?`.
        Digits,
        /// A number or a length is rounded down to a power of two.
        Pow2,
    }
}

/// From an object to its attribute or item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step(pub u64);

impl Step {
    /// `name` is an index into [`Plan::names`], and `index` is that name as a number.
    pub fn new(name: u32, index: Option<u16>) -> Self {
        Self(u64::from(name) | index.map_or(0, |index| u64::from(index) + 1) << 32)
    }

    /// The index of its name.
    pub fn name(self) -> usize {
        self.0 as u32 as usize
    }

    /// The item that it stands for in a sequence.
    pub fn index(self) -> Option<usize> {
        ((self.0 >> 32) as usize).checked_sub(1)
    }
}

/// One value to capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hole<'a> {
    /// Where it starts.
    pub root: Root,
    /// Whether it is read when the call ends, rather than when it begins.
    pub is_at_end: bool,
    /// What is done to it.
    pub transform: Transform,
    /// Its [`Step`]s.
    pub steps: &'a [u64],
}

impl<'a> Hole<'a> {
    /// Appends it to a list.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        out.extend([self.root as u64, self.is_at_end.into(), self.transform as u64, self.steps.len() as u64]);
        out.extend(self.steps.iter().copied());
    }

    /// The holes in a list.
    #[inline]
    pub fn list(words: &'a [u64]) -> impl Iterator<Item = Self> {
        let mut cursor = Cursor(words);
        core::iter::from_fn(move || {
            Some(Self {
                root: Root::from_word(cursor.word()?)?,
                is_at_end: cursor.word()? != 0,
                transform: Transform::from_word(cursor.word()?)?,
                steps: cursor.counted()?,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn a_plan_is_read_as_it_was_written() {
        let plan = Plan {
            version: 1,
            module: [2, 3, 4],
            symbols: [5; Symbol::COUNT],
            text_limit: 6,
            last_word: 7,
            chosen: &[8],
            skipped: &[],
            names: &[9, 10],
            descriptions: &[11],
            keys: &[12],
        };
        let mut words = Vec::new();
        plan.write(&mut words);
        assert_eq!(Plan::read(&words), Some(plan));
    }

    #[test]
    fn a_step_tells_the_first_item_from_none() {
        assert_eq!([Step::new(3, Some(0)).index(), Step::new(3, None).index()], [Some(0), None]);
    }
}
