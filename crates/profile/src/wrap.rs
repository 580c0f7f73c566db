//! Chooses where a line of text breaks. A `FILE:LINE` stays whole, so that it can be clicked, copied and searched for.

use std::ops::Range;

use crate::escape::escape;
use crate::shorten::fitting;

/// In bytes: the longest name of a file, and a line's number.
const LONGEST_LOCATION: usize = 255 + 11;

/// Divides text into lines of `width` columns, with nothing in them that can act on a terminal.
///
/// Only a `FILE:LINE` that is wider than that makes a longer line.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    // The widest character must fit.
    let width = width.max(4);
    let text = escape(text);
    let mut rest = &*text;
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let (line, next) = first_line(rest, width);
        lines.push(line.to_owned());
        rest = next;
    }
    lines
}

/// The start of the text that goes in `room` columns, broken at a space if possible, and the rest.
pub(crate) fn first_line(text: &str, room: usize) -> (&str, &str) {
    let fits = fitting(text.chars(), room);
    if fits == text.len() {
        return (text, "");
    }
    let locations = locations(&text[..text.floor_char_boundary(fits + LONGEST_LOCATION)]);
    let around = |offset: usize| locations.iter().find(|location| location.start < offset && offset < location.end);
    let mut spaces = text.bytes().enumerate().take(fits + 1).filter(|&(_, byte)| byte == b' ');
    if let Some((space, _)) = spaces.rfind(|&(offset, _)| around(offset).is_none() && !is_before_unit(text, offset)) {
        return (&text[..space], &text[space + 1..]);
    }
    let end = around(fits).map_or(fits, |location| if location.start > 0 { location.start } else { location.end });
    (&text[..end], text[end..].strip_prefix(' ').unwrap_or(&text[end..]))
}

/// Whether the space at this offset is the one in a time, such as `57.4 ms`.
fn is_before_unit(text: &str, offset: usize) -> bool {
    let (before, after) = text.split_at(offset);
    let is_unit = |unit| after.strip_prefix(unit).is_some_and(|rest: &str| !rest.starts_with(char::is_alphanumeric));
    before.ends_with(|last: char| last.is_ascii_digit()) && [" ns", " µs", " ms", " s"].into_iter().any(is_unit)
}

/// Where the text has a `FILE:LINE`, with its punctuation. Reports write them as `(a.c:1)` or `(a.c:1, b c.c:2)`.
fn locations(text: &str) -> Vec<Range<usize>> {
    let mut locations = Vec::new();
    // The line before may have ended in the middle of a list.
    let mut start = Some(0);
    for (offset, mark) in text.match_indices(['(', ',', ')']) {
        if mark == "(" {
            start = Some(offset);
            continue;
        }
        let is_location = |&start: &usize| {
            let is_bracketed = start > 0 || text.starts_with('(') || is_in_list(text);
            is_bracketed && text.get(start..offset).is_some_and(is_file_and_line)
        };
        let Some(found) = start.take().filter(is_location) else { continue };
        locations.push(found..text.len() - text[offset..].trim_start_matches([',', ')', ';', '.']).len());
        start = text[offset..].starts_with(", ").then_some(offset + 2);
    }
    locations
}

/// Whether the text closes a bracket before it opens one.
fn is_in_list(text: &str) -> bool {
    text.matches(['(', ')']).next() == Some(")")
}

fn is_file_and_line(text: &str) -> bool {
    let before_digits = text.trim_end_matches(|character: char| character.is_ascii_digit());
    text.len() <= LONGEST_LOCATION && before_digits.len() < text.len() && before_digits.ends_with(':')
}

#[cfg(test)]
mod tests {
    use super::wrap;

    #[test]
    fn text_breaks_at_spaces() {
        assert_eq!(wrap("running in parse (a.c:1)", 16), ["running in parse", "(a.c:1)"]);
    }

    #[test]
    fn a_time_keeps_its_unit() {
        assert_eq!(wrap("Also 57.4 ms running", 11), ["Also", "57.4 ms", "running"]);
    }

    #[test]
    fn a_long_word_is_broken() {
        assert_eq!(wrap("abcdefghij", 4), ["abcd", "efgh", "ij"]);
    }

    #[test]
    fn a_space_in_a_files_name_is_no_place_to_break() {
        assert_eq!(wrap("in f (my file.c:1, my file.c:2)", 14), ["in f", "(my file.c:1,", "my file.c:2)"]);
    }

    #[test]
    fn a_location_wider_than_the_line_stays_whole() {
        assert_eq!(wrap("f (a_long_name.c:10), mostly", 8), ["f", "(a_long_name.c:10),", "mostly"]);
    }

    #[test]
    fn a_clause_that_ends_in_a_port_is_no_location() {
        assert_eq!(
            wrap("f (a.c:1), blocked in read on db:80, and", 16),
            ["f (a.c:1),", "blocked in read", "on db:80, and"]
        );
    }
}
