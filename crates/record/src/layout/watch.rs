//! What the threads of a recording share with the watcher, which samples their late calls from outside.

use super::figures::Worst;
use crate::memory::{Half, TickWord, Word};

/// The most late calls that can await the watcher.
pub const LATE_ENTRIES: usize = 1024;
/// The most futexes whose wake-ups are noted at one time.
pub const AWAITED_FUTEXES: usize = 32;
/// How many of the latest wake-ups are kept.
pub const WAKES: usize = 128;

/// A recording has one if it is watched. Its [`LateEntry`]s follow it.
#[repr(C)]
pub struct Watch {
    /// A futex that is nonzero while the watcher rests. The next call to begin clears it and wakes the watcher.
    pub is_resting: Half,
    /// Nonzero if some process may not make the system call for that, so that the watcher must not rest.
    pub must_not_rest: Half,
    /// How often any process has started, or loaded or unloaded a module.
    pub module_changes: Half,
    /// The addresses of the futexes that late calls are blocked on: [`super::Header::awaited_futexes`] of them.
    pub awaited: [Word; AWAITED_FUTEXES],
    /// A bit for each entry that a writer has taken, and that the watcher has not yet given back.
    pub taken: [Word; LATE_ENTRIES / 64],
    /// A bit for each of those that is complete.
    pub filled: [Word; LATE_ENTRIES / 64],
    /// How many wake-ups have been begun. The next goes to this place in `wakes`, modulo their number.
    pub wakes_begun: Word,
    /// The latest wake-ups on awaited futexes.
    pub wakes: [Wake; WAKES],
    /// After this moment the watcher is dead or stuck, and no futex is awaited any more.
    pub awaited_until: TickWord,
}

/// A call that may be late, on its way to the watcher.
#[repr(C)]
pub struct LateEntry {
    /// The call. It has no stack.
    pub call: Worst,
    /// With [`late_flags::HAS_LONGEST_POLL`], the start and the end of that poll.
    pub longest_poll: [TickWord; 2],
    /// The bits in [`late_flags`].
    pub flags: Half,
}

/// The bits of [`LateEntry::flags`].
pub mod late_flags {
    /// It counts among its function's late calls. Otherwise it is here only because it is a worst call.
    pub const COUNTED: u32 = 1;
    /// Its thread did nothing else from its start to its end.
    pub const IN_ONE_PIECE: u32 = 2;
    /// It had several polls, and the longest is known.
    pub const HAS_LONGEST_POLL: u32 = 4;
}

/// A thread was about to wake those that wait on a futex.
#[repr(C)]
pub struct Wake {
    /// Which wake-up it is, from one. Zero while it is being written.
    pub number: Word,
    /// The futex's address.
    pub futex: Word,
    /// The [`super::Owner`] that woke.
    pub waker: Word,
    /// When.
    pub at: TickWord,
    /// A [`Waking`].
    pub how: Word,
}

/// What a thread called in order to wake others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waking {
    /// The system call itself, which says nothing of what the futex is part of.
    Futex,
    /// The signal or broadcast of a condition variable.
    Condvar,
    /// The post of a semaphore.
    Semaphore,
    /// The unlock of a lock for readers and writers.
    Rwlock,
}

impl Waking {
    /// The inverse of `as u64`.
    pub fn from_word(word: u64) -> Option<Self> {
        [Self::Futex, Self::Condvar, Self::Semaphore, Self::Rwlock].into_iter().find(|&how| how as u64 == word)
    }
}
