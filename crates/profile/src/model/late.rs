//! A function's late calls, counted by cause.

use serde::{Deserialize, Serialize};

use super::{Inside, WorstCall, is_default};

/// The calls of a function that took much longer than its usual ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Late {
    /// The cost above which a call was late, when the profile was taken. In a merged profile, the highest.
    pub threshold: u64,
    /// How many calls were late.
    pub calls: u64,
    /// Their cost.
    pub total: u64,
    /// In a merged profile, the timed calls of the runs in which nobody watched for late ones.
    #[serde(skip_serializing_if = "is_default")]
    pub unwatched: u64,
}

/// The late calls of one function that share a cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cause {
    /// The cause, without figures.
    pub why: String,
    /// How many calls had it.
    pub calls: u64,
    /// Their cost.
    pub total: u64,
    /// The cost of the costliest.
    pub max: u64,
    /// The calls differ in the file, peer, lock or thread that they waited for, so `why` names none.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) varied: bool,
    /// The costliest call. Absent for calls that came too fast to be examined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst: Option<WorstCall>,
    /// The stacks inside all its calls, added up. With the unseen time they make up `total`. It has no slices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<Inside>,
    /// When its calls came, in order. Of very many calls, these are the costliest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moments: Vec<Moment>,
}

/// What is kept of each late call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Moment {
    /// When it began, in Unix nanoseconds.
    pub started: u64,
    /// What it cost.
    pub cost: u64,
    /// The thread that made it.
    #[serde(skip_serializing_if = "is_default")]
    pub tid: u32,
    /// What it was working on. Empty if nothing describes it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
}
