//! What a profile holds. Field names are those of the saved JSON, except that `self_time` is saved as `self`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Histogram;
use crate::json::FormatTag;

/// The version of the saved format that this build writes, and the highest that it reads.
pub const FORMAT: u32 = 1;

/// The name of the path that holds the calls for which the tree had no room.
pub const OVERFLOW: &str = "_overflow";

/// Everything that was recorded in one run.
///
/// A function's figures and a call's cost are in that function's [`unit`](Function::unit). Every other time is in wall
/// nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The program's exit status, or 128+N for signal N. Absent if it had not ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<i32>,
    /// What the profiler estimates that it cost.
    #[serde(default, skip_serializing_if = "Overhead::is_unknown")]
    pub overhead: Overhead,
    /// Present if the active paths were also sampled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    /// Warnings for the user, each a sentence or two.
    #[serde(default)]
    pub notes: Vec<String>,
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

/// How a function's calls were noticed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Its machine code was patched.
    #[default]
    Hook,
    /// The program bracketed it with enter and leave.
    Frame,
}

/// A hooked function or a named frame. The default is measured by the `wall` sampler, in `ns`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Function {
    /// Unique in the profile. Paths and threads refer to it.
    pub id: u32,
    /// How its calls were noticed.
    pub kind: Kind,
    /// Its name as written in source.
    pub name: String,
    /// The name of the file that holds its code. Empty for a frame.
    pub module: String,
    /// Other names for the same address, whose calls are counted here too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// It is the body of an `async fn`, so each call is one poll.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub per_poll: bool,
    /// What measures and ranks its calls.
    pub sampler: String,
    /// The sampler's unit. Reports scale `ns` and `bytes`, and print any other after the number.
    pub unit: String,
    /// Every entry, exactly.
    pub calls: u64,
    /// The calls that were left by an exception, a panic, `longjmp` or thread exit.
    pub unwound: u64,
    /// The calls that were counted but not measured.
    pub untimed: u64,
    /// The untimed calls by reason, such as `too_deep`. The keys are stable.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub untimed_reasons: BTreeMap<String, u64>,
    /// Present if the compiler also inlined it, which leaves the count incomplete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inlined: Option<Inlined>,
    /// The cost of all its calls. Recursion counts once.
    pub total: u64,
    /// Wall time in it but not in a profiled callee, whatever the sampler.
    #[serde(rename = "self")]
    pub self_time: u64,
    /// The cost of the cheapest call, exactly.
    pub min: u64,
    /// The median cost.
    pub p50: u64,
    /// The 90th percentile.
    pub p90: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The 99.9th percentile.
    pub p999: u64,
    /// The cost of the dearest call, exactly.
    pub max: u64,
    /// Its dearest calls, dearest first.
    pub worst: Vec<WorstCall>,
    /// The costs of all measured calls.
    pub histogram: Histogram,
}

impl Default for Function {
    fn default() -> Self {
        Self {
            id: 0,
            kind: Kind::default(),
            name: String::new(),
            module: String::new(),
            aliases: Vec::new(),
            per_poll: false,
            sampler: "wall".to_owned(),
            unit: "ns".to_owned(),
            calls: 0,
            unwound: 0,
            untimed: 0,
            untimed_reasons: BTreeMap::new(),
            inlined: None,
            total: 0,
            self_time: 0,
            min: 0,
            p50: 0,
            p90: 0,
            p99: 0,
            p999: 0,
            max: 0,
            worst: Vec::new(),
            histogram: Histogram::default(),
        }
    }
}

impl Function {
    /// Sets `p50` to `p999` from the histogram, kept within `min` and `max`, which must already be set.
    pub fn fill_percentiles(&mut self) {
        [self.p50, self.p90, self.p99, self.p999] = [0.5, 0.9, 0.99, 0.999]
            .map(|fraction| self.histogram.percentile_within(fraction, self.min, self.max).unwrap_or(0));
    }

    /// Whether any call has a cost. If none has, its figures are zero for want of a measurement.
    pub(crate) fn is_measured(&self) -> bool {
        self.max > 0 || self.total > 0 || !self.worst.is_empty() || !self.histogram.buckets().is_empty()
    }

    pub(crate) fn timed_calls(&self) -> u64 {
        self.calls.saturating_sub(self.untimed)
    }
}

/// Where the compiler copied a function into its callers. Those calls can't be seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Inlined {
    /// How many inlined copies there are.
    pub copies: u64,
    /// Functions that hold a copy; perhaps not all of them.
    pub into: Vec<String>,
    /// How to keep it out of line, as a sentence.
    pub hint: String,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It returned to its caller.
    #[default]
    Returned,
    /// It was left by an exception, a panic, `longjmp` or thread exit.
    Unwound,
}

/// One of a function's dearest calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WorstCall {
    /// What it cost, in the function's unit.
    pub cost: u64,
    /// What it was working on. Empty if nothing describes it.
    pub description: String,
    /// Its first argument registers at entry.
    #[serde(with = "crate::registers", skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<u64>,
    /// How it ended.
    pub outcome: Outcome,
    /// The profiled calls that were open, outermost first, ending with this one.
    pub path: Vec<String>,
    /// The process that made it.
    pub pid: u32,
    /// The thread that made it.
    pub tid: u32,
    /// When it began, in Unix nanoseconds.
    pub started: u64,
    /// The descriptions of the open calls above it, outermost first.
    pub context: Vec<String>,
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

/// A call that had not ended when the profile was taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct InFlight {
    /// The open calls, outermost first, ending with this one.
    pub path: Vec<String>,
    /// What it was working on. Empty if nothing describes it.
    pub description: String,
    /// Its first argument registers at entry.
    #[serde(with = "crate::registers", skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<u64>,
    /// The descriptions of the open calls above it, outermost first.
    pub context: Vec<String>,
    /// How long it had been running.
    pub elapsed: u64,
    /// The process that made it.
    pub pid: u32,
    /// The thread that made it.
    pub tid: u32,
}

/// A function that was asked for but not hooked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ThreadFunction {
    /// The function's id.
    pub id: u32,
    /// How often the thread entered it.
    pub calls: u64,
    /// The cost of those calls.
    pub total: u64,
    /// The cost of the dearest.
    pub max: u64,
}
