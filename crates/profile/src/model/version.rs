//! The version of the saved format, which follows from what a profile holds.

use serde::de::Error;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Profile;

/// The highest version of the saved format that this build writes and reads.
pub const FORMAT: u32 = 2;

/// The `format` field as it is read: any number up to [`FORMAT`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct FormatTag;

impl<'de> Deserialize<'de> for FormatTag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            1..=FORMAT => Ok(Self),
            other => Err(D::Error::custom(format_args!("format {other} is not supported"))),
        }
    }
}

impl Profile {
    /// The lowest format that holds it, so that older readers open whatever they can.
    fn lowest_format(&self) -> u32 {
        if self.functions.iter().all(|function| function.kind.is_in_tree()) { 1 } else { 2 }
    }
}

// It is written out because a derived field can't depend on the others.
impl Serialize for Profile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        macro_rules! fields {
            ($($field:ident $(if $is_saved:expr)?,)*) => {{
                let Self { format: FormatTag, $($field,)* } = self;
                let count = 1 $(+ usize::from(true $(&& $is_saved)?))*;
                let mut saved = serializer.serialize_struct("Profile", count)?;
                saved.serialize_field("format", &self.lowest_format())?;
                $(if true $(&& $is_saved)? {
                    saved.serialize_field(stringify!($field), $field)?;
                })*
                saved.end()
            }};
        }
        fields!(
            command,
            host,
            started,
            duration,
            window if self.window.is_some(),
            exit_status if self.exit_status.is_some(),
            overhead if !self.overhead.is_unknown(),
            sampling if self.sampling.is_some(),
            notes,
            next_step if !self.next_step.is_empty(),
            next_command if !self.next_command.is_empty(),
            misuse,
            functions,
            paths,
            in_flight,
            skipped,
            threads,
            sources if !self.sources.is_empty(),
        )
    }
}
