//! The ways in which a [plan](crate::plan) has an address put into its code, once that address is known.
//!
//! A span of four or more is a 32-bit distance, which counts from so many bytes after the field's start.

#![forbid(unsafe_code)]

use core::fmt;

/// A whole address, of 64 bits.
pub const SPAN_ABSOLUTE: u8 = 0;
/// The low 26 bits of a 32-bit word, which count such words from that one.
pub const SPAN_BRANCH: u8 = 1;
/// Two 32-bit words: the first counts pages of 4 KiB from its own, and the second has the offset within the page.
pub const SPAN_PAGE_AND_OFFSET: u8 = 2;
/// A 32-bit distance that ends its instruction.
pub const SPAN_FINAL: u8 = 4;

/// The thunk or the body lies too far from the module, or the body's buffer is too short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfReach;

impl fmt::Display for OutOfReach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("there is no room for the hook's code within reach of the function")
    }
}

impl core::error::Error for OutOfReach {}

/// How many bytes a field covers, if the span is a known one.
pub(crate) fn len(span: u8) -> Option<usize> {
    match span {
        SPAN_ABSOLUTE | SPAN_PAGE_AND_OFFSET => Some(8),
        SPAN_BRANCH => Some(4),
        SPAN_FINAL.. => Some(span.into()),
        _ => None,
    }
}

/// Where the field is in an edit of this length.
pub(crate) fn offset_in_edit(span: u8, len: usize) -> usize {
    if span < SPAN_FINAL { 0 } else { len.saturating_sub(span.into()) }
}

/// Has the field at `offset` lead to `target`, in `code` that will be at `address`. Its bits must be zeros so far.
pub fn fill(code: &mut [u8], address: u64, offset: usize, span: u8, target: u64) -> Result<(), OutOfReach> {
    const PAGE_BITS: u32 = 12;
    let here = address.wrapping_add(offset as u64);
    match span {
        SPAN_ABSOLUTE => put(code, offset, &target.to_le_bytes()),
        SPAN_BRANCH => {
            let distance = Some(target.wrapping_sub(here)).filter(|distance| distance % 4 == 0).ok_or(OutOfReach)?;
            merge(code, offset, low_bits(distance.cast_signed() / 4, 26)?)
        }
        SPAN_PAGE_AND_OFFSET => {
            let pages = low_bits((target >> PAGE_BITS).wrapping_sub(here >> PAGE_BITS).cast_signed(), 21)?;
            merge(code, offset, (pages & 3) << 29 | pages >> 2 << 5)?;
            merge(code, offset + 4, (target as u32 & ((1 << PAGE_BITS) - 1)) << 10)
        }
        _ => {
            let distance = target.wrapping_sub(here.wrapping_add(span.into())).cast_signed();
            put(code, offset, &i32::try_from(distance).map_err(|_| OutOfReach)?.to_le_bytes())
        }
    }
}

/// A signed number in so many bits.
fn low_bits(number: i64, width: u32) -> Result<u32, OutOfReach> {
    let limit = 1 << (width - 1);
    if (-limit..limit).contains(&number) { Ok(number as u32 & ((1 << width) - 1)) } else { Err(OutOfReach) }
}

fn merge(code: &mut [u8], offset: usize, bits: u32) -> Result<(), OutOfReach> {
    let word = code.get_mut(offset..).and_then(<[u8]>::first_chunk_mut).ok_or(OutOfReach)?;
    *word = (u32::from_le_bytes(*word) | bits).to_le_bytes();
    Ok(())
}

pub(crate) fn put(out: &mut [u8], offset: usize, bytes: &[u8]) -> Result<(), OutOfReach> {
    let place = out.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len())).ok_or(OutOfReach)?;
    place.copy_from_slice(bytes);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: u64 = 0x4000_0000;

    fn filled(span: u8, target: u64) -> Result<u64, OutOfReach> {
        let mut code = [0; 8];
        fill(&mut code, HERE, 0, span, target).map(|()| u64::from_le_bytes(code))
    }

    #[test]
    fn a_branch_reaches_128_mib_back_and_a_word_less_ahead() {
        let targets = [HERE - (1 << 27) - 4, HERE - (1 << 27), HERE + (1 << 27) - 4, HERE + (1 << 27)];
        let expected = [Err(OutOfReach), Ok(1 << 25), Ok((1 << 25) - 1), Err(OutOfReach)];
        assert_eq!(targets.map(|target| filled(SPAN_BRANCH, target)), expected);
    }

    #[test]
    fn a_page_count_is_split_and_the_offset_follows() {
        assert_eq!(filled(SPAN_PAGE_AND_OFFSET, HERE + 0x5123), Ok(0x123 << 10 << 32 | 1 << 29 | 1 << 5));
    }
}
