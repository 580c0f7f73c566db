//! What all threads and processes of a recording share.

use super::untimed::Untimed;
use crate::clock::Ticks;
use crate::memory::{Half, TickWord, Word};

/// Marks a region of this layout. Change it with any change to this folder.
pub const MAGIC: u64 = u64::from_le_bytes(*b"slowcal\x05");
/// How many threads can record at once.
pub const THREAD_SLOTS: usize = 16384;
/// Buckets in the table of frame names.
pub const NAME_BUCKETS: usize = 4096;

/// The start of the region.
#[repr(C)]
pub struct Header {
    /// [`MAGIC`]. As no node's key equals it, a lookup that reaches offset zero finds nothing.
    pub magic: Word,
    /// The fields of [`super::Settings`], in their order.
    pub settings: [Half; 7],
    /// The first byte not yet allocated.
    pub next_free: Half,
    /// Nonzero once an allocation was refused.
    pub exhausted: Half,
    /// How many thread slots have been handed out.
    pub thread_slots_used: Half,
    /// How many frame names there are.
    pub names_used: Half,
    /// Nonzero while the supervisor, if there is one, is known not to answer.
    pub supervisor_silent: Half,
    /// How many programs and libraries went unhooked because the supervisor could not be asked.
    pub supervisor_missed: Half,
    /// How many went unhooked because their process was not to make the system calls for asking.
    pub left_out_for_syscalls: Half,
    /// Nonzero once a process has forbidden itself a system call that hooks make.
    pub hooks_confined: Half,
    /// Nonzero while new calls are not to be recorded at all.
    pub paused: Half,
    /// The bytes that explanations have taken.
    pub explanation_bytes: Half,
    /// The [`super::Watch`], or zero.
    pub watch: Half,
    /// The [`super::Loops`], or zero.
    pub loops: Half,
    /// Nonzero if [`Header::late_floor`] is every function's threshold.
    pub has_fixed_threshold: Half,
    /// How many futexes late calls are blocked on.
    pub awaited_futexes: Half,
    /// The table of open spans, or zero.
    pub spans: Half,
    /// Nonzero if some process may not read the CPU clocks of its other threads.
    pub other_clocks_forbidden: Half,
    /// No shorter call is late. Zero if there is no watcher.
    pub late_floor: TickWord,
    /// Worst calls that ended before this many ticks give up their places.
    pub expire_before: Word,
    /// How often the frame interface was misused, by kind.
    pub misuse: [Word; 16],
    /// Chains of frame [`FunctionRecord`]s by the hash of their names.
    pub names: [Half; NAME_BUCKETS],
    /// The threads' blocks.
    pub thread_slots: [ThreadSlot; THREAD_SLOTS],
}

impl Header {
    /// Whether a worst call that ended at `end` has given up its place.
    #[inline]
    pub fn has_expired(&self, end: Ticks) -> bool {
        end < Ticks(self.expire_before.get())
    }
}

/// The process and thread that write a block. The process id is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Owner {
    /// The thread id.
    pub tid: u32,
    /// The process id.
    pub pid: u32,
}

impl Owner {
    /// The form that records hold.
    #[inline(always)]
    pub fn to_word(self) -> u64 {
        u64::from(self.pid) << 32 | u64::from(self.tid)
    }

    /// The inverse of [`Owner::to_word`].
    pub fn from_word(word: u64) -> Self {
        Self { pid: (word >> 32) as u32, tid: word as u32 }
    }
}

/// A block and the thread that may write it.
#[repr(C)]
pub struct ThreadSlot {
    /// An [`Owner`], or zero while the block is free.
    pub owner: Word,
    /// The [`super::Block`], or zero while it is being made.
    pub block: Half,
}

/// A hooked function or a frame name. Its offset is its identity. A frame's name follows it, as words.
#[repr(C)]
pub struct FunctionRecord {
    /// The bits in [`function_flags`].
    pub flags: Half,
    /// The next older function in its chain.
    pub chain: Half,
    /// The length of the name, in bytes.
    pub name_len: Half,
    /// Calls that no block could count, for the first few reasons in [`Untimed`].
    pub untimed: [Word; Untimed::SHARED],
    /// The cost above which a call is late, or zero while only [`Header::late_floor`] applies.
    pub late_threshold: TickWord,
    /// The late calls of which nothing more is kept.
    pub unlogged_calls: Word,
    /// Their costs.
    pub unlogged_total: Word,
    /// The highest of their costs.
    pub unlogged_max: Word,
}

/// The bits of [`FunctionRecord::flags`].
pub mod function_flags {
    /// A frame, rather than a hooked function.
    pub const FRAME: u32 = 1;
    /// Its open calls have a description, which is context for the calls below.
    pub const DESCRIBED: u32 = 2;
    /// Time in it is not part of its callers' costs.
    pub const IDLE: u32 = 4;
    /// Its calls are described when they return, and only then become context for the worst calls below.
    pub const DESCRIBED_AT_RETURN: u32 = 8;
    /// A span, which one thread may count and another time.
    pub const SPAN: u32 = 1 << 8;
    /// A loop, whose calls are stretches of work.
    pub const LOOP: u32 = 1 << 9;
    /// An interpreter's. Its name is a label, which the agent wrote and the controller reads.
    pub const LABELLED: u32 = 1 << 10;
}
