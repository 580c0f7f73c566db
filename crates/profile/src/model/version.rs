//! The version of the saved format.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The version of the saved format that this build writes, and the highest that it reads.
pub const FORMAT: u32 = 1;

/// The `format` field. It is always saved as [`FORMAT`], and no other number is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct FormatTag;

impl Serialize for FormatTag {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(FORMAT)
    }
}

impl<'de> Deserialize<'de> for FormatTag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            FORMAT => Ok(Self),
            other => Err(D::Error::custom(format_args!("format {other} is not supported"))),
        }
    }
}
