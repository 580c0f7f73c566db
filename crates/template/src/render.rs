//! Shows what the recorder captured.

use crate::quote::{escape, quote, quote_binary, unquoted};
use crate::{Read, Transform};

pub(crate) const UNKNOWN: &str = "?";

/// What the recorder got for one [`Read`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Captured {
    /// Nothing, as for the return value of a call that never returned. Prints as `?`.
    Missing,
    /// The value of a scalar read. Bits outside the read's mask are ignored.
    Scalar(u64),
    /// A pointer on the way was null.
    Null,
    /// This address could not be read.
    Unreadable(u64),
    /// What a text or bytes read found.
    Text {
        /// The bytes, without a terminating NUL.
        bytes: Vec<u8>,
        /// There were more than these.
        cut: bool,
    },
}

/// How a captured value is shown. A number is as wide as the mask of its [`Read`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// In decimal, as two's complement.
    Signed,
    /// In decimal.
    Unsigned,
    /// As a single- or double-precision number.
    Float,
    /// As `true` or `false`.
    Bool,
    /// In hexadecimal.
    Hex,
    /// In single quotes: a byte, or a code point if it is wider.
    Char,
    /// By name, or in decimal if the number has none.
    Enum {
        /// Whether a number without a name can be negative.
        signed: bool,
        /// Each enumerator's number and name.
        names: Vec<(u64, String)>,
    },
    /// As the number of items in a collection: `[len 3]`.
    Length,
    /// As text in double quotes.
    Str,
    /// The same without the quotes.
    Unquoted,
    /// In double quotes, for an array of this many characters, which lacks a NUL when it is full.
    CharArray(usize),
    /// In double quotes, with everything but ASCII escaped.
    Bytes,
}

impl Format {
    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Str | Self::Unquoted | Self::CharArray(_) | Self::Bytes)
    }

    pub(crate) fn is_count(&self) -> bool {
        matches!(self, Self::Signed | Self::Unsigned | Self::Length)
    }
}

impl Captured {
    pub(crate) fn show(&self, read: &Read, format: &Format) -> String {
        match (self, format) {
            (Self::Null, _) => "null".to_owned(),
            (Self::Unreadable(address), _) => format!("<unreadable {address:#x}>"),
            (Self::Text { bytes, .. }, &Format::CharArray(len)) if bytes.len() >= len => {
                quote(&read.text_key(&bytes[..len]), false)
            }
            (Self::Text { bytes, cut }, Format::Str | Format::CharArray(_)) => quote(&read.text_key(bytes), *cut),
            (Self::Text { bytes, cut }, Format::Unquoted) => unquoted(&read.text_key(bytes), *cut),
            (Self::Text { bytes, cut }, Format::Bytes) => quote_binary(&read.text_key(bytes), *cut),
            (Self::Scalar(bits), _) if read.mask != 0 => scalar(*bits, read, format),
            (Self::Missing | Self::Scalar(_) | Self::Text { .. }, _) => UNKNOWN.to_owned(),
        }
    }
}

fn scalar(bits: u64, read: &Read, format: &Format) -> String {
    let (number, width) = (read.scalar_key(bits) >> read.mask.trailing_zeros(), read.mask.count_ones());
    let spare = 64 - width;
    let signed = (number << spare).cast_signed() >> spare;
    match format {
        _ if read.transform == Some(Transform::Pow2) => match number {
            _ if *format == Format::Signed && signed < 0 => "<0".to_owned(),
            0 | 1 => number.to_string(),
            _ => format!("{number}..{}", number | (number - 1)),
        },
        Format::Signed => signed.to_string(),
        Format::Unsigned => number.to_string(),
        Format::Bool => (number != 0).to_string(),
        Format::Hex => format!("{number:#x}"),
        Format::Float if width == 32 => float(f32::from_bits(number as u32)),
        Format::Float => float(f64::from_bits(number)),
        Format::Length => format!("[len {number}]"),
        Format::Char => match u32::try_from(number).ok().and_then(char::from_u32) {
            Some(character @ ('\'' | '\\')) => format!("'\\{character}'"),
            Some(character) if width > 8 || character.is_ascii() => format!("'{}'", escape(&character.to_string())),
            _ => format!("'\\x{number:02x}'"),
        },
        Format::Enum { signed: is_signed, names } => {
            let name = names.iter().find(|(value, _)| value << spare == number << spare);
            name.map_or_else(
                || if *is_signed { signed.to_string() } else { number.to_string() },
                |(_, name)| escape(name),
            )
        }
        Format::Str | Format::Unquoted | Format::CharArray(_) | Format::Bytes => UNKNOWN.to_owned(),
    }
}

/// The shortest digits that read back the same. `Debug` is used because `Display` spells out every zero of 1e300.
fn float(number: impl std::fmt::Debug) -> String {
    let text = format!("{number:?}");
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}
