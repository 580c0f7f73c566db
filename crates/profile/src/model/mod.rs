//! What a profile holds. Field names are those of the saved JSON, except that `self_time` is saved as `self`.

mod call;
mod function;
mod gap;
mod histogram;
mod inside;
mod late;
mod registers;
mod source;
mod thread;
mod version;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::call::{Await, Child, InFlight, Os, Outcome, Span, WorstCall};
pub(crate) use self::function::CostKind;
pub use self::function::{Function, Group, Inlined, Kind, Role};
pub use self::gap::Gap;
pub use self::histogram::{Bucket, Histogram};
pub use self::inside::{Inside, InsideStack, Lock, Relation, Slice, StackFrame, ThreadState, WaitedFor};
pub use self::late::{Cause, Late, Moment};
pub use self::source::Source;
pub use self::thread::{Thread, ThreadFunction};
pub use self::version::FORMAT;
use self::version::FormatTag;

/// The name of the path that holds the calls for which the tree had no room.
pub const OVERFLOW: &str = "_overflow";

/// Everything that was recorded in one run.
///
/// A function's figures and a call's cost are in that function's [`unit`](Function::unit). Every other time is in wall
/// nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    format: FormatTag,
    /// The program and its arguments.
    #[serde(default)]
    pub command: Vec<String>,
    /// The name of the machine.
    #[serde(default)]
    pub host: String,
    /// When recording began, in Unix nanoseconds.
    #[serde(default)]
    pub started: u64,
    /// How long recording lasted.
    #[serde(default)]
    pub duration: u64,
    /// Worst calls older than this had expired.
    #[serde(default)]
    pub window: Option<u64>,
    /// The program's exit status, or 128+N for signal N. Absent if it had not ended.
    #[serde(default)]
    pub exit_status: Option<i32>,
    /// What the profiler estimates that it cost.
    #[serde(default)]
    pub overhead: Overhead,
    /// Present if the active paths were also sampled.
    #[serde(default)]
    pub sampling: Option<Sampling>,
    /// Warnings for the user, each a sentence or two.
    #[serde(default)]
    pub notes: Vec<String>,
    /// What to do next, as a sentence that leads to `next_command`. Only a profile of stalls has one.
    #[serde(default)]
    pub next_step: String,
    /// The command that does it.
    #[serde(default)]
    pub next_command: String,
    /// How often the frame API was misused, by reason.
    #[serde(default)]
    pub misuse: BTreeMap<String, u64>,
    /// One for each name, module and sampler, over all threads and processes.
    pub functions: Vec<Function>,
    /// The call tree, one row for each node, in any order.
    #[serde(default)]
    pub paths: Vec<CallPath>,
    /// The innermost open call of each thread that was busy when the profile was taken.
    #[serde(default)]
    pub in_flight: Vec<InFlight>,
    /// Functions that were asked for but not hooked.
    #[serde(default)]
    pub skipped: Vec<Skipped>,
    /// Figures for each thread.
    #[serde(default)]
    pub threads: Vec<Thread>,
    /// The source lines around those that the causes name.
    #[serde(default)]
    pub sources: Vec<Source>,
}

/// The profiler's estimate of its own cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Overhead {
    /// The cost of timing one hooked call, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<CallOverhead>,
    /// The cost of timing one frame, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<CallOverhead>,
}

impl Overhead {
    fn is_unknown(&self) -> bool {
        self.hook.is_none() && self.frame.is_none()
    }

    /// The cost of timing one call of this kind, if known.
    pub fn of(&self, kind: Kind) -> Option<CallOverhead> {
        match kind {
            Kind::Hook => self.hook,
            Kind::Frame => self.frame,
            Kind::Stall | Kind::Span => None,
        }
    }
}

/// The cost of timing one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CallOverhead {
    /// The whole cost, in picoseconds.
    pub total_ps: u64,
    /// The part of it that falls inside the call's own measured time, in picoseconds.
    pub inside_ps: u64,
}

/// How the active paths were sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sampling {
    /// The time between two looks.
    pub interval: u64,
    /// How many times the sampler looked.
    pub ticks: u64,
}

/// A node of the call tree. Its times are wall time.
///
/// Only finished calls add to `total`, so a parent that is still open can have a smaller total than its children.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CallPath {
    /// The names from the root down to this node.
    pub path: Vec<String>,
    /// The function behind each name. `None` where the profile has no such function: for [`OVERFLOW`], and for callers
    /// and callees that a filter left out.
    pub ids: Vec<Option<u32>>,
    /// How often the node was entered.
    pub calls: u64,
    /// Time in it, with its children.
    pub total: u64,
    /// Time in it, without its children.
    #[serde(rename = "self")]
    pub self_time: u64,
    /// How often the sampler found it innermost.
    pub samples: u64,
}

impl CallPath {
    /// Each name with its id, from the root down.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (&str, Option<u32>)> {
        self.path.iter().enumerate().map(|(depth, name)| (name.as_str(), self.ids.get(depth).copied().flatten()))
    }
}

/// A function that was asked for but not hooked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Skipped {
    /// Its name as written in source.
    pub name: String,
    /// The name of the file that holds its code.
    pub module: String,
    /// Why, and what the user can do. Reports group functions whose reasons are equal.
    pub reason: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
