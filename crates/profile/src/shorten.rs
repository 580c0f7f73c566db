//! Fits text into a number of columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::escape::escape;

/// Enough of the user's text to find it by, for an error message.
pub(crate) fn quote(text: &str) -> String {
    const LONGEST: usize = 120;
    shorten(text.trim(), LONGEST)
}

/// Cuts the middle out of text that is wider than `room`, since names differ at either end.
pub(crate) fn shorten(text: &str, room: usize) -> String {
    let text = escape(text);
    if text.width() <= room {
        return text.into_owned();
    }
    let room = room.saturating_sub(1);
    let head = &text[..fitting(text.chars(), room / 2)];
    let tail = &text[text.len() - fitting(text.chars().rev(), room - room / 2)..];
    format!("{head}…{tail}")
}

/// The length in bytes of as many of the characters as fit in `room` columns.
pub(crate) fn fitting(characters: impl Iterator<Item = char>, room: usize) -> usize {
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= room
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}
