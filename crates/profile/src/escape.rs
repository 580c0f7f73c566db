//! Keeps a program's strings from acting on the terminal, or on a shell that they are pasted into.

use std::borrow::Cow;
use std::path::Path;

/// Controls, line and paragraph separators, and the marks that reorder text.
pub(crate) fn acts_on_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control and bidirectional formatting characters, as `\n`, `\x1b` or `\u{202e}`.
///
/// Backslashes are left alone, so escaping twice is harmless.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminal) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            _ if !acts_on_terminal(character) => escaped.push(character),
            '\n' | '\r' | '\t' => escaped.extend(character.escape_default()),
            '\0'..='\x7f' => escaped += &format!("\\x{:02x}", character as u8),
            _ => escaped.extend(character.escape_unicode()),
        }
    }
    Cow::Owned(escaped)
}

pub(crate) fn escape_path(path: &Path) -> String {
    escape(&path.to_string_lossy()).into_owned()
}

/// One word for a shell.
pub fn shell_word(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-./:=@,+".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_cannot_act_on_the_shell() {
        assert_eq!(shell_word("Store::put"), "Store::put");
        assert_eq!(shell_word("a b; it's $HOME"), r"'a b; it'\''s $HOME'");
        assert_eq!(shell_word(""), "''");
    }
}
