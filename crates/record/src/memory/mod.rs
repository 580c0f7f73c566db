//! Memory that others may change at any moment: atomic fields, and a mapping that no offset can leave.

mod cell;
mod region;

// `tests/orderings.rs` compiles `cell` beside another module of this name.
use core::sync::atomic;

pub use cell::{Half, TickWord, Word, read_between_writes};
pub(crate) use cell::{fill, with_sequence};
pub(crate) use region::falling_chain;
pub use region::{Offset, Region, Shared};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sequence_is_odd_during_a_write() {
        let sequence = Word::new(4);
        with_sequence(&sequence, || assert_eq!(sequence.get(), 5));
        assert_eq!(sequence.get(), 6);
    }

    #[test]
    fn a_sequence_that_a_dead_writer_left_odd_ends_even() {
        let sequence = Word::new(5);
        with_sequence(&sequence, || ());
        assert_eq!(sequence.get(), 6);
    }
}
