//! The reading side of a record's sequence lock.

use slowcall_record::{Word, read_between_writes};

/// How often a record is read before its writer is taken to be stopped or dead.
const TRIES: usize = 16;

/// Runs `read` until `sequence` shows that no write overlapped it.
pub(super) fn read_whole<T>(sequence: &Word, read: impl Fn() -> T) -> Option<T> {
    for _ in 0..TRIES {
        if let Some(copy) = read_between_writes(sequence, &read) {
            return Some(copy);
        }
        if sequence.get() % 2 == 1 {
            std::thread::yield_now();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_whose_writer_died_in_it_is_left_out() {
        assert_eq!(read_whole(&Word::new(1), || ()), None);
    }

    #[test]
    fn a_read_that_a_write_overlapped_is_repeated() {
        let sequence = Word::new(0);
        let read = || {
            let seen = sequence.get();
            sequence.set(2);
            seen
        };
        assert_eq!(read_whole(&sequence, read), Some(2));
    }
}
