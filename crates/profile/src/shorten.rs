//! Fits text into a number of columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::escape::escape;

/// Enough of the user's text to find it by, for an error message.
pub(crate) fn quote(text: &str) -> String {
    const LONGEST: usize = 120;
    shorten(text.trim(), LONGEST)
}

/// Cuts the middle out of text that is wider than `room`, since names differ at either end.
pub fn shorten(text: &str, room: usize) -> String {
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

/// A function's name without the arguments of its templates or generics, which can be hundreds of characters long.
pub(crate) fn without_generics(name: &str) -> String {
    let mut short = String::new();
    let mut depth = 0_usize;
    let mut previous = ' ';
    for character in name.chars() {
        let follows_name = (previous.is_alphanumeric() || previous == '_') && !short.ends_with("operator");
        match character {
            '<' if depth > 0 || follows_name => depth += 1,
            '>' if depth > 0 && previous != '-' => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
        previous = character;
    }
    if depth == 0 { short } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::without_generics;

    #[test]
    fn nested_template_arguments_are_left_out() {
        assert_eq!(without_generics("std::map<int, std::less<int> >::find<long>"), "std::map::find");
    }

    #[test]
    fn an_operator_is_no_bracket() {
        assert_eq!(without_generics("Set<int>::operator<<"), "Set::operator<<");
    }

    #[test]
    fn a_rust_impl_keeps_its_brackets() {
        assert_eq!(without_generics("<Vec<fn() -> u8> as Drop>::drop"), "<Vec as Drop>::drop");
    }
}
