//! Says what could not be seen, and how to get it.

use std::io;

use slowcall_profile::{Profile, WorstCall};

use crate::watch::Shortfalls;

pub fn notes(shortfalls: Shortfalls) -> Vec<String> {
    let reason = |number| io::Error::from_raw_os_error(number).kind().to_string();
    let mut notes = Vec::new();
    if shortfalls.perf.is_some() {
        notes.push(
            "Running code was not sampled, since perf events are forbidden here. Set the sysctl \
             kernel.perf_event_paranoid to 2, give a container --cap-add PERFMON, or pass --inside ptrace."
                .to_owned(),
        );
    }
    if shortfalls.locked_memory {
        notes.push(
            "Running code was not sampled, since that would take locked memory that the program may need. Raise \
             `ulimit -l` to 1024 or more, or pass --inside ptrace."
                .to_owned(),
        );
    }
    if let Some(number) = shortfalls.running {
        notes.push(format!(
            "Some running threads could not be sampled: {}. Run as root, or raise `ulimit -l` and `ulimit -n`.",
            reason(number)
        ));
    }
    if let Some(number) = shortfalls.blocked {
        notes.push(format!(
            "Some blocked threads could not be sampled: {}. That takes the right to trace them; run as root.",
            reason(number)
        ));
    }
    notes
}

/// Only if a function's costliest call spent much of its time there.
pub fn kernel_time_note(profile: &Profile) -> Option<String> {
    const LEAST: u64 = 1_000_000;
    let was_in_kernel =
        |call: &WorstCall| call.inside.as_ref().is_some_and(|inside| inside.in_kernel > LEAST.max(call.cost / 4));
    let note = "Time in the kernel has no stacks, since this user may not sample it. Run as root, set the sysctl \
                kernel.perf_event_paranoid to 1, or pass --waits to time libc's I/O.";
    profile.functions.iter().filter_map(|function| function.worst.first()).any(was_in_kernel).then(|| note.to_owned())
}
