//! Reads the C++ containers that loads and offsets alone can't.
//!
//! A libc++ string has 24 bytes. One bit says whether it is long, and shares a byte with a short string's length:
//!
//! ```text
//!            short                           long
//! standard   length << 1, 23 characters      capacity | 1, length, pointer
//! alternate  23 characters, length           pointer, length, capacity | 1 << 63
//! ```

use slowcall_protocol::recipe::Op;

use super::memory::Memory;
use super::value::{MISSING, Value, load};

/// The last of a short string's characters is its NUL.
const LONGEST_SHORT: u64 = 22;

#[inline(never)]
pub fn read(memory: &mut Memory, op: Op, operand: u64, address: usize) -> Value {
    let mut field = |offset, bytes| load(memory, address.wrapping_add(offset), bytes);
    if op == Op::CountBetween {
        let start = field(0, 8)?;
        let bytes = field(8, 8)?.checked_sub(start);
        return bytes.and_then(|bytes| bytes.checked_div(operand)).map_or(MISSING, Ok);
    }
    let is_alternate = operand != 0;
    let tag = field(if is_alternate { 23 } else { 0 }, 1)?;
    let (is_long, short_length) = if is_alternate { (tag >> 7 != 0, tag) } else { (tag & 1 != 0, tag >> 1) };
    match op {
        Op::LibcxxLength if is_long => field(8, 8),
        _ if is_long => field(if is_alternate { 0 } else { 16 }, 8),
        _ if short_length > LONGEST_SHORT => MISSING,
        Op::LibcxxLength => Ok(short_length),
        _ => Ok(address.wrapping_add(usize::from(!is_alternate)) as u64),
    }
}
