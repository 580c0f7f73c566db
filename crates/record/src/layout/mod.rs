//! The records in recorder memory. All start as zeros, and each is allocated on a cache line of its own.
//!
//! ```text
//! Header ─ thread slots ─► Block (one per thread) ─ open calls, their notes, History
//!    │                └─ nodes ─► Node (one per path) ─► Stats (one per function) ─► Worst ─► description words
//!    └─ functions ─► Function (one per name, for all threads)
//! ```

mod call;
mod figures;
mod misuse;
mod untimed;

pub use call::{Call, CallKind, ColdCall, FrameView, HookedView, ListenedView, call_flags};
pub use figures::{GROUP_SETS, GROUP_WAYS, Group, Groups, Node, Room, Stats, Worst};
pub use misuse::Misuse;
pub use untimed::Untimed;

use crate::{Half, Reading, Shared, Word};

/// Marks a region of this layout. Change it with any change to this module.
pub const MAGIC: u64 = u64::from_le_bytes(*b"slowcal\x02");
/// How many threads can record at once.
pub const THREAD_SLOTS: usize = 16384;
/// Buckets in the table of frame names.
pub const NAME_BUCKETS: usize = 4096;
/// Integer arguments kept for every hooked call.
pub const ARGUMENTS: usize = 6;
/// The parent of a node at the top of the tree.
pub const ROOT: u32 = 0;
/// The parent of a function's home node, which takes the calls whose own path did not fit.
pub const OVERFLOW: u32 = 1;

/// The start of the region.
#[repr(C)]
pub struct Header {
    /// [`MAGIC`]. As no node's key equals it, a lookup that reaches offset zero finds nothing.
    pub magic: Word,
    /// The fields of [`crate::Settings`], in their order.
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
    /// Worst calls that ended before this many ticks give up their places.
    pub expire_before: Word,
    /// How often the frame interface was misused, by kind.
    pub misuse: [Word; 16],
    /// Chains of frame [`Function`]s by the hash of their names.
    pub names: [Half; NAME_BUCKETS],
    /// The threads' blocks.
    pub thread_slots: [ThreadSlot; THREAD_SLOTS],
}

/// A block and the thread that may write it.
#[repr(C)]
pub struct ThreadSlot {
    /// An [`crate::Owner`], or zero while the block is free.
    pub owner: Word,
    /// The [`Block`], or zero while it is being made.
    pub block: Half,
}

/// A hooked function or a frame name. Its offset is its identity. A frame's name follows it, as words.
#[repr(C)]
pub struct Function {
    /// The bits in [`function_flags`].
    pub flags: Half,
    /// The next older function in its chain.
    pub chain: Half,
    /// The length of the name, in bytes.
    pub name_len: Half,
    /// Calls that no block could count, for the first few reasons in [`Untimed`].
    pub untimed: [Word; Untimed::SHARED],
}

/// The bits of [`Function::flags`].
pub mod function_flags {
    /// A frame, rather than a hooked function.
    pub const FRAME: u32 = 1;
    /// Its open calls have a description, which is context for the calls below.
    pub const DESCRIBED: u32 = 2;
    /// Time in it is not part of its callers' costs.
    pub const IDLE: u32 = 4;
    /// Its calls are described when they return, and only then become context for the worst calls below.
    pub const DESCRIBED_AT_RETURN: u32 = 8;
}

/// What one thread writes, and the threads that take it over later. Its [`Call`]s follow it, then their notes,
/// their [`ColdCall`]s and its [`History`].
#[repr(C)]
pub struct Block {
    /// The number of open calls, times the size of a [`Call`]. Call zero stands for the root and is always there.
    pub top: Half,
    /// The newest [`Node`]; the rest follow through [`Node::older`].
    pub newest_node: Half,
    /// How many nodes there are, home nodes included.
    pub nodes: Half,
    /// How many nodes stand for paths.
    pub paths: Half,
    /// The hash table of nodes.
    pub buckets: Half,
    /// The size of that table, less one.
    pub bucket_mask: Half,
    /// How many threads have written this block.
    pub threads: Half,
    /// The bits in [`block_flags`].
    pub flags: Half,
    /// When [`crate::Writer::upkeep`] is next due, in ticks.
    pub upkeep_due: Word,
    /// The last [`crate::Owner`].
    pub owner: Word,
    /// The first.
    pub first_owner: Word,
    /// When the owner's process began to exit or exec, in ticks, or zero.
    pub ended: Word,
    /// The time of the outermost calls that went to a home node: no path's total holds it.
    pub overflow_total: Word,
    /// The owner's name, padded with zeros.
    pub name: [Word; 2],
    /// The ticks that explanations may still take, as a signed number.
    pub credit: Word,
    /// When the credit was last topped up.
    pub credited_at: Word,
    /// The last [`Header::expire_before`] that was acted on.
    pub expired_before: Word,
    /// How many calls have been resumed.
    pub resumptions: Word,
    /// Odd while its owner is in a callback, and different after each.
    pub callbacks: Word,
}

/// How many of the outermost open calls keep their own [`Baseline`].
pub const BASELINES: usize = 64;
/// Long calls are sorted into this many classes, each four times as long as the one before.
pub const SPAN_CLASSES: usize = 12;
/// How many of the latest calls of each class are remembered.
pub const SPANS_PER_CLASS: usize = 16;

/// How many worst calls of one thread can await the descriptions of their callers.
pub const AWAITING: usize = 64;

/// What a thread remembers in case one of its open calls turns out to be among the worst.
#[repr(C)]
pub struct History {
    /// How many calls of each class there have been.
    pub spans_seen: [Half; SPAN_CLASSES],
    /// Until when the thread counts as one that waits briefly, in ticks.
    pub waits_briefly_until: Word,
    /// Until when its CPU counts as contended.
    pub contended_until: Word,
    /// Until when no baseline may ask for the exact CPU time.
    pub no_questions_until: Word,
    /// An estimate of the ticks spent on descriptions, keys and samplers, by [`crate::Side`].
    pub surcharge: [Word; 2],
    /// When the caller of the latest worst call in `awaiting` began.
    pub last_awaiting: Word,
    /// How many places in `awaiting` have been taken.
    pub awaiting_seen: Half,
    /// The latest [`Worst`] entries that were written under a caller that is described at its return.
    pub awaiting: [Half; AWAITING],
    /// The latest baseline, then by depth those of the open calls that began before it.
    pub baselines: [Baseline; BASELINES],
    /// The readings before and after the call that is being explained. A thread may have little stack to spare.
    pub around: [Baseline; 2],
    /// The latest long calls: node, start and length.
    pub spans: [[[Word; 3]; SPANS_PER_CLASS]; SPAN_CLASSES],
}

/// A thread's use of the machine at one moment.
#[repr(C)]
pub struct Baseline {
    /// A [`Reading`].
    pub words: [Word; Reading::WORDS],
}

/// The bits of [`Block::flags`].
pub mod block_flags {
    /// The owner's ids are those of a PID namespace that the supervisor is not in.
    pub const FOREIGN_IDS: u32 = 1;
    /// The owner itself called exec, which ends its open calls if it succeeds.
    pub const EXECUTING: u32 = 2;
    /// The owner has ended, and someone is freeing its thread slot.
    pub const RECLAIMED: u32 = 4;
}

macro_rules! shared {
    ($($record:ty),*) => {$(
        // SAFETY: it is `repr(C)` and holds only cells and arrays of them.
        unsafe impl Shared for $record {}
    )*};
}
shared!(Header, Function, Block, History, Call, ColdCall, Node, Stats, Worst, Groups);

const _: () = assert!(size_of::<Block>() == 128 && size_of::<Call>() == 128 && size_of::<Node>() == 128);
