//! The records in recorder memory. All start as zeros, and each is allocated on a cache line of its own.
//!
//! ```text
//! Header ─ seats ─► Block (one per thread) ─ open calls, their notes, History
//!    │                └─ nodes ─► Node (one per path) ─► Stats (one per function) ─► Worst ─► description words
//!    └─ functions ─► Function (one per name, for all threads)
//! ```

mod figures;
mod misuse;
mod untimed;

pub use figures::{GROUP_SETS, GROUP_WAYS, Group, Groups, Node, Room, Stats, Worst};
pub use misuse::Misuse;
pub use untimed::Untimed;

use crate::{Half, Reading, Shared, Word};

/// Marks a region of this layout. Change it with any change to this module.
pub const MAGIC: u64 = u64::from_le_bytes(*b"slowcal\x02");
/// How many threads can record at once.
pub const SEATS: usize = 16384;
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
    /// How many seats have been handed out.
    pub seats_used: Half,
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
    pub seats: [Seat; SEATS],
}

/// A block and the thread that may write it.
#[repr(C)]
pub struct Seat {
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
/// then its [`History`].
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
    /// The owner has ended, and someone is freeing its seat.
    pub const RECLAIMED: u32 = 4;
}

/// An open call.
#[repr(C)]
pub struct Call {
    /// Where its return address is on the stack, or zero for a record that any call may nest under.
    pub slot: Word,
    /// What tells its return from others at the same slot. A frame's is its opener's to use.
    pub token: Word,
    /// Its [`Node`].
    pub node: Half,
    /// The bits in [`call_flags`]. The upper half belongs to whoever opened the call.
    pub flags: Half,
    /// When it began, in ticks.
    pub start: Word,
    /// The ticks spent so far in its timed children.
    pub children: Word,
    /// Which call of its node it is, from one.
    pub serial: Word,
    /// Its first integer arguments.
    pub arguments: [Word; ARGUMENTS],
    /// With [`call_flags::NOTED`], where its notes start among the block's, in words.
    pub notes_start: Half,
    /// With [`call_flags::NOTED`], where they end.
    pub notes_end: Half,
    /// What its sampler read at entry. For a frame or the root, how many unrecorded frames are open just above it.
    pub reading: Word,
    /// With [`call_flags::IDLED`], the ticks that it has spent in idle functions.
    pub idle: Word,
    /// How many words at the end of its notes are its group's key.
    pub key_words: Word,
}

/// The bits of [`Call::flags`].
pub mod call_flags {
    /// Closing it takes more than the common case.
    pub const UNUSUAL: u32 = 1;
    /// Entered by a jump, so that it returns together with the call below.
    pub const TAIL: u32 = 1 << 1;
    /// Entered at a part that the compiler split off its function.
    pub const PART: u32 = 1 << 2;
    /// Its arguments are unknown: a frame's, or those of a clone whose signature is not the source's.
    pub const NO_ARGUMENTS: u32 = 1 << 3;
    /// It has notes.
    pub const NOTED: u32 = 1 << 4;
    /// A frame, which only its own leave may close.
    pub const FRAME: u32 = 1 << 5;
    /// Not a call but the edge of another stack: calls above it are roots.
    pub const FENCE: u32 = 1 << 6;
    /// Already accounted for, and removed as soon as it is on top.
    pub const DEAD: u32 = 1 << 7;
    /// It went to a home node.
    pub const FOLDED: u32 = 1 << 8;
    /// It went to a home node inside another call of its function.
    pub const FOLDED_RECURSION: u32 = 1 << 9;
    /// An idle function ran inside it.
    pub const IDLED: u32 = 1 << 10;
    /// It only marks a place on the stack: it has no node, and no figures come of it.
    pub const BARE: u32 = 1 << 11;
    /// It continues a call that was counted before, such as a future's.
    pub const RESUMED: u32 = 1 << 12;
    /// Its function is recorded only inside other calls. On a frame, that only its guard may close it.
    pub const SCOPED: u32 = 1 << 13;
    /// Its cost is a sampler's.
    pub const SAMPLED: u32 = 1 << 14;
    /// Its function must see its real return address, so the call is counted and never opened.
    pub const COUNTED_ONLY: u32 = 1 << 15;
}

macro_rules! shared {
    ($($record:ty),*) => {$(
        // SAFETY: it is `repr(C)` and holds only cells and arrays of them.
        unsafe impl Shared for $record {}
    )*};
}
shared!(Header, Function, Block, History, Call, Node, Stats, Worst, Groups);

const _: () = assert!(size_of::<Block>() == 128 && size_of::<Call>() == 128 && size_of::<Node>() == 128);
