//! Writes a Python value as the two notes that [`Tag`] describes, in bounded time and space.

use slowcall_cpython::hooks::class_flags;
use slowcall_protocol::python::{Symbol, Tag, Transform};
use slowcall_record::Word;
use slowcall_record::notes::{Kind, NoteWriter};

use super::api::{Api, Object};
use super::objects::Characters;
use crate::capture::text::cut_after;

/// The most words that a value takes beside its text.
pub const FIXED_WORDS: usize = 4;
const LONGEST_CLASS_NAME: usize = 64;

/// How much of a text is kept.
#[derive(Clone, Copy)]
pub struct TextLimit {
    pub bytes: usize,
    /// Nothing after this word is kept, unless it is zero.
    pub last_word: u64,
}

pub fn write(api: &Api, notes: &mut NoteWriter, value: Option<Object>, transform: Transform, limit: TextLimit) {
    let Some(value) = value else { return scalar(notes, Tag::Unknown, 0) };
    let flags = api.flags_of(value);
    if flags & class_flags::INT != 0 {
        match api.integer_value(value) {
            Some(truth) if api.is_exactly(value, Symbol::BoolClass) => return scalar(notes, Tag::Bool, truth as u64),
            Some(number) => return scalar(notes, Tag::Integer, rounded(number, transform) as u64),
            None => {}
        }
    } else if let Some(characters) = api.characters(value) {
        return text(notes, Tag::Text, characters, transform, limit);
    } else if let Some(bytes) = api.bytes(value) {
        return text(notes, Tag::Bytes, Characters::Ascii(bytes), transform, limit);
    } else if api.is(value, Symbol::None) {
        return scalar(notes, Tag::None, 0);
    } else if let Some(bits) = api.float(value) {
        return scalar(notes, Tag::Float, bits);
    }
    let head = api
        .len(value)
        .map_or(Tag::Other as u64, |len| Tag::Collection as u64 | (rounded(len as i64, transform) as u64) << 8);
    notes.value(Kind::Scalar, head);
    notes.text(api.class_name(api.class_of(value)), LONGEST_CLASS_NAME.min(limit.bytes.max(size_of::<Word>())));
}

#[inline(always)]
fn scalar(notes: &mut NoteWriter, tag: Tag, bits: u64) {
    notes.value(Kind::Scalar, tag as u64);
    notes.value(Kind::Scalar, bits);
}

fn rounded(number: i64, transform: Transform) -> i64 {
    match transform {
        Transform::Pow2 => number.checked_ilog2().map_or(number.signum(), |highest| 1 << highest),
        _ => number,
    }
}

#[inline(always)]
fn text(notes: &mut NoteWriter, tag: Tag, characters: Characters, transform: Transform, limit: TextLimit) {
    notes.value(Kind::Scalar, tag as u64);
    match characters {
        Characters::Ascii(bytes) if transform != Transform::Digits && limit.last_word == 0 => {
            notes.text(bytes, limit.bytes);
        }
        _ => convert(notes, characters, transform, limit),
    }
}

#[inline(never)]
fn convert(notes: &mut NoteWriter, characters: Characters, transform: Transform, limit: TextLimit) {
    let room = notes.text_room();
    let most = limit.bytes.min(size_of_val(room));
    let copied = match characters {
        Characters::Ascii(bytes) => copy(room, bytes.iter().copied(), most, transform),
        _ => copy(room, characters.bytes(), most, transform),
    };
    let (kind, len) = if limit.last_word == 0 { copied } else { cut_after(room, copied, limit.last_word) };
    notes.commit(kind, len);
}

fn copy(room: &[Word], bytes: impl Iterator<Item = u8>, most: usize, transform: Transform) -> (Kind, usize) {
    /// Bounds the time spent on a text that is nearly all digits.
    const MOST_READ: usize = 64 << 10;
    let mut len = 0;
    let mut in_digits = false;
    for (read, byte) in bytes.enumerate() {
        let is_digit = transform == Transform::Digits && byte.is_ascii_digit();
        let follows_digit = core::mem::replace(&mut in_digits, is_digit);
        if is_digit && follows_digit && read < MOST_READ {
            continue;
        }
        let Some(word) = room.get(len / 8).filter(|_| len < most && read < MOST_READ) else {
            return (Kind::CutText, len);
        };
        let earlier = if len % 8 == 0 { 0 } else { word.get() };
        word.set(earlier | u64::from(if is_digit { b'?' } else { byte }) << (len % 8 * 8));
        len += 1;
    }
    (Kind::Text, len)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copied(text: impl Iterator<Item = u8>, most: usize) -> (Kind, String) {
        let room: [Word; 4] = Default::default();
        let (kind, len) = copy(&room, text, most, Transform::Digits);
        (kind, room.iter().flat_map(|word| word.get().to_le_bytes()).take(len).map(char::from).collect())
    }

    #[test]
    fn each_run_of_digits_becomes_one_mark() {
        assert_eq!(copied("/item/12345/part/6".bytes(), 32), (Kind::Text, "/item/?/part/?".into()));
    }

    #[test]
    fn endless_digits_are_cut() {
        assert_eq!(copied(core::iter::repeat(b'7'), 32), (Kind::CutText, "?".into()));
    }

    #[test]
    fn negative_numbers_share_one_bucket() {
        assert_eq!([-9, -1, 0, 1, 9].map(|number| rounded(number, Transform::Pow2)), [-1, -1, 0, 1, 8]);
    }
}
