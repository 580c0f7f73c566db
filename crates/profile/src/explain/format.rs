//! Turns an explanation into a sentence.

use super::cause::{
    Activity, Basis, CallCount, Callee, CalleeKind, Cause, Comparison, Doing, Explanation, Finding, Findings, Place,
    Site, State,
};
use super::format_findings::{self, Detail};
use super::gaps;
use super::signature::{Kind, Signature};
use crate::model::Await;
use crate::units;

/// A longer chain of callees loses its middle.
const LONGEST_CHAIN: usize = 4;

/// The cost, how far it stands out, and the cause.
pub(super) fn sentence(explanation: &Explanation) -> String {
    let cost = units::cost(explanation.cost, &explanation.unit);
    let comparison = match explanation.comparison {
        Comparison::OnlyCall => "the only call".to_owned(),
        Comparison::ZeroMedian => "with a median of 0".to_owned(),
        Comparison::Medians(ratio) => format!("{} the median", units::multiple(ratio)),
    };
    let cause = cause(explanation);
    if cause.is_empty() { format!("{cost}, {comparison}") } else { format!("{cost}, {comparison}; {cause}") }
}

/// The cause alone, for reports that show the cost by itself. Empty if there is none.
///
/// The first sentence has the main cause. A second has whatever else is worth knowing.
pub(super) fn cause(explanation: &Explanation) -> String {
    let mut clauses = match &explanation.findings {
        Some(findings) if explanation.leading_finding().is_some() => traced(findings, explanation.cause.as_ref()),
        findings => untraced(findings.as_ref(), explanation.cause.as_ref()),
    };
    if explanation.is_first_call {
        let subject = if clauses.is_empty() { "" } else { "it was " };
        clauses.push(format!("{subject}the first call in its process"));
    }
    let Some((main, others)) = clauses.split_first() else { return String::new() };
    let second = others.join("; ");
    match second.split_at_checked(1) {
        Some((initial, rest)) => format!("{main}. {}{rest}", initial.to_uppercase()),
        None => main.clone(),
    }
}

/// The samples account for the delay, so the counts add only what samples can't tell.
fn traced(findings: &Findings, cause: Option<&Cause>) -> Vec<String> {
    let mut told = format_findings::timed(findings);
    let counted = match cause {
        Some(Cause::Delay { sites, .. }) => {
            let sites: Vec<_> = sites.iter().filter(|site| adds_to(site, &told)).cloned().collect();
            (!sites.is_empty()).then(|| format!("the call spent {}", timed_places(&sites, "")))
        }
        Some(cause @ Cause::RepeatedCalls { .. }) => Some(counted(cause)),
        Some(cause) => Some(format!("the call spent {}", counted(cause))),
        None => None,
    };
    let others = told.split_off(told.len().min(1));
    let others = (!others.is_empty()).then(|| format!("also {}", others.join(", and ")));
    told.into_iter().chain(others).chain(counted).collect()
}

/// Whether a site says more than the findings have: that a callee was called unusually often, or which one it was.
fn adds_to(site: &Site, told: &[String]) -> bool {
    let Place::Callee(callee) = &site.place else { return false };
    let is_repeated = callee.calls.map_or(callee.is_unusual, |calls| calls.calls > 1 && calls.is_unusual());
    let is_in = |text: &String| text.split([' ', ',']).any(|word| word == callee.name);
    is_repeated || !(site.place.blocks() || told.iter().any(is_in))
}

fn untraced(findings: Option<&Findings>, cause: Option<&Cause>) -> Vec<String> {
    let is_preempted = |activity: &Activity| matches!(activity.state, State::Preempted { .. });
    let tells_preemption =
        matches!(cause, Some(Cause::Delay { activities, .. }) if activities.iter().any(is_preempted));
    let repeats = |finding: &Finding| {
        tells_preemption && matches!(finding.doing, Doing::Runnable { .. }) && finding.blocker.is_none()
    };
    let partial = findings.filter(|findings| !findings.list.iter().all(repeats)).map(format_findings::timed);
    let partial = partial.map(|clauses| format!("under half of the delay is traced: {}", clauses.join(", and ")));
    cause.map(counted).into_iter().chain(partial).collect()
}

/// What the profiled callees and the system's counts show.
fn counted(cause: &Cause) -> String {
    match cause {
        Cause::Delay { sites, activities, coincide } => delay(sites, activities, *coincide),
        Cause::Awaited(waits) => waits.iter().map(awaited).collect::<Vec<_>>().join(", and "),
        Cause::RepeatedCalls { callee, calls } => format!("it called {callee} {}", count(*calls)),
        Cause::Gaps(gaps) => gaps.iter().map(gaps::timed).collect::<Vec<_>>().join(", and "),
    }
}

/// A cause without figures, for all the calls that share it.
pub(super) fn summary(explanation: &Explanation, signature: &Signature, detail: Detail) -> String {
    if let Signature::Traced { .. } | Signature::Activity(Kind::Preempted) = signature
        && let Some(finding) = explanation.leading_finding()
    {
        return format_findings::untimed(finding, detail);
    }
    let text = match signature {
        Signature::Gap { from, to, .. } if detail == Detail::VariedCalls => {
            return gaps::untimed(from, to, gaps::Mostly::Unknown);
        }
        Signature::Gap { from, to, mostly } => return gaps::untimed(from, to, *mostly),
        Signature::Callees(path) => return format!("in {}", chain(path.iter())),
        Signature::Awaited(path) => return format!("waiting at {}", chain(path.iter())),
        Signature::Activity(Kind::Running) => "running, with too few samples to say where",
        Signature::Activity(Kind::InKernel) => "running in the kernel",
        Signature::Activity(Kind::Faulting) => "taking page faults",
        Signature::Activity(Kind::Waiting) => "waiting, with too few samples to say where",
        Signature::Activity(Kind::PagingIn) => "waiting for pages from disk",
        Signature::Activity(Kind::OffCpu) => "off CPU, waiting or preempted",
        Signature::Activity(Kind::Preempted) => "preempted, waiting for a CPU",
        Signature::Activity(Kind::Stolen) => "off CPU with no context switch, as when a hypervisor takes the CPU",
        Signature::Activity(Kind::Busy) => "busy in its polls",
        Signature::Activity(Kind::BetweenPolls) => "waiting between polls",
        Signature::FirstCall => "the first call in its process",
        Signature::Traced { .. } | Signature::Unknown => "no cause seen",
    };
    text.to_owned()
}

fn awaited(wait: &Await) -> String {
    let mut text = format!("{} waiting at {}", units::time(wait.time), chain(wait.path.iter()));
    if wait.waits > 1 {
        text += &format!(" ({})", times(wait.waits));
    }
    if wait.cancelled {
        text += ", which was cancelled";
    }
    text
}

fn delay(sites: &[Site], activities: &[Activity], coincide: bool) -> String {
    if sites.is_empty() {
        return timed_activities(activities, " of it");
    }
    let time = Site::total(sites);
    let places = timed_places(sites, " of it");
    match activities {
        [] => places,
        _ if !coincide => format!("{places}; in the whole call, {}", timed_activities(activities, "")),
        [activity] => {
            let is_lock = sites.iter().all(|site| site.place.callee_kind() == Some(CalleeKind::Lock));
            let object = if is_lock && activity.state == State::Waiting { " for a lock" } else { "" };
            // An activity that lasted about as long as the stay in the sites needs no figure of its own.
            let is_as_long = activity.time.abs_diff(time) <= time / 4;
            let activity = if is_as_long { state(activity.state) } else { timed_activities(activities, "") };
            format!("{places}, {activity}{object}")
        }
        _ => format!("{places}, {}", timed_activities(activities, "")),
    }
}

fn timed_places(sites: &[Site], after_time: &str) -> String {
    let at_least = if sites.iter().any(|site| site.is_lower_bound) { "at least " } else { "" };
    let places: Vec<_> = sites.iter().map(|site| place(&site.place)).collect();
    format!("{at_least}{}{after_time} in {}", units::time(Site::total(sites)), places.join(" and "))
}

/// Each activity after its time. `after_first_time` follows the first time only.
fn timed_activities(activities: &[Activity], after_first_time: &str) -> String {
    let mut parts = Vec::new();
    for activity in activities {
        let after_time = if parts.is_empty() { after_first_time } else { "" };
        parts.push(format!("{}{after_time} {}", units::time(activity.time), state(activity.state)));
    }
    let has_comma = parts.first().is_some_and(|first| first.contains(", "));
    parts.join(if has_comma { ", and " } else { " and " })
}

fn place(place: &Place) -> String {
    match place {
        Place::OwnCode => "its own code".to_owned(),
        Place::Callee(callee) if callee.kind == CalleeKind::Collector => {
            format!("garbage collection ({})", callee_path(callee))
        }
        Place::Callee(callee) => {
            let mut text = callee_path(callee);
            if let Some(calls) = callee.calls.filter(|calls| callee.callers.is_empty() || calls.is_unusual()) {
                text += &format!(" {}", count(calls));
            }
            if let Some(leaf) = &callee.likely_leaf {
                let basis = match leaf.basis {
                    Basis::WholeRun => "which over the whole run spends",
                    Basis::LongestCall => "whose longest call spent",
                };
                text += &format!(", {basis} {}% in {}", leaf.percent, chain(leaf.path.iter()));
            }
            text
        }
    }
}

fn callee_path(callee: &Callee) -> String {
    match &callee.sibling {
        Some(sibling) => format!("{} > ({} and {sibling})", chain(callee.callers.iter()), callee.name),
        None => chain(callee.callers.iter().chain([&callee.name])),
    }
}

fn chain<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut names: Vec<_> = names.map(String::as_str).collect();
    if names.len() > LONGEST_CHAIN {
        names.splice(1..=names.len() - LONGEST_CHAIN + 1, ["..."]);
    }
    names.join(" > ")
}

fn count(count: CallCount) -> String {
    let calls = units::counted(count.calls, "call");
    match count.usual {
        Some(usual) => format!("({calls}, usually {})", units::mean(usual)),
        None => format!("({calls})"),
    }
}

fn state(state: State) -> String {
    match state {
        State::Running => "running on CPU".to_owned(),
        State::InKernel => "running on CPU, mostly in the kernel".to_owned(),
        State::RunningWithFaults { faults } => {
            format!("running on CPU, partly in {}", units::counted(faults, "page fault"))
        }
        State::Faulting { faults } => format!("on CPU with {}", units::counted(faults, "page fault")),
        State::Waiting => "waiting off CPU".to_owned(),
        State::ProbablyWaiting => "off CPU, probably waiting".to_owned(),
        State::PagingIn { faults } => format!("waiting off CPU for {}", units::counted(faults, "major page fault")),
        State::OffCpu { waits, preemptions, major_faults } => {
            let mut events = vec![format!("waited {}", times(waits))];
            if major_faults > 0 {
                events.push(format!("had {}", units::counted(major_faults, "major page fault")));
            }
            if preemptions > 0 {
                events.push(format!("preempted {}", times(preemptions)));
            }
            format!("off CPU ({})", events.join(", "))
        }
        State::Preempted { preemptions } => format!("off CPU, preempted {}", times(preemptions)),
        State::Stolen => "off CPU with no context switch".to_owned(),
        State::Busy { polls } => format!("busy{}", in_polls(polls)),
        State::BetweenPolls { busy, polls } => {
            format!("waiting between polls (busy {}{})", units::time(busy), in_polls(polls))
        }
    }
}

fn in_polls(polls: Option<u64>) -> String {
    polls.map(|polls| format!(" in {}", units::counted(polls, "poll"))).unwrap_or_default()
}

fn times(count: u64) -> String {
    if count == 1 { "once".to_owned() } else { units::counted(count, "time") }
}
