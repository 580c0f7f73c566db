//! Where an async call waited, as the words of a [`Section::Awaits`](super::Section::Awaits).
//!
//! The library writes them, and the agent copies them unread. So they are part of [`crate::host::VERSION`].

use super::notes::words_of;
use crate::clock::Ticks;

/// A nested frame at which a call waited. It is followed by the frame's name, and then by the rows below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AwaitRow {
    /// A frame that the call awaited itself has depth 1.
    pub depth: u64,
    /// When the wait began, after the start of the call.
    pub start: Ticks,
    /// From then until the frame ended. It is zero in a row that only sums up short waits.
    pub duration: Ticks,
    /// How long the call was suspended meanwhile.
    pub waited: Ticks,
    /// How many waits the row stands for.
    pub waits: u64,
    /// The frame was dropped unfinished.
    pub is_cancelled: bool,
}

impl AwaitRow {
    /// Its words, and those of its frame's name.
    pub fn words(self, name: &[u8]) -> impl Iterator<Item = u64> {
        let Self { depth, start, duration, waited, waits, is_cancelled } = self;
        let head = [depth, start.0, duration.0, waited.0, waits, is_cancelled.into(), name.len() as u64];
        head.into_iter().chain(words_of(name))
    }

    /// The rows up to the first that is cut short, each with the length and the words of its name.
    pub fn list(mut words: &[u64]) -> impl Iterator<Item = (Self, usize, &[u64])> {
        core::iter::from_fn(move || {
            let (&[depth, start, duration, waited, waits, cancelled, len], rest) = words.split_first_chunk()?;
            words = rest;
            let name = words.split_off(..(len as usize).div_ceil(size_of::<u64>()))?;
            let [start, duration, waited] = [start, duration, waited].map(Ticks);
            Some((Self { depth, start, duration, waited, waits, is_cancelled: cancelled != 0 }, len as usize, name))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_whose_name_is_cut_short_is_left_out() {
        let row = AwaitRow { depth: 1, waited: Ticks(7), is_cancelled: true, ..AwaitRow::default() };
        let mut words: Vec<_> = row.words(b"a").chain(row.words(b"nine bytes")).collect();
        words.pop();
        assert_eq!(AwaitRow::list(&words).collect::<Vec<_>>(), [(row, 1, &[u64::from(b'a')][..])]);
    }
}
