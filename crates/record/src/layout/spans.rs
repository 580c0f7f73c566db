//! The table of open spans, which all threads and processes share.
//!
//! ```text
//! Header::spans ─► SpanSet × sets, then OpenSpan × sets for the first way, for the second, ...
//! ```
//!
//! A span takes the first free way of its set, so the records in use lie close together.

use super::figures::Room;
use crate::clock::Ticks;
use crate::memory::{Half, TickWord, Word};

/// How many open spans a set holds.
pub const SPAN_WAYS: usize = 16;
/// A span keeps this many of its gaps, the longest.
pub const MOST_GAPS: usize = 8;
/// How many calls of one thread can await their return in order to pass a mark.
pub const AWAITED_RETURNS: usize = 16;

/// The spans whose identities have the same leading bits.
#[repr(C)]
pub struct SpanSet {
    /// How many of its ways have ever been taken. Searches end there.
    pub ways_used: Half,
    /// How many spans found it full and have yet to end. They were counted when they began.
    pub refused: Half,
    /// For each way, a span's identity and its [`span_state`]. A free way keeps the identity of its last span.
    pub tags: [Word; SPAN_WAYS],
}

/// The low bits of a tag. Nobody waits for them to change.
pub mod span_state {
    /// The span has begun and not ended.
    pub const OPEN: u64 = 1;
    /// A thread is beginning or ending it.
    pub const HELD: u64 = 2;
    /// A thread is adding a step to it.
    pub const STEPPING: u64 = 4;
    /// The unit of [`NAMESAKES`].
    pub const NAMESAKE: u64 = 8;
    /// How many spans with this identity have yet to end, since two were open at once. No end can be told to be one's
    /// own, so all have been counted as untimed, and the way is not [`OPEN`]. A count that fills these bits stays.
    pub const NAMESAKES: u64 = 0x1ff * NAMESAKE;
    /// With none of these, the way is free.
    pub const ALL: u64 = OPEN | HELD | STEPPING | NAMESAKES;
}

/// A span that has not ended.
#[repr(C)]
pub struct OpenSpan {
    /// Its [`super::FunctionRecord`].
    pub function: Half,
    /// The [`super::block_flags`] of the thread that began it.
    pub owner_flags: Half,
    /// That [`super::Owner`].
    pub owner: Word,
    /// When it began.
    pub start: TickWord,
    /// Its key, if that is a number and may be shown.
    pub key: Word,
    /// The mark that took `description`.
    pub described_by: Half,
    /// The mark that took `group`, or zero.
    pub grouped_by: Half,
    /// How many of `gaps` are in use.
    pub gaps_used: Half,
    /// Its latest [`Step`].
    pub latest: [Word; Step::WORDS],
    /// The notes that describe it.
    pub description: Room,
    /// The notes that are its group's key.
    pub group: Room,
    /// The longest [`Gap`]s so far, in no order.
    pub gaps: [[Word; Gap::WORDS]; MOST_GAPS],
}

/// A thread's passing of a mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The mark.
    pub mark: u16,
    /// The thread.
    pub tid: u32,
    /// When.
    pub at: Ticks,
    /// How many calls with marks the thread had made.
    pub serial: u64,
    /// The thread's CPU time in nanoseconds, as the kernel last gave it.
    pub cpu: u64,
    /// The least time on a CPU that `cpu` lacks.
    pub least_lag: Ticks,
    /// The most, or [`Ticks::MAX`] if there is no reading.
    pub most_lag: Ticks,
}

impl Step {
    /// Its size in words.
    pub const WORDS: usize = 6;

    #[inline(always)]
    pub(crate) fn to_words(self) -> [u64; Self::WORDS] {
        let place = u64::from(self.mark) << 32 | u64::from(self.tid);
        [place, self.at.0, self.serial, self.cpu, self.least_lag.0, self.most_lag.0]
    }

    /// Reads one from the words that a record holds.
    #[inline(always)]
    pub fn from_words([place, at, serial, cpu, least_lag, most_lag]: [u64; Self::WORDS]) -> Self {
        Self {
            mark: (place >> 32) as u16,
            tid: place as u32,
            at: Ticks(at),
            serial,
            cpu,
            least_lag: Ticks(least_lag),
            most_lag: Ticks(most_lag),
        }
    }
}

/// The time from one step of a span to the next, with bounds on the CPU time that the threads of both used in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gap {
    /// The mark before it.
    pub from: u16,
    /// The mark after it.
    pub to: u16,
    /// The thread of the first step, if `cpu` still lacks its part. Otherwise zero.
    pub other_tid: u32,
    /// When it began.
    pub start: Ticks,
    /// How long it was.
    pub length: Ticks,
    /// About how many nanoseconds the threads were on a CPU.
    pub cpu: u64,
    /// They may have been for this much longer.
    pub more: Ticks,
    /// This much of `cpu` may not have been in the gap, or not for this span.
    pub less: Ticks,
    /// The CPU time of `other_tid` before the gap.
    pub other_cpu: u64,
}

impl Gap {
    /// Its size in words.
    pub const WORDS: usize = 7;

    pub(crate) fn to_words(self) -> [u64; Self::WORDS] {
        let places = u64::from(self.from) << 48 | u64::from(self.to) << 32 | u64::from(self.other_tid);
        [places, self.start.0, self.length.0, self.cpu, self.more.0, self.less.0, self.other_cpu]
    }

    /// Reads one from the words that a record holds.
    pub fn from_words([places, start, length, cpu, more, less, other_cpu]: [u64; Self::WORDS]) -> Self {
        Self {
            from: (places >> 48) as u16,
            to: (places >> 32) as u16,
            other_tid: places as u32,
            start: Ticks(start),
            length: Ticks(length),
            cpu,
            more: Ticks(more),
            less: Ticks(less),
            other_cpu,
        }
    }
}

/// What a thread remembers for the sake of spans.
#[repr(C)]
pub struct SpanHistory {
    /// How many calls with marks it has made.
    pub serial: Word,
    /// How many of `returns` are in use.
    pub awaited: Half,
    /// The open calls whose return passes a mark, the outermost first.
    pub returns: [AwaitedReturn; AWAITED_RETURNS],
}

/// An open call whose return passes a mark. It has no record on the stack unless its function is timed too.
#[repr(C)]
pub struct AwaitedReturn {
    /// Where its return address is.
    pub return_slot: Word,
    /// What tells its return from others there.
    pub gate_token: Word,
    /// The number of its marks.
    pub marks: Half,
    /// Nonzero if it goes through its gate for the marks' sake alone.
    pub owns_gate: Half,
    /// Its first integer arguments.
    pub arguments: [Word; super::ARGUMENTS],
}
