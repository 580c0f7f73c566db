//! Turns what the samples showed into words.

use super::cause::{Blocker, Callees, Code, Doing, Finding, Findings, Line};
use super::database_lock::DatabaseLock;
use crate::model::Lock;
use crate::names::file_name;
use crate::shorten::without_generics;
use crate::units;

/// Which particulars a text has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// All, for one call.
    Call,
    /// No thread's id, for calls that waited for the same thing.
    SameCalls,
    /// No file, peer, lock or thread, for calls that differ in those.
    VariedCalls,
}

/// Each finding after its time. Those after the first leave out what that has said of their place.
pub(super) fn timed(findings: &Findings) -> Vec<String> {
    let first = findings.list.first().and_then(|finding| finding.code.as_ref());
    let clause = |(index, finding): (usize, &Finding)| {
        format!("{} {}", units::time(finding.time), describe(finding, Detail::Call, first.filter(|_| index > 0)))
    };
    findings.list.iter().enumerate().map(clause).collect()
}

pub(super) fn untimed(finding: &Finding, detail: Detail) -> String {
    describe(finding, detail, None)
}

/// `told` is code that has just been named.
fn describe(finding: &Finding, detail: Detail, told: Option<&Code>) -> String {
    let on = if detail == Detail::VariedCalls { "" } else { &finding.on };
    let mut text = action(&finding.doing, on);
    match (&finding.code, told) {
        (Some(code), Some(told)) if is_same_place(code, told) => text += " there",
        (Some(code), _) => text += &format!(" in {}", place(code, told)),
        (None, _) => {}
    }
    match &finding.doing {
        Doing::Blocked { syscall, lock: None } => text += &format!(", {}", blocked(syscall, on)),
        Doing::Locked(lock) => text += &format!(", blocked on {}", database_lock(*lock)),
        Doing::Running | Doing::Faulting => text += &finding.code.as_ref().map(callees).unwrap_or_default(),
        Doing::Collecting | Doing::InKernel | Doing::Blocked { .. } | Doing::Runnable { .. } => {}
    }
    if finding.code.as_ref().is_some_and(|code| code.is_cut_off) {
        text += ", under callers that could not be unwound";
    }
    if let Some(blocker) = &finding.blocker {
        text += &format!(", {}", other_thread(blocker, &finding.doing, detail));
    }
    text
}

fn action(doing: &Doing, on: &str) -> String {
    match doing {
        Doing::Running => "running".to_owned(),
        Doing::Faulting => "taking page faults".to_owned(),
        Doing::Collecting => "in a garbage collection that was set off".to_owned(),
        Doing::InKernel => "running in the kernel".to_owned(),
        Doing::Runnable { was_preempted: true } => "preempted, waiting for a CPU".to_owned(),
        Doing::Runnable { was_preempted: false } => "waiting for a CPU".to_owned(),
        Doing::Blocked { lock: Some(Lock::Join), .. } => "waiting for a thread to end".to_owned(),
        Doing::Blocked { lock: Some(Lock::Gil), .. } => "waiting for the GIL".to_owned(),
        Doing::Blocked { lock: Some(lock), .. } if on.is_empty() => format!("waiting for a {}", noun(*lock)),
        Doing::Blocked { lock: Some(lock), .. } => format!("waiting for the {} {on}", noun(*lock)),
        Doing::Blocked { syscall, .. } if syscall.ends_with("nanosleep") => "sleeping".to_owned(),
        Doing::Blocked { .. } | Doing::Locked(_) => "waiting".to_owned(),
    }
}

fn noun(lock: Lock) -> &'static str {
    match lock {
        Lock::Mutex => "mutex",
        Lock::Rwlock => "read-write lock",
        Lock::Condvar => "condition variable",
        Lock::Semaphore => "semaphore",
        Lock::Join => "thread",
        Lock::Gil => "GIL",
    }
}

fn database_lock(lock: DatabaseLock) -> &'static str {
    match lock {
        DatabaseLock::Row => "a row lock",
        DatabaseLock::Table => "a table lock",
        DatabaseLock::Advisory => "an advisory lock",
        DatabaseLock::Other => "a database lock",
    }
}

fn blocked(syscall: &str, on: &str) -> String {
    match (syscall, on) {
        ("", _) => "blocked outside a system call, as for a page from disk".to_owned(),
        (_, "") => format!("blocked in {syscall}"),
        _ => format!("blocked in {syscall} on {on}"),
    }
}

fn is_same_place(one: &Code, other: &Code) -> bool {
    (&one.function, &one.lines, &one.called_from) == (&other.function, &other.lines, &other.called_from)
}

fn place(code: &Code, told: Option<&Code>) -> String {
    let is_told = |name: &String| told.is_some_and(|told| told.callers.contains(name));
    // The nearest caller that was named shows where the two places part.
    let first = code.callers.iter().rposition(is_told).unwrap_or(0);
    let first = if is_told(&code.function) { code.callers.len() } else { first };
    let function = chain(code.callers[first..].iter().chain([&code.function]));
    let lines: Vec<_> = code.lines.iter().map(line).collect();
    let place = if lines.is_empty() { function } else { format!("{function} ({})", lines.join(", ")) };
    match &code.called_from {
        Some((caller, at)) => format!("{place}, called from {} ({})", plain_name(caller), line(at)),
        None => place,
    }
}

fn line(line: &Line) -> String {
    let start = if line.is_start { "defined at " } else { "" };
    format!("{start}{}:{}", file_name(&line.file), line.number)
}

fn callees(code: &Code) -> String {
    let Callees { mostly, partly } = &code.callees;
    let mut text = String::new();
    // The helper that a function of std hands its work to says nothing new.
    let is_helper = |name: &str| name.starts_with("std::__") && !name.contains("_M_");
    let mostly = mostly.iter().enumerate().filter(|(depth, name)| *depth == 0 || !is_helper(&plain_name(name)));
    let mostly = chain(mostly.map(|(_, name)| name));
    if !mostly.is_empty() {
        text += &format!(", mostly in {mostly}");
    }
    let names: Vec<_> = partly.iter().map(|function| plain_name(function)).collect();
    match names.split_last() {
        Some((only, [])) => text += &format!(", partly in {only}"),
        Some((last, others)) => text += &format!(", partly in {} and {last}", others.join(", ")),
        None => {}
    }
    text
}

fn chain<'a>(functions: impl Iterator<Item = &'a String>) -> String {
    functions.map(|function| plain_name(function)).collect::<Vec<_>>().join(" > ")
}

/// A function as source code calls it: without generics, std's inline namespaces, or the CPU that glibc chose it for.
fn plain_name(function: &str) -> String {
    const VARIANTS: [&str; 5] = ["_sse", "_ssse", "_avx", "_evex", "_erms"];
    const FAMILIES: [&str; 5] = ["mem", "str", "stp", "wcs", "wmem"];
    if let Some(name) = function.strip_prefix("__").filter(|name| FAMILIES.iter().any(|start| name.starts_with(start)))
        && let Some(end) = VARIANTS.iter().filter_map(|variant| name.find(variant)).min()
    {
        return name[..end].to_owned();
    }
    without_generics(function).replace("std::__cxx11::", "std::").replace("std::__1::", "std::")
}

fn other_thread(blocker: &Blocker, doing: &Doing, detail: Detail) -> String {
    let relation = match doing {
        Doing::Runnable { .. } => "behind",
        Doing::Blocked { lock: Some(Lock::Join), .. } => "namely",
        _ if blocker.is_held => "held by",
        _ => "woken by",
    };
    let thread = match (detail, blocker.thread.as_str()) {
        (Detail::Call, "") => format!("thread {}", blocker.tid),
        (Detail::Call, name) => format!("\"{name}\" (thread {})", blocker.tid),
        (Detail::VariedCalls, _) | (Detail::SameCalls, "") => "another thread".to_owned(),
        (Detail::SameCalls, name) => format!("\"{name}\""),
    };
    let mut text = format!("{relation} {thread}");
    if let (Detail::Call, Some(part)) = (detail, blocker.part) {
        let is_rival = matches!(doing, Doing::Runnable { .. });
        text =
            if is_rival { format!("partly {text}") } else { format!("at least {} of that {text}", units::time(part)) };
    }
    if let Some(meanwhile) = &blocker.meanwhile {
        text += &format!(", which was {}", untimed(meanwhile, detail));
    }
    text
}
