//! What tells one cause from another, whatever the figures of a call.

use std::collections::BTreeSet;

use super::cause::{Activity, Cause, Code, Doing, Explanation, Finding, Line, Place, State};
use super::gaps::Mostly;
use super::{findings, spot};
use crate::model::{InsideStack, WorstCall};

/// Samples vary from call to call. So two calls share a cause if each spent this percentage where the other's is.
const LEAST_PRESENCE: u64 = 15;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Signature {
    /// The samples trace it to code.
    Traced {
        own: Box<Footprint>,
        blocker: Option<Box<Footprint>>,
    },
    /// A span's time lay between these steps.
    Gap {
        from: String,
        to: String,
        mostly: Mostly,
    },
    /// It is known only by the profiled callees that took the time.
    Callees(Vec<String>),
    /// An async call waited at this nested frame.
    Awaited(Vec<String>),
    /// It is known only by what the thread was doing.
    Activity(Kind),
    FirstCall,
    Unknown,
}

/// What a thread was doing, as far as counts can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Running,
    InKernel,
    Faulting,
    Waiting,
    PagingIn,
    OffCpu,
    Preempted,
    Stolen,
    Busy,
    BetweenPolls,
}

/// Where a thread spent its time in one state.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Footprint {
    doing: Doing,
    code: Option<Code>,
    /// The functions and lines that have a fair part of the time.
    presence: BTreeSet<(String, Option<Line>)>,
}

/// How closely code is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    Line,
    /// For two builds, between which lines move.
    Function,
}

/// How much a cause says about the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Certainty {
    /// The samples trace it to code.
    Placed,
    /// It is the program's doing, but no sample says where.
    Unplaced,
    /// The thread was kept from a CPU, which befalls any code.
    Machine,
    Unknown,
}

impl Signature {
    pub(super) fn certainty(&self) -> Certainty {
        match self {
            Self::Traced { own, .. } if own.code.is_some() => Certainty::Placed,
            Self::Gap { .. } => Certainty::Placed,
            Self::Activity(Kind::Preempted | Kind::Stolen) => Certainty::Machine,
            Self::Activity(Kind::OffCpu) | Self::FirstCall | Self::Unknown => Certainty::Unknown,
            Self::Traced { .. } | Self::Callees(_) | Self::Awaited(_) | Self::Activity(_) => Certainty::Unplaced,
        }
    }

    pub(super) fn of(explanation: &Explanation, call: &WorstCall) -> Self {
        if let Some(finding) = explanation.leading_finding() {
            return Self::traced(finding, call);
        }
        match &explanation.cause {
            Some(Cause::Gaps(gaps)) => gaps.first().map_or(Self::Unknown, |gap| Self::Gap {
                from: gap.from.clone(),
                to: gap.to.clone(),
                mostly: Mostly::of(gap),
            }),
            Some(Cause::Awaited(waits)) => waits.first().map_or(Self::Unknown, |wait| Self::Awaited(wait.path.clone())),
            Some(Cause::RepeatedCalls { callee, .. }) => Self::Callees(vec![callee.clone()]),
            Some(Cause::Delay { sites, activities, .. }) => {
                match (sites.first().map(|site| &site.place), leading(activities)) {
                    (Some(Place::Callee(callee)), _) => {
                        Self::Callees(callee.callers.iter().chain([&callee.name]).cloned().collect())
                    }
                    (_, Some(activity)) => Self::Activity(Kind::of(activity.state)),
                    (_, None) => Self::Unknown,
                }
            }
            None if explanation.is_first_call => Self::FirstCall,
            None => Self::Unknown,
        }
    }

    fn traced(finding: &Finding, call: &WorstCall) -> Self {
        match finding.doing {
            Doing::Runnable { .. } => return Self::Activity(Kind::Preempted),
            Doing::InKernel => return Self::Activity(Kind::InKernel),
            Doing::Running | Doing::Faulting | Doing::Collecting | Doing::Blocked { .. } | Doing::Locked(_) => {}
        }
        let own = Box::new(Footprint::new(finding, call.inside.iter().flat_map(|inside| &inside.stacks)));
        let meanwhile = finding.blocker.as_ref().and_then(|blocker| blocker.meanwhile.as_ref());
        let stacks = call.waited_for.iter().flat_map(|waited_for| &waited_for.stacks);
        Self::Traced { own, blocker: meanwhile.map(|meanwhile| Box::new(Footprint::new(meanwhile, stacks))) }
    }

    pub(crate) fn matches(&self, other: &Self, precision: Precision) -> bool {
        if let (Self::Gap { from, to, mostly }, Self::Gap { from: other_from, to: other_to, mostly: others }) =
            (self, other)
        {
            // How much of a wait can be proven depends on the load, so only proven work is a cause apart.
            let is_same_state = (*mostly == Mostly::Running) == (*others == Mostly::Running);
            return (from, to) == (other_from, other_to) && (is_same_state || precision == Precision::Function);
        }
        let (Self::Traced { own, blocker }, Self::Traced { own: others, blocker: others_blocker }) = (self, other)
        else {
            return self == other;
        };
        let blockers_match = match (blocker, others_blocker) {
            (Some(one), Some(other)) => one.matches(other, precision),
            (None, None) => true,
            // One of two runs may not have seen the other thread.
            _ => precision == Precision::Function,
        };
        blockers_match && own.matches(others, precision)
    }
}

/// Work on a busy machine invites preemptions, which may well take longer than it does.
fn leading(activities: &[Activity]) -> Option<&Activity> {
    activities.iter().find(|activity| Kind::of(activity.state) != Kind::Preempted).or(activities.first())
}

impl Kind {
    fn of(state: State) -> Self {
        match state {
            State::Running | State::RunningWithFaults { .. } => Self::Running,
            State::InKernel => Self::InKernel,
            State::Faulting { .. } => Self::Faulting,
            State::Waiting | State::ProbablyWaiting => Self::Waiting,
            State::PagingIn { .. } => Self::PagingIn,
            State::OffCpu { .. } => Self::OffCpu,
            State::Preempted { .. } => Self::Preempted,
            State::Stolen => Self::Stolen,
            State::Busy { .. } => Self::Busy,
            State::BetweenPolls { .. } => Self::BetweenPolls,
        }
    }
}

impl Footprint {
    fn new<'a>(finding: &Finding, stacks: impl Iterator<Item = &'a InsideStack>) -> Self {
        let stacks: Vec<_> = stacks.filter(|stack| findings::doing(stack) == finding.doing).collect();
        let spots = spot::with_share(&stacks, LEAST_PRESENCE);
        let presence = spots.into_iter().map(|spot| (spot.name(), spot.line())).collect();
        Self { doing: finding.doing.clone(), code: finding.code.clone(), presence }
    }

    fn matches(&self, other: &Self, precision: Precision) -> bool {
        self.doing == other.doing && self.is_present_in(other, precision) && other.is_present_in(self, precision)
    }

    fn is_present_in(&self, other: &Self, precision: Precision) -> bool {
        let Some(code) = &self.code else { return other.code.is_none() };
        // Any edit moves an address, so one stands for another.
        if precision == Precision::Function && is_address(&code.function) {
            return other.presence.iter().any(|(function, _)| is_address(function));
        }
        let has = |function: &String, line: Option<&Line>| other.presence.contains(&(function.clone(), line.cloned()));
        let has_at = |function, line: Option<&Line>| has(function, line.filter(|_| precision == Precision::Line));
        let has_caller = code.called_from.as_ref().is_none_or(|(caller, line)| has_at(caller, Some(line)));
        has_at(&code.function, code.lines.first()) && has_caller && code.callers.iter().all(|caller| has(caller, None))
    }
}

/// Whether code is known only as `module+offset`.
fn is_address(function: &str) -> bool {
    function.contains("+0x")
}
