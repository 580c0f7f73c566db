//! An explanation as data. Times are in wall nanoseconds.

use super::database_lock::DatabaseLock;
use crate::model::{Await, Child, Function, Gap, Lock};

/// All that is known about why one call cost what it did.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Explanation {
    pub(crate) cost: u64,
    pub(crate) unit: String,
    pub(crate) comparison: Comparison,
    /// What the samples inside the call show.
    pub(crate) findings: Option<Findings>,
    /// What its profiled callees and the system's counts show.
    pub(crate) cause: Option<Cause>,
    /// The call stands out, and was its process's first call of the function.
    pub(crate) is_first_call: bool,
}

impl Explanation {
    /// The finding that the call is counted under, if the samples account for the delay.
    pub(crate) fn leading_finding(&self) -> Option<&Finding> {
        self.findings.as_ref().filter(|findings| findings.is_whole)?.list.first()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Findings {
    /// The most to blame first.
    pub(crate) list: Vec<Finding>,
    /// Together they hold at least half of the excess.
    pub(crate) is_whole: bool,
}

/// What a thread was seen to do for some time, and where.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Finding {
    pub(crate) doing: Doing,
    pub(crate) time: u64,
    pub(crate) samples: u64,
    /// The part of its time that is down to the thread that the call waited for.
    pub(crate) waited: u64,
    pub(crate) code: Option<Code>,
    /// The file, peer or lock that it was blocked on for nearly all of that time, or nothing.
    pub(crate) on: String,
    pub(crate) blocker: Option<Box<Blocker>>,
}

impl Finding {
    pub(crate) fn new(doing: Doing, time: u64) -> Self {
        Self { doing, time, samples: 0, waited: 0, code: None, on: String::new(), blocker: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doing {
    Running,
    Faulting,
    /// Running Python's garbage collector.
    Collecting,
    /// Running where this user may not sample.
    InKernel,
    Blocked {
        syscall: String,
        lock: Option<Lock>,
    },
    /// Blocked until another session lets go.
    Locked(DatabaseLock),
    Runnable {
        was_preempted: bool,
    },
}

/// The innermost of the program's own functions that accounts for a finding.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Code {
    pub(crate) function: String,
    /// The line that accounts for it, or else the function's costliest lines.
    pub(crate) lines: Vec<Line>,
    /// Its nearest callers, outermost first, if it has no lines.
    pub(crate) callers: Vec<String>,
    pub(crate) callees: Callees,
    /// For a wait, the own function and line that called it. Programs wrap their locks and their I/O.
    pub(crate) called_from: Option<(String, Line)>,
    /// It is a library's, and the stack was cut before any of the program's own code.
    pub(crate) is_cut_off: bool,
}

/// Where a function's time went, as far as that was not its own code.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Callees {
    /// The function that it called for most of the time, and then the leaf under that.
    pub(crate) mostly: Vec<String>,
    /// If that has no name or there is none, those with names and a fair part each. The costliest is first.
    pub(crate) partly: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line {
    pub(crate) file: String,
    pub(crate) number: u32,
    /// It is where the function starts, and the time may have gone to any of its lines.
    pub(crate) is_start: bool,
}

/// The thread that a finding's wait was for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocker {
    pub(crate) thread: String,
    pub(crate) tid: u32,
    /// It held a lock, rather than only ending the wait.
    pub(crate) is_held: bool,
    /// The time that is known to be down to it, if that is clearly less than the whole wait.
    pub(crate) part: Option<u64>,
    pub(crate) meanwhile: Option<Finding>,
}

/// How a call's cost compares with its function's median.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Comparison {
    OnlyCall,
    ZeroMedian,
    Medians(f64),
}

impl Comparison {
    /// The cost over the median. It is infinite where there is no usual cost.
    pub(crate) fn ratio(self) -> f64 {
        match self {
            Self::Medians(ratio) => ratio,
            Self::OnlyCall | Self::ZeroMedian => f64::INFINITY,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    /// Where the time went, and what the thread was doing. Each list has its longest first, and one may be empty.
    Delay {
        sites: Vec<Site>,
        activities: Vec<Activity>,
        /// The activities are proven to have happened in the sites.
        coincide: bool,
    },
    /// An async call was suspended at these nested frames, longest first.
    Awaited(Vec<Await>),
    /// For a cost that is not a time: a callee was called far more often than usual.
    RepeatedCalls { callee: String, calls: CallCount },
    /// For a span: the times between its steps that account for it, the longest first. There is at least one.
    Gaps(Vec<Gap>),
}

/// A place, and the call's time there.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Site {
    pub(crate) place: Place,
    pub(crate) time: u64,
    /// The true time may be noticeably longer.
    pub(crate) is_lower_bound: bool,
}

impl Site {
    pub(crate) fn total(sites: &[Self]) -> u64 {
        sites.iter().map(|site| site.time).fold(0, u64::saturating_add)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    /// The function itself, and any callees that were not profiled.
    OwnCode,
    Callee(Callee),
}

impl Place {
    pub(crate) fn callee_kind(&self) -> Option<CalleeKind> {
        match self {
            Self::OwnCode => None,
            Self::Callee(callee) => Some(callee.kind),
        }
    }

    pub(crate) fn blocks(&self) -> bool {
        matches!(self.callee_kind(), Some(CalleeKind::Wait | CalleeKind::Lock))
    }

    /// Whether a usual call hardly goes there.
    pub(crate) fn is_unusual(&self) -> bool {
        match self {
            Self::OwnCode => false,
            Self::Callee(callee) => callee.is_unusual || callee.kind == CalleeKind::Collector,
        }
    }
}

/// The innermost profiled function that is proven to hold the time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Callee {
    /// The functions between the slow call and this callee, outermost first.
    pub(crate) callers: Vec<String>,
    pub(crate) name: String,
    /// A second function with the same callers, where the two share the time.
    pub(crate) sibling: Option<String>,
    pub(crate) kind: CalleeKind,
    /// How often its caller called it, if that is known.
    pub(crate) calls: Option<CallCount>,
    /// It, or one of its callers, was called far more often than usual.
    pub(crate) is_unusual: bool,
    pub(crate) likely_leaf: Option<LikelyLeaf>,
}

/// What a function's time means for its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CalleeKind {
    Code,
    /// Its time is taken off its callers' costs.
    Idle,
    /// A blocking call other than a lock.
    Wait,
    Lock,
    /// An interpreter's garbage collector.
    Collector,
}

/// Where other figures suggest that a callee's time went. It is given when nothing below that callee is proven.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LikelyLeaf {
    /// From the callee's child down to the leaf.
    pub(crate) path: Vec<String>,
    /// The leaf's share of the callee's time in the basis.
    pub(crate) percent: u8,
    pub(crate) basis: Basis,
}

/// Which calls of a callee a [`LikelyLeaf`] was measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    WholeRun,
    /// The longest that the slow call made.
    LongestCall,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CallCount {
    pub(crate) calls: u64,
    /// `None` if the caller has no other calls to compare with.
    pub(crate) usual: Option<f64>,
}

impl CallCount {
    pub(crate) fn of(child: &Child, caller: &Function) -> Self {
        Self { calls: child.calls, usual: (caller.timed_calls() > 1).then_some(child.usual_calls) }
    }

    pub(crate) fn is_unusual(self) -> bool {
        self.calls as f64 > 2.0 * self.usual.unwrap_or(0.0)
    }
}

/// A state of the thread, and the call's time in that state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Activity {
    pub(crate) state: State,
    pub(crate) time: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Running,
    /// On the CPU, where no sample in user mode found it.
    InKernel,
    /// On the CPU, with enough page faults to account for some of the time.
    RunningWithFaults {
        faults: u64,
    },
    /// On the CPU, with enough page faults to account for most of the time.
    Faulting {
        faults: u64,
    },
    Waiting,
    /// It both waited and was preempted, but too seldom for the preemptions to account for the time.
    ProbablyWaiting,
    /// Every wait was for a major page fault.
    PagingIn {
        faults: u64,
    },
    /// Off the CPU, for reasons that the counts can't tell apart. A count too low to matter is zero.
    OffCpu {
        waits: u64,
        preemptions: u64,
        major_faults: u64,
    },
    Preempted {
        preemptions: u64,
    },
    /// Off the CPU with no context switch, as when a hypervisor takes the CPU away.
    Stolen,
    /// An async call was being polled.
    Busy {
        polls: Option<u64>,
    },
    /// An async call was suspended.
    BetweenPolls {
        busy: u64,
        polls: Option<u64>,
    },
}

impl State {
    pub(crate) fn is_waiting(self) -> bool {
        matches!(self, Self::Waiting | Self::ProbablyWaiting | Self::PagingIn { .. } | Self::BetweenPolls { .. })
    }

    /// Whether it befalls whatever code is running, so that naming the place would blame innocent code.
    pub(crate) fn strikes_anywhere(self) -> bool {
        matches!(self, Self::Preempted { .. } | Self::Stolen)
    }
}
