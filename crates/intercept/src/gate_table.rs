//! The data of the gates, which both their machine code and their unwind rule read.

use core::mem::offset_of;
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicUsize};

/// How many gates there are. Gate zero is never used.
pub const COUNT: usize = 1 << 16;
/// A return address's first place in the index is `(address as u32 * HASH_MULTIPLIER) >> HASH_SHIFT`.
pub const HASH_MULTIPLIER: u32 = 0x61c8_8647;
/// See [`HASH_MULTIPLIER`]. It keeps the index at most half full.
pub const HASH_SHIFT: u32 = 15;
/// Searches run on past the last hash rather than wrapping, and end at an entry that stays empty.
pub(crate) const INDEX_LEN: usize = (1 << (32 - HASH_SHIFT)) + 1024;

/// What a gate knows. It has the size of the gate's code, so that one offset serves both.
#[repr(C)]
pub struct Entry {
    pub(crate) return_address: AtomicUsize,
    /// Nonzero while the gate is not for new calls: its orphans, plus a bit if it is refused. The count can pass
    /// below zero, when a call returns on another thread before the first gives up its record.
    pub(crate) blocked: AtomicU32,
    /// The call site's first gate, or zero in that gate itself.
    pub(crate) first: AtomicU16,
    /// The call site's next gate.
    pub(crate) next: AtomicU16,
}

/// All gates, and an index from a return address to the gate that last served it.
#[repr(C)]
pub struct Table {
    pub(crate) entries: [Entry; COUNT],
    pub(crate) index: [AtomicU16; INDEX_LEN],
    pub(crate) used: AtomicU32,
}

/// Where the table's fields are, for hand-written code. A gate's entry is at its offset from the table's start.
impl Table {
    /// The index, of 16-bit gate numbers.
    pub const INDEX_AT: usize = offset_of!(Self, index);
    /// A gate's return address, in its entry.
    pub const RETURN_ADDRESS_AT: usize = offset_of!(Entry, return_address);
    /// The 32 bits that are zero in the entry of a gate that may be used.
    pub const BLOCKED_AT: usize = offset_of!(Entry, blocked);
}

const _: () = assert!(offset_of!(Table, entries) == 0);

/// This copy's gates.
// SAFETY: the table holds only atomic integers, for which zero is a valid value.
pub static TABLE: Table = unsafe { core::mem::zeroed() };
