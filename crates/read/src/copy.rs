//! Copies records that their writer may be changing.

use std::cell::Cell;
use std::sync::atomic::{Ordering, fence};

use slowcall_record::layout::{Room, Worst};
use slowcall_record::{Offset, Owner, Recorder, Word};

/// How often a record is read before its writer is taken to be stopped or dead.
const TRIES: usize = 16;

/// Runs `read` until `sequence` shows that no write overlapped it.
pub(crate) fn whole<T>(sequence: &Word, read: impl Fn() -> T) -> Option<T> {
    (0..TRIES).find_map(|_| {
        let before = sequence.get();
        if before % 2 == 1 {
            std::thread::yield_now();
            return None;
        }
        let copy = read();
        fence(Ordering::Acquire);
        (sequence.get() == before).then_some(copy)
    })
}

/// The bytes that may still be read. Sound records don't overlap, so only corrupt offsets can use them up.
pub(crate) struct Allowance(Cell<usize>);

impl Allowance {
    pub fn new(recorder: &Recorder) -> Self {
        // Records that are being written are read more than once.
        Self(Cell::new(recorder.settings().capacity as usize * 2))
    }

    pub fn take(&self, bytes: usize) -> bool {
        self.0.get().checked_sub(bytes).map(|left| self.0.set(left)).is_some()
    }

    pub fn copy(&self, recorder: &Recorder, room: &Room) -> Vec<u64> {
        let words = recorder.words(room);
        if self.take(size_of_val(words)) { words.iter().map(Word::get).collect() } else { Vec::new() }
    }
}

/// A copy of a [`Worst`].
#[derive(Clone, Debug)]
pub(crate) struct Kept {
    pub cost: u64,
    pub start: u64,
    pub elapsed: u64,
    pub self_time: u64,
    pub idle: u64,
    pub polls: u64,
    pub busy: u64,
    pub owner: Owner,
    pub node: Offset,
    pub unwound: bool,
    pub is_set_apart: bool,
    pub descriptions: Vec<u64>,
    pub late_context: Vec<u64>,
    pub explanation: Vec<u64>,
}

impl Kept {
    /// Nothing for an entry that is unused, has expired, or can't be read whole.
    pub fn read(recorder: &Recorder, entry: &Worst, allowance: &Allowance) -> Option<Self> {
        let read = || Self {
            cost: entry.cost.get(),
            start: entry.start.get(),
            elapsed: entry.elapsed.get(),
            self_time: entry.self_time.get(),
            idle: entry.idle.get(),
            polls: entry.polls.get(),
            busy: entry.busy.get(),
            owner: Owner::from_word(entry.owner.get()),
            node: entry.node.get(),
            unwound: entry.unwound.get() != 0,
            descriptions: allowance.copy(recorder, &entry.descriptions),
            is_set_apart: entry.set_apart.get() != 0,
            late_context: allowance.copy(recorder, &entry.late_context),
            explanation: allowance.copy(recorder, &entry.explanation),
        };
        let is_current = |kept: &Self| kept.cost > 0 && kept.end() >= recorder.header().expire_before.get();
        (entry.cost.get() > 0).then(|| whole(&entry.sequence, read)).flatten().filter(is_current)
    }

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.elapsed)
    }

    /// Orders the costliest first, and of equals the earliest.
    pub fn rank(&self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.cost), self.start)
    }
}
