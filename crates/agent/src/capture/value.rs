//! The one value of a recipe's machine.

use slowcall_record::notes::Kind;

use super::memory::Memory;
use super::text::bad_pointer;

/// A number, or the note that says why there is none.
pub type Value = Result<u64, (Kind, u64)>;
pub const MISSING: Value = Err((Kind::Missing, 0));

#[inline(always)]
pub fn load(memory: &mut Memory, address: usize, bytes: usize) -> Value {
    match memory.read(address, bytes) {
        (word, read) if read == bytes => Ok(word),
        _ => Err(bad_pointer(memory, address)),
    }
}
