//! From a source file's bytes to lines that look alike in every report.

use std::borrow::Cow;

/// In characters.
const LONGEST_LINE: usize = 200;
const TAB_STOP: usize = 8;

/// `None` for a file that is not text.
pub(super) fn decode(contents: &[u8]) -> Option<Cow<'_, str>> {
    (!contents.contains(&0)).then(|| String::from_utf8_lossy(contents))
}

pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines()
}

/// With spaces for tabs, and cut if it is long.
pub(super) fn tidy(line: &str) -> String {
    let mut characters = Vec::new();
    for character in line.trim_end().chars().take(LONGEST_LINE + 1) {
        match character {
            '\t' => characters.resize((characters.len() + 1).next_multiple_of(TAB_STOP), ' '),
            _ => characters.push(character),
        }
    }
    if characters.len() > LONGEST_LINE {
        characters.truncate(LONGEST_LINE - 1);
        characters.push('…');
    }
    characters.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(contents: &[u8]) -> Vec<String> {
        lines(&decode(contents).unwrap()).map(tidy).collect()
    }

    #[test]
    fn a_file_from_windows_has_the_same_lines() {
        assert_eq!(read(b"\xef\xbb\xbfint a;\r\n\r\nint b;"), ["int a;", "", "int b;"]);
    }

    #[test]
    fn a_tab_goes_to_the_next_stop() {
        assert_eq!(read(b"\tint\ta;"), ["        int     a;"]);
    }

    #[test]
    fn a_byte_of_another_encoding_spoils_only_itself() {
        assert_eq!(read(b"// caf\xe9\nint a;"), ["// caf\u{fffd}", "int a;"]);
    }

    #[test]
    fn a_long_line_is_cut_with_a_mark() {
        assert_eq!(read("é".repeat(300).as_bytes()), ["é".repeat(199) + "…"]);
    }

    #[test]
    fn a_binary_file_is_not_text() {
        assert_eq!(decode(b"\x7fELF\0\n"), None);
    }
}
