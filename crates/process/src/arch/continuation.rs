//! A continuation's record on a thread's stack. Each CPU's `transfer` has the registers that go with it.

use core::mem::transmute;

use slowcall_intercept::continuation::STACK_USED;
pub use slowcall_intercept::continuation::{LEN, Record, code};

use super::Registers;
pub use super::transfer::{entering, leaving, presumed_start, record_of};

/// A [`Record`] as it is in memory.
pub type RecordWords = [u64; size_of::<Record>() / size_of::<u64>()];

/// A `first_len` that no result equals.
pub const NO_SECOND_CALL: u64 = u64::MAX;
pub(super) const MARK: u64 = u64::from_le_bytes(*b"slowcall");

/// Whether the word at `index` of a stack is where a continuation returns to.
pub fn is_return_address(stack: &[u64], index: usize) -> bool {
    stack.get(index + 1) == Some(&MARK)
}

/// Where the record goes on the stack of a thread that is leaving a short transfer.
pub fn record_address(program: &Registers) -> u64 {
    program.stack_pointer().wrapping_sub(STACK_USED)
}

pub fn words_of(record: Record) -> RecordWords {
    // SAFETY: a record is so many words, with no padding.
    unsafe { transmute::<Record, RecordWords>(record) }
}
