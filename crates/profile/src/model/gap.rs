//! The parts of a span.

use serde::{Deserialize, Serialize};

use super::is_default;

/// The time from one step of a span to the next. What is neither `running` nor `waiting` could have been either.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Gap {
    /// The step before it.
    pub from: String,
    /// The step after it. Empty if that has yet to come.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub to: String,
    /// When it began, after the start of the span.
    pub start: u64,
    /// Its wall time.
    pub duration: u64,
    /// The least time on a CPU of a thread that took both steps, and none of any span between them.
    #[serde(skip_serializing_if = "is_default")]
    pub running: u64,
    /// The least time for which the thread of neither step was on a CPU.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: u64,
}
