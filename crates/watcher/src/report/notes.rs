//! Says what could not be seen, and how to get it.

use std::io;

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
