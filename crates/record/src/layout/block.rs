//! What belongs to one thread.

use super::spans::SpanHistory;
use super::usage::{Baseline, Rounds};
use crate::clock::Ticks;
use crate::memory::{Half, TickWord, Word};

/// What one thread writes, and the threads that take it over later. Its [`super::Call`]s follow it, then
/// their notes, their [`super::ColdCall`]s and its [`History`].
#[repr(C)]
pub struct Block {
    /// The number of open calls, times the size of a [`super::Call`]. Call zero stands for the root and is always there.
    pub top: Half,
    /// The newest [`super::Node`]; the rest follow through [`super::Node::older`].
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
    /// When [`crate::Writer::upkeep`] is next due.
    pub upkeep_due: TickWord,
    /// The last [`super::Owner`].
    pub owner: Word,
    /// The first [`super::Owner`].
    pub first_owner: Word,
    /// When the owner's process began to exit or exec, in ticks, or zero.
    pub ended: Word,
    /// The time of the outermost calls that went to a home node: no path's total holds it.
    pub overflow_total: TickWord,
    /// The owner's name, padded with zeros.
    pub name: [Word; 2],
    /// The ticks that explanations may still take, as a signed number.
    pub credit: Word,
    /// When the credit was last topped up.
    pub credited_at: TickWord,
    /// The last [`super::Header::expire_before`] that was acted on.
    pub expired_before: Word,
    /// How many calls have been resumed.
    pub resumptions: Word,
    /// Odd while its owner is in a callback, and different after each.
    pub callbacks: Word,
}

impl Block {
    /// When the owner's process began to exit or exec, if it has.
    pub fn ended_at(&self) -> Option<Ticks> {
        Some(Ticks(self.ended.get())).filter(|&ended| ended != Ticks::ZERO)
    }
}

/// How many of the outermost open calls keep their own [`Baseline`].
pub const BASELINES: usize = 64;
/// Long calls are sorted into this many classes, each four times as long as the one before.
pub const LENGTH_CLASSES: usize = 12;
/// How many of the latest calls of each class are remembered.
pub const LONG_CALLS_PER_CLASS: usize = 16;

/// How many worst calls of one thread can await the descriptions of their callers.
pub const AWAITING: usize = 64;

/// What a thread remembers in case one of its open calls turns out to be among the worst.
#[repr(C)]
pub struct History {
    /// How many long calls of each class there have been.
    pub long_calls_seen: [Half; LENGTH_CLASSES],
    /// Until when the thread counts as one that waits briefly.
    pub waits_briefly_until: TickWord,
    /// Until when its CPU counts as contended.
    pub contended_until: TickWord,
    /// Until when no baseline may ask for the exact CPU time.
    pub no_questions_until: TickWord,
    /// An estimate of the ticks spent on descriptions, keys and samplers, by [`crate::Side`].
    pub surcharge: [TickWord; 2],
    /// When the caller of the latest worst call in `awaiting` began.
    pub last_awaiting: TickWord,
    /// How many places in `awaiting` have been taken.
    pub awaiting_seen: Half,
    /// The latest [`super::Worst`] entries that were written under a caller that is described at its return.
    pub awaiting: [Half; AWAITING],
    /// What it remembers for the sake of spans.
    pub spans: SpanHistory,
    /// Its work since its last idle wait.
    pub stretch: super::Stretch,
    /// The pace of its loop.
    pub rounds: Rounds,
    /// The latest baseline, then by depth those of the open calls that began before it.
    pub baselines: [Baseline; BASELINES],
    /// The readings before and after the call that is being explained. A thread may have little stack to spare.
    pub around: [Baseline; 2],
    /// The latest long calls: node, start and length.
    pub long_calls: [[[Word; 3]; LONG_CALLS_PER_CLASS]; LENGTH_CLASSES],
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
