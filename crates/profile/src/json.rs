//! The profile as JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::error::Category;
use serde_json::ser::Formatter;

use crate::escape::{acts_on_terminal, escape};
use crate::model::{FORMAT, Profile};
use crate::validate;

/// The largest profile that is read, in bytes: 1 GiB.
pub const MAX_SIZE: u64 = 1 << 30;

/// Why some bytes are not a profile that can be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// There is nothing but white space.
    #[error("it is empty; record a profile with `slowcall run`")]
    Empty,
    /// The JSON stops before its end.
    #[error("it is cut off before its end; copy the whole file again, or record a new profile")]
    CutOff,
    /// It is some other kind of file.
    #[error("it is not a slowcall profile; give the JSON file that `slowcall run` saved (slowcall.json by default)")]
    Foreign,
    /// Its format is higher than [`FORMAT`].
    #[error("it has format {0}, and this slowcall reads up to format {FORMAT}; use a newer slowcall")]
    NewerFormat(u64),
    /// It is larger than [`MAX_SIZE`].
    #[error("it is over the limit of {} GiB; record fewer functions or use a smaller --keep", MAX_SIZE >> 30)]
    TooLarge,
    /// It is a profile, but its syntax, a field's type, an id or a list's length is wrong.
    #[error("it is damaged: {0}; restore the original file, or record a new profile")]
    Damaged(String),
}

impl Profile {
    /// Reads a profile from JSON in UTF-8 or UTF-16, with or without a byte order mark. Unknown fields are ignored.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, ParseError> {
        let bytes = json.as_ref();
        if bytes.len() as u64 > MAX_SIZE {
            return Err(ParseError::TooLarge);
        }
        let json = to_utf8(bytes);
        match json.trim_ascii_start().first() {
            None => return Err(ParseError::Empty),
            Some(b'{') => {}
            Some(_) => return Err(ParseError::Foreign),
        }
        let mut profile = serde_json::from_slice(&json).map_err(|error| diagnose(&json, &error))?;
        validate::ids(&profile).map_err(ParseError::Damaged)?;
        validate::lengths(&profile).map_err(ParseError::Damaged)?;
        profile.supply_missing_causes();
        Ok(profile)
    }

    /// The profile as JSON, with a line for each function and path. It is safe to print on a terminal.
    pub fn to_json(&self) -> String {
        to_string(self)
    }
}

/// JSON that is safe to print on a terminal, with a line for each member of the top two levels.
pub(crate) fn to_string(value: &impl Serialize) -> String {
    let mut json = Vec::new();
    value
        .serialize(&mut serde_json::Serializer::with_formatter(&mut json, Layout::default()))
        .expect("every key is a string, and writing to memory can't fail");
    json.push(b'\n');
    String::from_utf8(json).expect("JSON is written as UTF-8")
}

/// Whether the first bytes of a file already rule out a profile.
pub(crate) fn starts_foreign(head: &[u8]) -> bool {
    to_utf8(head).trim_ascii_start().first().is_some_and(|&first| first != b'{')
}

/// Windows PowerShell saves redirected output as UTF-16, and Notepad may add a byte order mark.
pub(crate) fn to_utf8(bytes: &[u8]) -> Cow<'_, [u8]> {
    let (rest, unit): (_, fn([u8; 2]) -> u16) = match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => return Cow::Borrowed(rest),
        [0xff, 0xfe, rest @ ..] => (rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => (rest, u16::from_be_bytes),
        [b'{', 0, ..] => (bytes, u16::from_le_bytes),
        [0, b'{', ..] => (bytes, u16::from_be_bytes),
        _ => return Cow::Borrowed(bytes),
    };
    let characters = char::decode_utf16(rest.as_chunks().0.iter().copied().map(unit));
    let text: String = characters.map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
    Cow::Owned(text.into_bytes())
}

/// Looks again at JSON that did not fit the model, since a newer or foreign file may fail on any field.
fn diagnose(json: &[u8], error: &serde_json::Error) -> ParseError {
    #[derive(Deserialize)]
    struct Outline {
        format: u64,
        functions: Option<IgnoredAny>,
    }
    let damaged = |error: &serde_json::Error| ParseError::Damaged(brief(error));
    match serde_json::from_slice::<Outline>(json) {
        Ok(outline) if outline.format > FORMAT.into() => ParseError::NewerFormat(outline.format),
        Ok(outline) if outline.format == 0 || outline.functions.is_none() => ParseError::Foreign,
        Ok(_) => damaged(error),
        Err(error) => match error.classify() {
            Category::Eof => ParseError::CutOff,
            Category::Data => ParseError::Foreign,
            Category::Syntax | Category::Io => damaged(&error),
        },
    }
}

/// The parser quotes the offending value, which may be of any length and hold anything.
fn brief(error: &serde_json::Error) -> String {
    const LONGEST: usize = 160;
    let message = error.to_string();
    match message.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}... at line {} column {}", escape(&message[..end]), error.line(), error.column()),
        None => escape(&message).into_owned(),
    }
}

/// Breaks lines only at the top two levels. Full indentation would give each histogram bucket five lines.
#[derive(Default)]
struct Layout {
    depth: usize,
    /// The innermost open array or object has no member yet.
    empty: bool,
}

impl Layout {
    const BROKEN_LEVELS: usize = 2;

    fn open<W: ?Sized + Write>(&mut self, writer: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth += 1;
        self.empty = true;
        writer.write_all(bracket)
    }

    fn member<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        if !std::mem::take(&mut self.empty) {
            writer.write_all(b",")?;
        }
        if self.depth <= Self::BROKEN_LEVELS { self.break_line(writer) } else { Ok(()) }
    }

    fn close<W: ?Sized + Write>(&mut self, writer: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth -= 1;
        if !std::mem::take(&mut self.empty) && self.depth < Self::BROKEN_LEVELS {
            self.break_line(writer)?;
        }
        writer.write_all(bracket)
    }

    fn break_line<W: ?Sized + Write>(&self, writer: &mut W) -> io::Result<()> {
        write!(writer, "\n{:indent$}", "", indent = 2 * self.depth)
    }
}

impl Formatter for Layout {
    fn begin_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b"[")
    }

    fn begin_array_value<W: ?Sized + Write>(&mut self, writer: &mut W, _first: bool) -> io::Result<()> {
        self.member(writer)
    }

    fn end_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b"]")
    }

    fn begin_object<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b"{")
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, writer: &mut W, _first: bool) -> io::Result<()> {
        self.member(writer)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(if self.depth <= Self::BROKEN_LEVELS { b": " } else { b":" })
    }

    fn end_object<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b"}")
    }

    /// JSON itself escapes only the controls below U+0020.
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        let mut written = 0;
        for (offset, character) in fragment.char_indices().filter(|&(_, character)| acts_on_terminal(character)) {
            write!(writer, "{}\\u{:04x}", &fragment[written..offset], u32::from(character))?;
            written = offset + character.len_utf8();
        }
        writer.write_all(&fragment.as_bytes()[written..])
    }
}
