//! Source text that a profile carries.

use serde::{Deserialize, Serialize};

/// Some consecutive lines of a source file, around one that a cause names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Source {
    /// The file, as stack frames name it.
    pub file: String,
    /// The number of the first line, counted from 1.
    pub first_line: u32,
    /// The lines, without their endings.
    pub lines: Vec<String>,
}
