//! Bounds the work that a corrupt recording can cause.

use std::cell::Cell;

use slowcall_record::layout::Room;
use slowcall_record::{Recorder, Word};

/// The bytes that may still be read. Sound records don't overlap, so only corrupt offsets can use them up.
pub(crate) struct Allowance(Cell<usize>);

impl Allowance {
    pub fn new(recorder: &Recorder) -> Self {
        // Records that are being written are read more than once.
        Self(Cell::new(recorder.settings().capacity as usize * 2))
    }

    /// Takes `bytes` if that many are left, and says whether it did.
    pub fn take(&self, bytes: usize) -> bool {
        let Some(left) = self.0.get().checked_sub(bytes) else { return false };
        self.0.set(left);
        true
    }

    /// A room's words, or none if the allowance does not cover them.
    pub fn copy(&self, recorder: &Recorder, room: &Room) -> Vec<u64> {
        let words = recorder.words(room);
        if self.take(size_of_val(words)) { words.iter().map(Word::get).collect() } else { Vec::new() }
    }
}
