//! Copies texts from the program's memory into a call's notes.

use slowcall_intercept::sys::PAGE;
use slowcall_record::Word;
use slowcall_record::notes::Kind;

use super::memory::{Memory, low_bytes};

/// The kind and length of a text's note, or else the kind and value of the note that says why there is no text.
pub type Copied = Result<(Kind, usize), (Kind, u64)>;

/// The note that says why nothing could be read at `address`.
#[cold]
pub fn bad_pointer(memory: &Memory, address: usize) -> (Kind, u64) {
    match address {
        // A field of a null pointer's target is a small address.
        0..PAGE => (Kind::Null, 0),
        _ if memory.knows_bad_addresses() => (Kind::Unreadable, address as u64),
        _ => (Kind::Missing, 0),
    }
}

/// Copies `length` bytes, or those up to a NUL, but at most `limit`. Gives the note's kind and how many it copied.
#[inline(always)]
pub fn copy_text(memory: &mut Memory, address: usize, length: Option<usize>, limit: usize, room: &[Word]) -> Copied {
    const ONES: u64 = u64::MAX / 255;
    if address == 0 {
        return Err((Kind::Null, 0));
    }
    let most = length.unwrap_or(usize::MAX).min(limit).min(size_of_val(room));
    let mut copied = 0;
    for field in room.iter().take(most.div_ceil(size_of::<u64>())) {
        let wanted = (most - copied).min(size_of::<u64>());
        let (word, read) = memory.read(address.wrapping_add(copied), wanted);
        let before_nul = (word.wrapping_sub(ONES) & !word & ONES << 7).trailing_zeros() as usize / 8;
        if length.is_none() && before_nul < read {
            field.set(low_bytes(word, before_nul));
            return Ok((Kind::Text, copied + before_nul));
        }
        field.set(word);
        copied += read;
        if read < wanted {
            return if copied == 0 { Err(bad_pointer(memory, address)) } else { Ok((Kind::CutText, copied)) };
        }
    }
    let is_whole = length.map_or_else(|| memory.read(address.wrapping_add(copied), 1) == (0, 1), |len| len == copied);
    Ok((if is_whole { Kind::Text } else { Kind::CutText }, copied))
}

/// Ends a text after the first occurrence of a word, and wipes the rest.
pub fn cut_after(text: &[Word], (kind, len): (Kind, usize), word: u64) -> (Kind, usize) {
    let unused_bits = word.leading_zeros() / 8 * 8;
    let mut latest = 0;
    let end = text.iter().flat_map(|word| word.get().to_le_bytes()).take(len).position(|byte| {
        latest = latest >> 8 | u64::from(byte.to_ascii_lowercase()) << 56;
        latest.wrapping_shr(unused_bits) == word
    });
    let Some(kept) = end.map(|last| last + 1).filter(|&kept| kept < len) else { return (kind, len) };
    for (index, word) in text.iter().enumerate().take(len.div_ceil(8)).skip(kept / 8) {
        word.set(low_bytes(word.get(), kept.saturating_sub(8 * index)));
    }
    (Kind::CutText, kept)
}

/// Like [`copy_text`], with each run of digits as one `?`. The limit applies to the result, so that texts which differ
/// only in their numbers are cut at the same place.
#[inline(never)]
pub fn copy_without_digits(
    memory: &mut Memory,
    address: usize,
    length: Option<usize>,
    limit: usize,
    room: &[Word],
) -> Copied {
    /// Bounds the time spent on a text that is nearly all digits.
    const MOST_READ: usize = 64 << 10;
    if address == 0 {
        return Err((Kind::Null, 0));
    }
    let most_kept = limit.min(size_of_val(room));
    let end = length.unwrap_or(usize::MAX).min(MOST_READ);
    let mut kept = 0;
    let mut in_digits = false;
    for offset in (0..end).step_by(size_of::<u64>()) {
        let wanted = (end - offset).min(size_of::<u64>());
        let (word, read) = memory.read(address.wrapping_add(offset), wanted);
        for byte in word.to_le_bytes().into_iter().take(read) {
            if byte == 0 && length.is_none() {
                return Ok((Kind::Text, kept));
            }
            let follows_digit = core::mem::replace(&mut in_digits, byte.is_ascii_digit());
            if in_digits && follows_digit {
                continue;
            }
            let Some(field) = room.get(kept / 8).filter(|_| kept < most_kept) else {
                return Ok((Kind::CutText, kept));
            };
            let shown = if in_digits { b'?' } else { byte };
            field.set(low_bytes(field.get(), kept % 8) | u64::from(shown) << (kept % 8 * 8));
            kept += 1;
        }
        if read < wanted {
            return if kept == 0 { Err(bad_pointer(memory, address)) } else { Ok((Kind::CutText, kept)) };
        }
    }
    Ok((if length == Some(end) { Kind::Text } else { Kind::CutText }, kept))
}

#[cfg(test)]
mod tests {
    use slowcall_intercept::sys::{Mapping, PAGE};
    use slowcall_record::Word;
    use slowcall_record::notes::Kind;

    use super::{Copied, Memory, copy_text, copy_without_digits, cut_after};
    use crate::state::testing::with_context;

    type Copier = fn(&mut Memory, usize, Option<usize>, usize, &[Word]) -> Copied;
    type Finisher = fn(&[Word], (Kind, usize)) -> (Kind, usize);

    /// Copies from `address` and passes the result through `finish`.
    fn copy_from(copy: Copier, address: usize, limit: usize, finish: Finisher) -> Result<(Kind, String), (Kind, u64)> {
        let mut outcome = Err((Kind::Missing, 0));
        with_context(0..0, |context, _| {
            let room: [Word; 8] = Default::default();
            let mut memory = Memory::new(context, room.as_ptr() as usize);
            outcome =
                copy(&mut memory, address, None, limit, &room).map(|text| finish(&room, text)).map(|(kind, len)| {
                    let bytes = room.iter().flat_map(|word| word.get().to_ne_bytes()).take(len);
                    (kind, bytes.map(char::from).collect())
                });
        });
        outcome
    }

    fn copied(copy: Copier, text: &core::ffi::CStr, limit: usize) -> (Kind, String) {
        copy_from(copy, text.as_ptr() as usize, limit, |_, text| text).unwrap()
    }

    #[test]
    fn a_text_as_long_as_the_limit_is_whole() {
        assert_eq!(copied(copy_text, c"123456789", 9), (Kind::Text, "123456789".into()));
    }

    #[test]
    fn a_longer_text_is_marked_as_cut() {
        assert_eq!(copied(copy_text, c"123456789", 8), (Kind::CutText, "12345678".into()));
    }

    #[test]
    fn a_text_that_runs_into_a_bad_page_is_cut_there() {
        let mut pages = Mapping::zeroed(2 * PAGE).unwrap();
        let edge = pages.address() + PAGE;
        // SAFETY: the pages are the test's own, and the second is not read again.
        unsafe {
            pages.bytes().fill(b'x');
            libc::mprotect(edge as *mut _, PAGE, libc::PROT_NONE);
        }
        assert_eq!(copy_from(copy_text, edge - 3, 64, |_, text| text), Ok((Kind::CutText, "xxx".into())));
    }

    #[test]
    fn a_field_of_a_null_pointer_is_null() {
        assert_eq!(copy_from(copy_text, 24, 64, |_, text| text), Err((Kind::Null, 0)));
    }

    #[test]
    fn digits_are_folded_before_the_cut() {
        assert_eq!(copied(copy_without_digits, c"/item/123456/details", 10), (Kind::CutText, "/item/?/de".into()));
    }

    #[test]
    fn a_text_is_cut_after_a_word_in_either_case() {
        let after_word = |room: &[Word], text| cut_after(room, text, u64::from_le_bytes(*b"auth\0\0\0\0"));
        let text = c"x AUTH secret".as_ptr() as usize;
        assert_eq!(copy_from(copy_text, text, 64, after_word), Ok((Kind::CutText, "x AUTH".into())));
    }
}
