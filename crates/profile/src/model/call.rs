//! Single calls: the worst, and those in flight.

use serde::{Deserialize, Serialize, Serializer};

use super::{Gap, Inside, InsideStack, StackFrame, WaitedFor, is_default};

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

/// One of a function's costliest calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WorstCall {
    /// What it cost, in the function's unit.
    pub cost: u64,
    /// What it was working on. Empty if nothing describes it.
    pub description: String,
    /// Its first argument registers at entry.
    #[serde(with = "super::registers", skip_serializing_if = "Vec::is_empty")]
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
    /// Its wall time, when the cost is something else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed: Option<u64>,
    /// Wall time in it but not in a profiled callee.
    #[serde(rename = "self", skip_serializing_if = "Option::is_none")]
    pub self_time: Option<u64>,
    /// Time in `--idle` functions, which was taken off the cost.
    #[serde(skip_serializing_if = "is_default")]
    pub idle: u64,
    /// For an async frame, the wall time that it spent being polled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy: Option<u64>,
    /// For an async frame, how often it was polled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub polls: Option<u64>,
    /// It was its process's first call of the function.
    #[serde(skip_serializing_if = "is_default")]
    pub first_call: bool,
    /// The profiled functions that this very call called directly, costliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Child>,
    /// The longer of the calls nested in it, in any order. They nest strictly.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Span>,
    /// For a span, the longest times between two of its steps, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// For an async frame, the nested frames at which it was suspended, longest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaits: Vec<Await>,
    /// What the system counted for its thread while it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<Os>,
    /// Its callers, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<StackFrame>,
    /// What its thread was seen to do, if the call ran for long enough to be sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<Inside>,
    /// The thread that kept it waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_for: Option<WaitedFor>,
    /// Why it was slow, as [`Profile::explain`](super::Profile::explain) puts it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
    /// The cause alone, formatted. Empty if none was found, and `None` if none was looked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
    /// In a merged profile, the profile that it came from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub origin: String,
}

impl WorstCall {
    /// Whether two records of one function are of the same call. A cause's copy may have fewer stacks.
    pub(crate) fn is_same_call(&self, other: &Self) -> bool {
        let numbers = |call: &Self| (call.pid, call.tid, call.started, call.cost);
        numbers(self) == numbers(other) && self.origin == other.origin && self.description == other.description
    }

    /// Whether another call made it, directly or not.
    pub(crate) fn is_inside(&self, outer: &Self) -> bool {
        let is_same_thread = (outer.pid, outer.tid, &outer.origin) == (self.pid, self.tid, &self.origin);
        let began_during = self.started.checked_sub(outer.started).is_some_and(|offset| offset < outer.cost);
        is_same_thread && began_during && self.path.len() > outer.path.len() && self.path.starts_with(&outer.path)
    }

    /// Its cause, for reports that show the cost by itself.
    pub(crate) fn cause(&self) -> Option<&str> {
        self.cause.as_deref().filter(|cause| !cause.is_empty())
    }
}

/// What one worst call spent in a function that it called directly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Child {
    /// The callee's name.
    pub name: String,
    /// The callee's id, if the profile has that function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u32>,
    /// How often this call called it.
    pub calls: u64,
    /// The wall time of those calls.
    pub total: u64,
    /// The mean of `calls` over the function's other calls, without their outliers.
    #[serde(serialize_with = "finite")]
    pub usual_calls: f64,
    /// The mean of `total` over the function's other calls, without their outliers.
    pub usual_total: u64,
}

/// JSON would hold the mean of no calls as `null`, which could not be read again.
fn finite<S: Serializer>(mean: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(if mean.is_finite() { *mean } else { 0.0 })
}

/// A call nested in a worst call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Span {
    /// The function's name.
    pub name: String,
    /// How far down it is. A direct child has depth 1.
    pub depth: u32,
    /// When it began, after the start of the worst call.
    pub start: u64,
    /// Its wall time.
    pub duration: u64,
}

/// How long one async call was suspended at a nested frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Await {
    /// The frames from the one that the call awaited down to this one.
    pub path: Vec<String>,
    /// The time that is known to be down to it. Paths of one length never share a moment.
    pub time: u64,
    /// How many of the frame's calls that time was in.
    pub waits: u64,
    /// Those calls were dropped unfinished.
    #[serde(skip_serializing_if = "is_default")]
    pub cancelled: bool,
}

/// What the system counted for a thread during one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Os {
    /// Time on a CPU, in user and kernel mode.
    pub cpu: u64,
    /// How often the thread gave up the CPU to wait.
    pub voluntary_switches: u64,
    /// How often it was taken off the CPU.
    pub involuntary_switches: u64,
    /// Page faults that needed no I/O.
    pub minor_faults: u64,
    /// Page faults that needed I/O.
    pub major_faults: u64,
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
    #[serde(with = "super::registers", skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<u64>,
    /// The descriptions of the open calls above it, outermost first.
    pub context: Vec<String>,
    /// How long it had been running.
    pub elapsed: u64,
    /// The process that made it.
    pub pid: u32,
    /// The thread that made it.
    pub tid: u32,
    /// When it began, in Unix nanoseconds. Zero if no clock was read.
    #[serde(skip_serializing_if = "is_default")]
    pub started: u64,
    /// For a span, the time since its latest step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
    /// What its thread has been seen to do so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<Inside>,
    /// Where its thread was last seen, with the time that it has been there without a break.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<InsideStack>,
    /// The thread that keeps it waiting there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_for: Option<WaitedFor>,
    /// That in words, as [`Profile::explain`](super::Profile::explain) puts it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
}
