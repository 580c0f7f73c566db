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

/// Each finding after its time.
pub(super) fn timed(findings: &Findings) -> String {
    let clause = |finding: &Finding| format!("{} {}", units::time(finding.time), untimed(finding, Detail::Call));
    let clauses: Vec<_> = findings.list.iter().map(clause).collect();
    let text = clauses.join(", and ");
    if findings.is_whole { text } else { format!("under half of the delay is traced: {text}") }
}

pub(super) fn untimed(finding: &Finding, detail: Detail) -> String {
    let on = if detail == Detail::VariedCalls { "" } else { &finding.on };
    let mut text = action(&finding.doing, on);
    if let Some(code) = &finding.code {
        text += &format!(" in {}", place(code));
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

fn place(code: &Code) -> String {
    let function = chain(code.callers.iter().chain([&code.function]));
    let lines: Vec<_> = code.lines.iter().map(line).collect();
    let place = if lines.is_empty() { function } else { format!("{function} ({})", lines.join(", ")) };
    match &code.called_from {
        Some((caller, at)) => format!("{place} from {} ({})", without_generics(caller), line(at)),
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
    if !mostly.is_empty() {
        text += &format!(", mostly in {}", chain(mostly.iter()));
    }
    if !partly.is_empty() {
        let names: Vec<_> = partly.iter().map(|function| without_generics(function)).collect();
        text += &format!(", partly in {}", names.join(" + "));
    }
    text
}

fn chain<'a>(functions: impl Iterator<Item = &'a String>) -> String {
    functions.map(|function| without_generics(function)).collect::<Vec<_>>().join(" > ")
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
        text = format!("at least {} of that {text}", units::time(part));
    }
    if let Some(meanwhile) = &blocker.meanwhile {
        text += &format!(", which was {}", untimed(meanwhile, detail));
    }
    text
}
