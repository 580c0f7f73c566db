//! Calls with stacks inside them, as tests write them. A call took 100 ms.

use crate::model::{
    Function, Inside, InsideStack, Lock, Profile, Relation, StackFrame, ThreadState, WaitedFor, WorstCall,
};

pub(crate) const MS: u64 = 1_000_000;

/// Frames innermost first. `f:3` is an own line, `f:` own code without lines, and a bare name a library's function.
pub(crate) fn running(milliseconds: u64, frames: &str) -> InsideStack {
    let frame = |text: &str| {
        let (function, line) = text.rsplit_once(':').filter(|(name, _)| !name.ends_with(':')).unwrap_or((text, "-"));
        let number = line.parse().ok();
        StackFrame {
            function: function.to_owned(),
            module: "shop".to_owned(),
            file: number.map(|_| "/src/shop.c".to_owned()),
            line: number,
            own: line != "-",
            line_is_start: false,
            inlined: false,
        }
    };
    let frames = frames.split_whitespace().map(frame).collect();
    InsideStack { time: milliseconds * MS, samples: milliseconds * 5, frames, ..InsideStack::default() }
}

pub(crate) fn blocked(milliseconds: u64, syscall: &str, on: &str, frames: &str) -> InsideStack {
    let syscall = syscall.to_owned();
    InsideStack { state: ThreadState::Blocked, syscall, on: on.to_owned(), ..running(milliseconds, frames) }
}

pub(crate) fn locked(milliseconds: u64, lock: Lock, frames: &str) -> InsideStack {
    InsideStack { lock: Some(lock), ..blocked(milliseconds, "futex", "", frames) }
}

pub(crate) fn runnable(milliseconds: u64) -> InsideStack {
    InsideStack { state: ThreadState::Runnable, ..running(milliseconds, "") }
}

pub(crate) fn call(stacks: Vec<InsideStack>) -> WorstCall {
    let inside = Some(Inside { stacks, ..Inside::default() });
    WorstCall { cost: 100 * MS, path: vec!["handle".to_owned()], inside, ..WorstCall::default() }
}

pub(crate) fn other(relation: Relation, milliseconds: u64, stacks: Vec<InsideStack>) -> Option<WaitedFor> {
    Some(WaitedFor {
        pid: 1,
        tid: 7,
        thread: "compactor".to_owned(),
        relation,
        time: milliseconds * MS,
        stacks,
        slices: Vec::new(),
    })
}

pub(crate) fn profile(median: u64, worst: Vec<WorstCall>) -> Profile {
    let mut profile = Profile::default();
    let name = "handle".to_owned();
    profile.functions.push(Function { name, calls: 1000, p50: median, worst, ..Function::default() });
    profile
}
