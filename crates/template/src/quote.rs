//! Turns a program's bytes into text that is safe to print.

/// Follows the closing quote, where it can't be taken for part of the string.
const CUT_MARK: &str = "...";

/// Puts text in double quotes, with quotes, backslashes, controls and invalid UTF-8 escaped.
///
/// If `cut`, a character split by the cut is dropped and `...` follows the closing quote.
pub fn quote(bytes: &[u8], cut: bool) -> String {
    let bytes = if cut { without_split_character(bytes) } else { bytes };
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        chunk.valid().chars().for_each(|character| push_quoted(&mut text, character));
        chunk.invalid().iter().for_each(|&byte| push_byte(&mut text, byte));
    }
    close(text, cut)
}

/// What [`quote`] puts between the quotes, and the mark of a cut.
pub fn unquoted(bytes: &[u8], cut: bool) -> String {
    let quoted = quote(if cut { without_split_character(bytes) } else { bytes }, false);
    quoted[1..quoted.len() - 1].to_owned() + if cut { CUT_MARK } else { "" }
}

/// Like [`quote`], but every byte outside ASCII is escaped, even where it happens to form a character.
pub fn quote_binary(bytes: &[u8], cut: bool) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        if byte.is_ascii() { push_quoted(&mut text, byte.into()) } else { push_byte(&mut text, byte) }
    }
    close(text, cut)
}

/// Escapes only the characters that a terminal would act on.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    text.chars().for_each(|character| push_escaped(&mut escaped, character));
    escaped
}

fn close(text: String, cut: bool) -> String {
    text + "\"" + if cut { CUT_MARK } else { "" }
}

fn without_split_character(bytes: &[u8]) -> &[u8] {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let unfinished = std::str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    if unfinished { &bytes[..bytes.len() - tail.len()] } else { bytes }
}

fn push_quoted(text: &mut String, character: char) {
    if matches!(character, '"' | '\\') {
        text.push('\\');
    }
    push_escaped(text, character);
}

fn push_escaped(text: &mut String, character: char) {
    match character {
        '\n' | '\r' | '\t' => text.extend(character.escape_default()),
        '\0'..='\x1f' | '\x7f' => push_byte(text, character as u8),
        // C1 controls, line and paragraph separators, and the marks that reorder text.
        '\u{80}'..='\u{9f}'
        | '\u{61c}'
        | '\u{200e}'
        | '\u{200f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}' => {
            text.extend(character.escape_unicode());
        }
        _ => text.push(character),
    }
}

fn push_byte(text: &mut String, byte: u8) {
    *text += &format!("\\x{byte:02x}");
}
