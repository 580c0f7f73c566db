//! The loops that threads go round, and each thread's present stretch of work.

use super::figures::Room;
use crate::memory::{Half, TickWord, Word};

/// How many loops a recording can tell apart.
pub const LOOPS: usize = 256;
/// The words for the note of one request line.
pub const REQUEST_WORDS: usize = 33;

/// A recording has one if it times stretches.
#[repr(C)]
pub struct Loops {
    /// Nonzero once stretches are no longer wanted.
    pub is_off: Half,
    /// Nonzero once a loop found no room.
    pub is_full: Half,
    /// The most bytes of a request line to keep.
    pub longest_request: Half,
    /// Nothing of it is kept after this word, which is in lower case. Zero if there is none.
    pub last_word: Word,
    /// A hash table.
    pub entries: [Loop; LOOPS],
}

/// The threads of one name that idle at one place.
#[repr(C)]
pub struct Loop {
    /// A hash of the place and the name, or zero for a free entry.
    pub key: Word,
    /// Its [`super::FunctionRecord`]. It is written last.
    pub function: Half,
    /// Nonzero once a stretch has read from a client or written to one.
    pub serves: Half,
    /// Nonzero once a stretch has handed a result back to an event loop.
    pub hands_back: Half,
    /// How many stretches a timeout began while it had served none.
    pub timeouts: Word,
    /// The kind of its wait, as text that is padded with zeros.
    pub wait: Word,
    /// The name of its first thread, likewise.
    pub thread: [Word; 2],
    /// Nonzero if the names of its threads differ in their numbers.
    pub has_numbered_threads: Half,
    /// The callers of its wait, as the words of a [`super::Section::NativeStack`].
    pub stack: Room,
}

/// A thread's work since its last idle wait.
#[repr(C)]
pub struct Stretch {
    /// When it began, or zero if the thread is in none.
    pub start: TickWord,
    /// No stretch takes a baseline before this.
    pub upkeep_due: TickWord,
    /// Its loop's [`super::FunctionRecord`].
    pub function: Half,
    /// Nonzero while the thread is in a wait that may yet turn out to be an idle one.
    pub is_in_doubt: Half,
    /// Which of `requests` describes it so far, from one. Zero if none does.
    pub shown: Half,
    /// The notes of the latest request line, and of the one that has taken the longest.
    pub requests: [[Word; REQUEST_WORDS]; 2],
}

impl Stretch {
    /// The notes that describe it so far.
    pub fn notes(&self) -> &[Word] {
        let Some(words) = self.requests.get((self.shown.get() as usize).wrapping_sub(1)) else { return &[] };
        let first = super::notes::split(words, Word::get).next();
        first.and_then(|(_, _, text)| words.get(..1 + text.len())).unwrap_or_default()
    }
}
