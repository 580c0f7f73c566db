//! Shows what the recorder captured.

use crate::hole::Type;
use crate::quote::{quote, quote_binary};

/// What the recorder got for one [`Read`](crate::Read).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Captured {
    /// Nothing, as for the return value of a call that never returned. Prints as `?`.
    Missing,
    /// The value of a scalar read. Bits beyond the hole's type are ignored.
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

impl Captured {
    pub(crate) fn show(&self, kind: Type) -> String {
        match (self, kind) {
            (Self::Null, _) => "null".to_owned(),
            (Self::Unreadable(address), _) => format!("<unreadable {address:#x}>"),
            (Self::Text { bytes, cut }, Type::Str) => quote(bytes, *cut),
            (Self::Text { bytes, cut }, Type::Bytes) => quote_binary(bytes, *cut),
            // A register holds garbage above a narrow argument, so each type looks only at its own bits.
            (Self::Scalar(bits), Type::Signed { bytes }) => {
                let spare = 64 - 8 * bytes;
                ((bits << spare).cast_signed() >> spare).to_string()
            }
            (Self::Scalar(bits), Type::Unsigned { bytes }) => (bits & (u64::MAX >> (64 - 8 * bytes))).to_string(),
            (Self::Scalar(bits), Type::Bool) => (*bits as u8 != 0).to_string(),
            (Self::Scalar(bits), Type::Hex) => format!("{bits:#x}"),
            (Self::Scalar(bits), Type::F32) => float(f32::from_bits(*bits as u32)),
            (Self::Scalar(bits), Type::F64) => float(f64::from_bits(*bits)),
            (Self::Missing | Self::Scalar(_) | Self::Text { .. }, _) => "?".to_owned(),
        }
    }
}

/// The shortest digits that read back the same. `Debug` is used because `Display` spells out every zero of 1e300.
fn float(number: impl std::fmt::Debug) -> String {
    let text = format!("{number:?}");
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}
