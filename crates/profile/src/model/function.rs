//! A function's figures over all its calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cause, Histogram, Late, StackFrame, WorstCall, is_default};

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
    /// Each call is a thread's stretch of work between two idle waits of one loop.
    Stall,
    /// Each call runs from one function to another, on any threads.
    Span,
}

impl Kind {
    /// Whether its calls nest on a thread's stack, and so have paths.
    pub fn is_in_tree(self) -> bool {
        matches!(self, Self::Hook | Self::Frame)
    }
}

/// Why a function was recorded. All but the chosen are recorded only inside chosen functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The user asked for it.
    #[default]
    Chosen,
    /// `--depth` found it under a chosen function.
    Callee,
    /// It is one of the blocking calls of `--waits`.
    Wait,
    /// `--idle` names it, so its time is taken off its callers' costs.
    Idle,
}

/// How a function's costs relate to the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CostKind {
    /// They grow for as long as the call is open.
    WallTime,
    /// They grow while its thread is on a CPU.
    CpuTime,
    /// They count something else, such as allocations.
    Other,
}

/// A hooked function, a named frame, a loop or a span. The default is measured by the `wall` sampler, in `ns`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Function {
    /// Unique in the profile. Paths and threads refer to it.
    pub id: u32,
    /// How its calls were noticed.
    pub kind: Kind,
    /// Why it was recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub role: Role,
    /// Its name as written in source.
    pub name: String,
    /// The name of the file that holds its code. Empty for a frame.
    pub module: String,
    /// Other names for the same address, whose calls are counted here too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// It is the body of an `async fn` or a C++ coroutine, so each call is one poll.
    #[serde(skip_serializing_if = "is_default")]
    pub per_poll: bool,
    /// For a stall: its loop has no clients, and wakes rarely or by a timer. Reports list it after the others.
    #[serde(skip_serializing_if = "is_default")]
    pub background: bool,
    /// For a stall, the callers of its loop's wait, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits_in: Vec<StackFrame>,
    /// What measures and ranks its calls.
    pub sampler: String,
    /// What to know about how that sampler worked on this machine, as a sentence.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub sampler_note: String,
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
    /// How many indirect call sites in it `--depth` could not follow.
    #[serde(skip_serializing_if = "is_default")]
    pub unfollowed_calls: u64,
    /// The cost of all its calls. Recursion counts once.
    pub total: u64,
    /// Wall time in it but not in a profiled callee, whatever the sampler.
    #[serde(rename = "self")]
    pub self_time: u64,
    /// For an async frame, the wall time that all its calls spent being polled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy: Option<u64>,
    /// For an async frame, how often its calls were polled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub polls: Option<u64>,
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
    /// The cost of the costliest call, exactly.
    pub max: u64,
    /// How many of its calls were late. Absent if nobody watched for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late: Option<Late>,
    /// The causes of all those calls, costliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    /// Its costliest calls, costliest first.
    pub worst: Vec<WorstCall>,
    /// Its calls by the key of `--by`, in any order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
    /// The calls that are in no group, because their key found no room or was evicted. Its key is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ungrouped: Option<Group>,
    /// The costs of all measured calls.
    pub histogram: Histogram,
}

impl Default for Function {
    fn default() -> Self {
        Self {
            id: 0,
            kind: Kind::default(),
            role: Role::default(),
            name: String::new(),
            module: String::new(),
            aliases: Vec::new(),
            per_poll: false,
            background: false,
            waits_in: Vec::new(),
            sampler: "wall".to_owned(),
            sampler_note: String::new(),
            unit: "ns".to_owned(),
            calls: 0,
            unwound: 0,
            untimed: 0,
            untimed_reasons: BTreeMap::new(),
            inlined: None,
            unfollowed_calls: 0,
            total: 0,
            self_time: 0,
            busy: None,
            polls: None,
            min: 0,
            p50: 0,
            p90: 0,
            p99: 0,
            p999: 0,
            max: 0,
            late: None,
            causes: Vec::new(),
            worst: Vec::new(),
            groups: Vec::new(),
            ungrouped: None,
            histogram: Histogram::default(),
        }
    }
}

impl Function {
    /// Sets `p50` to `p999` from the histogram, kept within `min` and `max`, which must already be set.
    pub fn fill_percentiles(&mut self) {
        self.p50 = self.percentile(0.5).unwrap_or(0);
        self.p90 = self.percentile(0.9).unwrap_or(0);
        self.p99 = self.percentile(0.99).unwrap_or(0);
        self.p999 = self.percentile(0.999).unwrap_or(0);
    }

    /// The cost that `fraction` (0 to 1) of the calls did not exceed. `None` if no call was measured.
    pub(crate) fn percentile(&self, fraction: f64) -> Option<u64> {
        self.histogram.percentile_within(fraction, self.min, self.max)
    }

    /// What one of its calls is called.
    pub(crate) fn noun(&self) -> &'static str {
        match self.kind {
            Kind::Stall => "stretch",
            Kind::Span => "span",
            _ if self.per_poll => "poll",
            _ => "call",
        }
    }

    /// What one of its late calls is called.
    pub(crate) fn late_noun(&self) -> &'static str {
        match self.kind {
            Kind::Stall => "stall",
            Kind::Span => "late span",
            _ => "late call",
        }
    }

    pub(crate) fn cost_kind(&self) -> CostKind {
        match self.sampler.as_str() {
            "wall" | "cycles" => CostKind::WallTime,
            "cpu" | "user" | "busy-cycles" => CostKind::CpuTime,
            _ => CostKind::Other,
        }
    }

    /// Whether any call has a cost. If none has, its figures are zero for want of a measurement.
    pub(crate) fn is_measured(&self) -> bool {
        self.max > 0 || self.total > 0 || !self.worst.is_empty() || !self.histogram.buckets().is_empty()
    }

    /// The mean cost of the measured calls.
    pub(crate) fn mean(&self) -> Option<u64> {
        let calls = if self.histogram.buckets().is_empty() { self.timed_calls() } else { self.histogram.count() };
        self.total.checked_div(calls).filter(|_| self.is_measured())
    }

    /// Its worst calls, then those of its groups and of its causes. One call can be in several.
    pub(crate) fn kept_calls(&self) -> impl Iterator<Item = &WorstCall> {
        let groups = self.groups.iter().chain(&self.ungrouped);
        let of_causes = self.causes.iter().filter_map(|cause| cause.worst.as_ref());
        self.worst.iter().chain(groups.filter_map(|group| group.worst.as_ref())).chain(of_causes)
    }

    pub(crate) fn kept_calls_mut(&mut self) -> impl Iterator<Item = &mut WorstCall> {
        let groups = self.groups.iter_mut().chain(&mut self.ungrouped);
        let of_causes = self.causes.iter_mut().filter_map(|cause| cause.worst.as_mut());
        self.worst.iter_mut().chain(groups.filter_map(|group| group.worst.as_mut())).chain(of_causes)
    }

    /// How many of its calls could have been found late.
    pub(crate) fn watched_calls(&self) -> u64 {
        self.late.map_or(0, |late| self.timed_calls().saturating_sub(late.unwatched))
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

/// The calls of one function that share a key. Its figures are in that function's unit. The default is complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Group {
    /// What the calls share.
    pub key: String,
    /// The least number in the bucket, when the key is one bucketed number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
    /// How many calls had the key.
    pub calls: u64,
    /// Their cost.
    pub total: u64,
    /// The cost of the costliest.
    pub max: u64,
    /// False if it may lack calls, which makes the figures lower bounds.
    pub complete: bool,
    /// The costliest call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst: Option<WorstCall>,
}

impl Default for Group {
    fn default() -> Self {
        Self { key: String::new(), number: None, calls: 0, total: 0, max: 0, complete: true, worst: None }
    }
}
