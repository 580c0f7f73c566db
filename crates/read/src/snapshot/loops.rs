//! Names the loops whose stretches were timed, and sets apart those that work in the background.

use std::collections::HashMap;

use slowcall_profile::{Function, Kind, StackFrame};
use slowcall_record::layout::Loop;
use slowcall_record::{Offset, Recorder, Word};

use super::calls::native_stack;
use crate::catalog::{Catalog, Hooked, Scale};
use crate::copy::sum;
use crate::description::Description;

/// A loop that has woken less often than this, and has had no client, is no pool of workers.
const FEWEST_JOBS: u64 = 32;
/// A pool that does the work of requests has a job for at least one in so many stretches of the loop that reads them.
const REQUESTS_PER_JOB: u64 = 10;
const FEWEST_FOR_MEDIAN: u64 = 3;
/// Beside the busiest loop, only a stretch of this many medians is worth keeping.
const UNUSUAL_MEDIANS: u64 = 2;

/// The stacks in which loops were seen to wait, by their records. They have the Python frames that the agent's lack.
pub type Homes = HashMap<Offset, Vec<StackFrame>>;

/// The loops that have come round, in the order in which they were found.
pub(super) fn named(recorder: &Recorder, catalog: &dyn Catalog, homes: &Homes) -> Vec<Hooked> {
    let mut found: Vec<_> = entries(recorder).collect();
    found.sort_by_key(|entry| entry.function.get());
    let mut namesakes = HashMap::<String, usize>::new();
    let mut loops = Vec::new();
    for entry in found {
        let offset = entry.function.get();
        if stretches(recorder, entry) == 0 {
            continue;
        }
        let words: Vec<_> = recorder.words(&entry.stack).iter().map(Word::get).collect();
        let callers = homes.get(&offset).cloned().unwrap_or_else(|| native_stack(catalog, &words));
        let mut function = Function::default();
        function.kind = Kind::Stall;
        let mut wait = text(std::slice::from_ref(&entry.wait));
        if let Some(caller) = python_caller(&callers).or_else(|| own_caller(&callers)) {
            wait += &format!(" in {}", caller.function);
            function.module.clone_from(&caller.module);
        }
        function.name = format!("{} ({wait})", thread_name(entry));
        function.waits_in = callers;
        let count = namesakes.entry(function.name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            function.name += &format!(" #{count}");
        }
        loops.push(Hooked { offset, function, scale: Scale::Wall });
    }
    loops
}

/// Whether stalls have no more use for a look at the whole program: a loop has clients or many jobs, or none is wanted.
pub fn has_working_loop(recorder: &Recorder) -> bool {
    recorder.loops().is_none_or(|loops| loops.is_off.get() != 0)
        || entries(recorder).any(|entry| entry.serves.get() != 0 || stretches(recorder, entry) >= FEWEST_JOBS)
}

/// The kind of wait that names the loop with this record, such as `epoll`.
pub fn wait_of_loop(recorder: &Recorder, function: Offset) -> Option<String> {
    entries(recorder)
        .find(|entry| entry.function.get() == function)
        .map(|entry| text(std::slice::from_ref(&entry.wait)))
}

fn stretches(recorder: &Recorder, entry: &Loop) -> u64 {
    sum(recorder.stats_in_all_blocks(entry.function.get()).map(|stats| stats.home.calls.get()))
}

fn entries<'a>(recorder: &Recorder<'a>) -> impl Iterator<Item = &'a Loop> {
    let loops = recorder.loops().filter(|loops| loops.is_off.get() == 0);
    loops.into_iter().flat_map(|loops| &loops.entries).filter(|entry| entry.function.get() != 0)
}

fn text(words: &[Word]) -> String {
    let words: Vec<_> = words.iter().map(Word::get).collect();
    let bytes = Description::bytes(&words, usize::MAX);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

fn thread_name(entry: &Loop) -> String {
    let name = text(&entry.thread);
    match name.as_str() {
        "" => "thread".to_owned(),
        _ if entry.has_numbered_threads.get() == 0 => name,
        _ => without_numbers(&name),
    }
}

/// Each run of digits as one `N`.
fn without_numbers(name: &str) -> String {
    let characters: Vec<_> = name.chars().collect();
    let runs = characters.chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { 'N' } else { run[0] }).collect()
}

/// The innermost function of the program's own that has a name.
fn own_caller(callers: &[StackFrame]) -> Option<&StackFrame> {
    callers.iter().find(|frame| frame.own && !frame.function.starts_with("0x"))
}

/// The innermost Python function of the program's own, or else of an installed package, such as a server, or else any.
fn python_caller(callers: &[StackFrame]) -> Option<&StackFrame> {
    let functions = || callers.iter().filter(|frame| frame.is_python() && frame.is_hookable());
    let is_in_package = |frame: &&StackFrame| frame.file.as_ref().is_some_and(|file| file.contains("-packages/"));
    functions().find(|frame| frame.own).or_else(|| functions().find(is_in_package)).or_else(|| functions().next())
}

/// Keeps the long stretches of background threads from passing for stalls. `records` are those of `functions`.
pub(super) fn set_background_apart(recorder: &Recorder, functions: &mut [Function], records: &[Offset]) {
    let entries: HashMap<_, _> = entries(recorder).map(|entry| (entry.function.get(), entry)).collect();
    let loops =
        functions.iter_mut().zip(records).filter_map(|(function, record)| Some((function, entries.get(record)?)));
    let mut loops: Vec<_> = loops.collect();
    let serves = |entry: &Loop| entry.serves.get() != 0;
    let is_timer = |function: &Function, entry: &Loop| entry.timeouts.get() > function.calls / 2;
    let requests = loops.iter().filter(|(_, entry)| serves(entry)).map(|(function, _)| function.calls).max();
    let has_pool = loops.iter().any(|(function, entry)| function.calls >= FEWEST_JOBS && !is_timer(function, entry));
    for (function, entry) in loops.iter_mut().filter(|(_, entry)| !serves(entry)) {
        function.background = match requests {
            _ if function.calls < FEWEST_JOBS => true,
            Some(requests) => entry.hands_back.get() == 0 || function.calls < requests / REQUESTS_PER_JOB,
            // Where a timer drives everything, that is the program's work.
            None => has_pool && is_timer(function, entry),
        };
    }
    let busiest = loops.iter().map(|(function, _)| function.calls).max().unwrap_or(0);
    for (function, _) in loops {
        let has_usual = function.calls >= FEWEST_FOR_MEDIAN && function.calls < busiest;
        let usual = if has_usual { function.p50.saturating_mul(UNUSUAL_MEDIANS) } else { 0 };
        function.worst.retain(|call| !function.background && call.cost > usual);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pools_threads_are_named_without_their_numbers() {
        assert_eq!(without_numbers("pool-12-thread-3"), "pool-N-thread-N");
    }
}
