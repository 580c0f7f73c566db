//! What the hand-written entry of reads and writes shares with the rest.
//!
//! A thread's *transfer log* is one word: the object of the client that it turned to last, and below that what it did.
//! Zero closes the log, so that every call is judged in full.

use core::sync::atomic::AtomicU64;

use super::routine::{Class, Routine};

/// Linux's default for the most descriptors that a process can have.
pub const DESCRIPTORS: usize = 1 << 20;
/// A bit for each client whose data is not worth a look.
pub static OPAQUE_CLIENTS: [AtomicU64; DESCRIPTORS / 64] = [const { AtomicU64::new(0) }; DESCRIPTORS / 64];

pub const KIND_BITS: u32 = 2;
/// The routine already knows of it.
const KNOWN: u32 = 1;
pub const READ: u32 = 2;
pub const WRITTEN: u32 = 3;

/// The log of a thread with this routine. It is open where a first read would be part of the work.
#[inline(always)]
pub fn open_log(routine: &Routine) -> u32 {
    let is_in_event_loop = routine.is_open && routine.is_proven && routine.home.class == Class::Multiplexer;
    // A read ends the effect of a close, and a write after it would hide it from the log.
    if is_in_event_loop && !routine.work.has_closed() { routine.work.touched << KIND_BITS | KNOWN } else { 0 }
}

/// Whether a log holds a transfer that the routine has yet to hear of.
#[inline(always)]
pub fn has_news(log: u32) -> bool {
    log & READ != 0
}

/// Tells the routine of that transfer. An earlier read that is still unanswered is lost, so a wait may pass for idle.
#[inline(always)]
pub fn replay(log: u32, routine: &mut Routine) {
    let client = log >> KIND_BITS;
    if log & WRITTEN == WRITTEN { routine.work.wrote_to(client) } else { routine.work.read_from(client) }
}
