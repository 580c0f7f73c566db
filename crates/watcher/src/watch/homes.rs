//! Finds the Python frames in which each loop waits for work. The agent sees only the interpreter's native ones.

use std::collections::HashMap;

use slowcall_read::{RecordedThread, median_cost, wait_of_loop};
use slowcall_record::{Offset, Recorder};

use super::tools::Tools;
use crate::kernel::Status;
use crate::stacks::Stack;

/// A loop that is so busy that this many looks miss its wait keeps its native name.
const MOST_TRIES: u32 = 1000;

#[derive(Default)]
pub struct Homes(HashMap<Offset, Home>);

#[derive(Default)]
struct Home {
    tries: u32,
    /// With the number of stretches that the loop had had by then.
    found: Option<(Stack, u64)>,
}

impl Homes {
    /// A thread that is idle in a loop whose home is sought, with that loop's record.
    pub fn wanted(&self, thread: &RecordedThread) -> Option<Offset> {
        let is_sought = |home: &Home| home.found.is_none() && home.tries < MOST_TRIES;
        thread.idle_after().filter(|function| self.0.get(function).is_none_or(is_sought))
    }

    pub fn seek(&mut self, function: Offset, thread: &RecordedThread, recorder: &Recorder, tools: &mut Tools) {
        let home = self.0.entry(function).or_default();
        home.tries += 1;
        let Some(id) = tools.namespaces.locate(thread.owner(), thread.has_foreign_ids()) else { return };
        if !tools.unwinder.has_python(id.pid) {
            home.tries = MOST_TRIES;
            return;
        }
        let turns = id.turns();
        let Ok(Status::Asleep(sleep)) = id.status() else { return };
        let syscall = sleep.call.map_or("", |call| call.name);
        if !wait_of_loop(recorder, function).is_some_and(|wait| can_be(&wait, syscall)) {
            return;
        }
        let is_still = || id.turns() == turns && thread.idle_after() == Some(function);
        let stack = tools.sample_sleep(id, &sleep, &is_still).map(|activity| activity.stack);
        home.found = stack.filter(Stack::has_python).map(|stack| (stack, median_cost(recorder, function).0));
    }

    /// Those of the loops that have come round since. Any other's thread may have left it for another wait.
    pub fn confirmed(&self, recorder: &Recorder) -> Vec<(Offset, Stack)> {
        let found = self.0.iter().filter_map(|(&function, home)| Some((function, home.found.as_ref()?)));
        let confirmed = found.filter(|&(function, (_, stretches))| median_cost(recorder, function).0 > *stretches);
        confirmed.map(|(function, (stack, _))| (function, stack.clone())).collect()
    }
}

/// Whether a system call can be a loop's kind of wait. A thread may have several loops, and be idle in the next. But
/// the workers of a pool rest on a futex, whichever wait names their loop.
fn can_be(wait: &str, syscall: &str) -> bool {
    match (wait, syscall) {
        (_, "futex") | ("queue", "read") | ("poll", "ppoll") | ("select", "pselect6") => true,
        ("read", _) => ["read", "recv"].iter().any(|start| syscall.starts_with(start)),
        _ => syscall.starts_with(wait),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_not_named_by_the_wait_that_follows_it() {
        assert_eq!(["accept4", "recvfrom"].map(|syscall| can_be("accept", syscall)), [true, false]);
    }
}
