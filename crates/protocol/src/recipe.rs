//! What the agent does for a call beyond timing it: which sampler it reads, and which values it notes.
//!
//! Notes are taken by programs for a machine with one value and one length. An instruction is an [`Op`] and an operand.

use crate::{Cursor, numbered};

numbered! {
    /// What gives a call its cost.
    Sampler {
        /// The recording's clock.
        Wall,
        /// The CPU's counter.
        Cycles,
        /// The thread's CPU time, in nanoseconds.
        Cpu,
        /// Time in user mode, in nanoseconds: of the thread whose id is the argument, or of the caller for zero.
        User,
        /// The thread's page faults.
        PageFaults,
        /// The thread's counter whose index is the argument.
        Counter,
        /// The [`crate::Callback`] whose address is the argument.
        Callback,
        /// The [`crate::ThreadWord`] that the argument stands for.
        ThreadWord,
    }
}

numbered! {
    /// An instruction. Once a value is missing or unreadable, it stays so until the next that sets it.
    Op {
        /// Sets the value to the integer argument with this index.
        Argument,
        /// Sets it to the floating-point argument with this index.
        FloatArgument,
        /// Sets it to the integer result.
        Result,
        /// Sets it to the floating-point result.
        FloatResult,
        /// Sets it to `errno`.
        Errno,
        /// Sets it to the operand.
        Constant,
        /// Sets it to the number in the entry note with this index.
        Noted,
        /// Makes it missing.
        Missing,
        /// Adds the operand.
        Add,
        /// Replaces an address by this many bytes from there.
        Load,
        /// The same, for an address that is known to be readable.
        LoadGlobal,
        /// Keeps the bits of the operand.
        Mask,
        /// Keeps the highest bit.
        HighestBit,
        /// Makes the value the length of the next text.
        Length,
        /// Makes later texts end after the word whose lower-case bytes are the operand, in either case.
        CutAfter,
        /// Notes the value.
        NoteScalar,
        /// Notes the text that the value points at, up to this many bytes.
        NoteText,
        /// The same, with each run of digits as one `?` before the bytes are counted.
        NoteTextWithoutDigits,
        /// Notes what the [`crate::Callback`] at this address writes.
        NoteCallback,
        /// Notes the texts that the arguments lead to, each after three numbers: its [`Trail`], and the words before and
        /// after its pointer. After this many calls, it pauses the recording.
        Explore,
        /// Replaces the address of a libc++ string by that of its characters. The operand is 1 for the alternate layout.
        LibcxxCharacters,
        /// Replaces it by the string's length.
        LibcxxLength,
        /// Replaces the address of two pointers by the number of items between them. The operand is an item's size.
        CountBetween,
    }
}

/// The way from an argument to a text: the argument's index, then the offset of each pointer to load on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trail(pub u64);

impl Trail {
    /// The way to the arguments themselves.
    pub const START: Self = Self(0);

    /// This trail, and then the pointer in this word of what it leads to. The word's index is below 255.
    #[must_use]
    pub fn then(self, word: usize) -> Self {
        Self(self.0 << 8 | (word as u64 + 1))
    }

    /// The argument's index, then the words.
    pub fn steps(self) -> impl Iterator<Item = usize> {
        self.0.to_be_bytes().into_iter().filter_map(|step| usize::from(step).checked_sub(1))
    }
}

/// A run of instructions.
pub type Program<'a> = &'a [[u64; 2]];

/// One way of treating calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe<'a> {
    /// What gives them their cost.
    pub sampler: Sampler,
    /// What that sampler needs.
    pub sampler_argument: u64,
    /// Describes a call at entry.
    pub entry: Program<'a>,
    /// Notes the first part of its group's key.
    pub entry_key: Program<'a>,
    /// Notes the rest of that key, at return.
    pub return_key: Program<'a>,
    /// Describes a call that turned out to be among the worst.
    pub worst: Program<'a>,
}

impl<'a> Recipe<'a> {
    /// Appends it to a message.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        out.extend([self.sampler as u64, self.sampler_argument]);
        for program in [self.entry, self.entry_key, self.return_key, self.worst].map(<[_]>::as_flattened) {
            out.extend([program.len() as u64]);
            out.extend(program.iter().copied());
        }
    }

    /// Reads one back.
    #[inline(always)]
    pub fn read(words: &'a [u64]) -> Option<Self> {
        let mut cursor = Cursor(words);
        let sampler = Sampler::from_word(cursor.word()?)?;
        let sampler_argument = cursor.word()?;
        let mut next = || Some(cursor.counted()?.as_chunks().0);
        Some(Self {
            sampler,
            sampler_argument,
            entry: next()?,
            entry_key: next()?,
            return_key: next()?,
            worst: next()?,
        })
    }

    /// Reads only its sampler, and that one's argument.
    #[inline(always)]
    pub fn read_sampler(words: &[u64]) -> Option<(Sampler, u64)> {
        let &[sampler, argument] = words.first_chunk()?;
        Some((Sampler::from_word(sampler)?, argument))
    }

    /// Whether calls are grouped.
    #[inline(always)]
    pub fn has_key(&self) -> bool {
        !self.entry_key.is_empty() || !self.return_key.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::{Op, Recipe, Sampler, Trail};

    #[test]
    fn a_recipe_is_read_as_it_was_written() {
        let recipe = Recipe {
            sampler: Sampler::Counter,
            sampler_argument: 3,
            entry: &[[Op::Argument as u64, 1], [Op::NoteText as u64, 64]],
            entry_key: &[],
            return_key: &[[Op::Result as u64, 0]],
            worst: &[[Op::Errno as u64, 0]],
        };
        let mut words = Vec::new();
        recipe.write(&mut words);
        assert_eq!(Recipe::read(&words), Some(recipe));
    }

    #[test]
    fn a_trail_keeps_steps_of_zero() {
        assert_eq!(Trail::START.then(0).then(0).then(63).steps().collect::<Vec<_>>(), [0, 0, 63]);
    }
}
