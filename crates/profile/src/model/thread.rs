//! Figures for each thread.

use serde::{Deserialize, Serialize};

use super::is_default;

/// The figures of one thread, or of several that used the same memory in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Thread {
    /// Its process.
    pub pid: u32,
    /// Its id.
    pub tid: u32,
    /// Its name. Empty if unknown.
    pub name: String,
    /// How many threads shared this row.
    pub threads: u64,
    /// The functions that it called.
    pub functions: Vec<ThreadFunction>,
}

/// One thread's share of a function, in that function's unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ThreadFunction {
    /// The function's id.
    pub id: u32,
    /// How often the thread entered it.
    pub calls: u64,
    /// The cost of those calls.
    pub total: u64,
    /// The cost of the costliest.
    pub max: u64,
    /// What the costliest was working on.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub worst_description: String,
    /// Lower for a thread that first entered the function sooner.
    #[serde(skip_serializing_if = "is_default")]
    pub order: u64,
    /// One of its calls finished on this thread with no profiled caller.
    #[serde(skip_serializing_if = "is_default")]
    pub root: bool,
    /// The id of the direct callee with the highest total on this thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dearest_child: Option<u32>,
}
