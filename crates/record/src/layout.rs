//! The records in recorder memory. All start as zeros, and each is allocated on a cache line of its own.
//!
//! ```text
//! Header ─ seats ─► Block (one per thread) ─ open calls, their notes
//!    │                └─ nodes ─► Node (one per path) ─► Stats (one per function) ─► Worst ─► description words
//!    └─ functions ─► Function (one per name, for all threads)
//! ```

use crate::{Half, Shared, Word, histogram};

/// Marks a region of this layout. Change it with any change to this file.
pub const MAGIC: u64 = u64::from_le_bytes(*b"slowcal\x01");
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
    pub settings: [Half; 6],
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
}

/// What one thread writes, and the threads that take it over later. Its [`Call`]s follow it, then their notes.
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
    /// The last [`crate::Owner`].
    pub owner: Word,
    /// When the owner's process began to exit or exec, in ticks, or zero.
    pub ended: Word,
    /// The time of the outermost calls that went to a home node: no path's total holds it.
    pub overflow_total: Word,
    /// The owner's name, padded with zeros.
    pub name: [Word; 2],
    /// Pads the block so that its calls start on a cache line.
    pub spare: [Word; 7],
}

/// The bits of [`Block::flags`].
pub mod block_flags {
    /// The owner's ids are those of a PID namespace that the supervisor is not in.
    pub const FOREIGN_IDS: u32 = 1;
    /// The owner itself called exec, which ends its open calls if it succeeds.
    pub const EXECUTING: u32 = 2;
}

/// An open call.
#[repr(C)]
pub struct Call {
    /// Where its return address is on the stack, or zero for a record that any call may nest under.
    pub slot: Word,
    /// What tells its return from others at the same slot.
    pub token: Word,
    /// Its [`Node`].
    pub node: Half,
    /// The bits in [`call_flags`]. The upper half belongs to whoever opened the call.
    pub flags: Half,
    /// When it began, in ticks.
    pub start: Word,
    /// The ticks spent so far in its timed children.
    pub children: Word,
    /// Its first integer arguments.
    pub arguments: [Word; ARGUMENTS],
    /// With [`call_flags::NOTED`], where its notes start among the block's, in words.
    pub notes_start: Half,
    /// With [`call_flags::NOTED`], where they end.
    pub notes_end: Half,
    /// Pads the record to two cache lines.
    pub spare: [Word; 4],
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
}

/// One path of one block's call tree.
#[repr(C)]
pub struct Node {
    /// The parent node in the upper half, the [`Function`] in the lower.
    pub key: Word,
    /// The next older node in its bucket. Offsets fall along every chain, which bounds a walk.
    pub chain: Half,
    /// The [`Stats`] of its function.
    pub stats: Half,
    /// Calls opened.
    pub calls: Word,
    /// Ticks of the calls closed.
    pub total: Word,
    /// The same, less their timed children.
    pub self_time: Word,
    /// The block's next older node.
    pub older: Half,
    /// Nonzero where an ancestor is the same function.
    pub recursive: Half,
    /// Pads the node to a cache line.
    pub spare: [Word; 2],
}

impl Node {
    /// The key of `function` under `parent`.
    #[inline(always)]
    pub const fn key_of(parent: u32, function: u32) -> u64 {
        (parent as u64) << 32 | function as u64
    }

    /// The parent node, [`ROOT`] or [`OVERFLOW`].
    #[inline(always)]
    pub fn parent(&self) -> u32 {
        (self.key.get() >> 32) as u32
    }

    /// The [`Function`].
    #[inline(always)]
    pub fn function(&self) -> u32 {
        self.key.get() as u32
    }
}

/// One function in one block. Its [`Worst`] entries follow it.
#[repr(C)]
pub struct Stats {
    /// How this record is found, and where calls go that have no node.
    pub home: Node,
    /// The cost that a call must exceed to be among the worst.
    pub threshold: Word,
    /// The lowest cost.
    pub min: Word,
    /// The highest cost.
    pub max: Word,
    /// Timed calls that did not return.
    pub unwound: Word,
    /// Calls that were counted here rather than at a node.
    pub unopened: Word,
    /// Calls that were not timed, opened or not, by [`Untimed`] reason.
    pub untimed: [Word; Untimed::ALL.len()],
    /// Timed calls by cost.
    pub histogram: [Word; histogram::BUCKETS],
}

/// One of a function's worst calls.
#[repr(C)]
pub struct Worst {
    /// Odd while the entry is being written.
    pub sequence: Word,
    /// Its cost, or zero for an unused entry.
    pub cost: Word,
    /// When it began, in ticks.
    pub start: Word,
    /// The [`crate::Owner`] that made it.
    pub owner: Word,
    /// Its [`Node`].
    pub node: Half,
    /// Nonzero if it did not return.
    pub unwound: Half,
    /// Its description, then those of the calls above it, innermost first: see [`crate::notes`].
    pub descriptions: Half,
    /// How many words those take.
    pub words: Half,
    /// How many words there is room for.
    pub capacity: Half,
}

/// Why a call was counted but not measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Untimed {
    /// A signal handler made it while its thread was inside the recorder.
    Interrupted,
    /// There was no room to record it.
    OutOfMemory,
    /// A child that borrows its parent's memory made it.
    VforkChild,
    /// Too many calls were open.
    TooDeep,
    /// Its function was already in the same chain of tail calls.
    TailCallLoop,
    /// The thread went to another stack, or left it unseen.
    StackSwitch,
    /// Its caller may look at its own return address.
    CallerWithoutUnwindInfo,
    /// No gate was left for its call site.
    OutOfGates,
    /// Its function must see its real return address.
    CountedOnly,
    /// The clock read less at its end than at its start.
    ClockWentBackwards,
    /// A frame began inside it and ended outside, or the other way round.
    CrossesFrame,
    /// No clock was read, on purpose.
    SamplingOnly,
    /// It was open when its process ended.
    ProcessEnded,
    /// The same, but it is reported as in flight rather than as untimed.
    InFlight,
}

impl Untimed {
    /// Every reason, in the order of its counter.
    pub const ALL: [Self; 14] = [
        Self::Interrupted,
        Self::OutOfMemory,
        Self::VforkChild,
        Self::TooDeep,
        Self::TailCallLoop,
        Self::StackSwitch,
        Self::CallerWithoutUnwindInfo,
        Self::OutOfGates,
        Self::CountedOnly,
        Self::ClockWentBackwards,
        Self::CrossesFrame,
        Self::SamplingOnly,
        Self::ProcessEnded,
        Self::InFlight,
    ];
    /// How many of the first reasons can be counted without a block.
    pub const SHARED: usize = 3;
}

macro_rules! shared {
    ($($record:ty),*) => {$(
        // SAFETY: it is `repr(C)` and holds only cells and arrays of them.
        unsafe impl Shared for $record {}
    )*};
}
shared!(Header, Function, Block, Call, Node, Stats, Worst);

const _: () = assert!(size_of::<Block>() == 128 && size_of::<Call>() == 128 && size_of::<Node>() == 64);
