//! Tells when the work is done by children that were not taken in, as under a server's master process.
//!
//! They have no hooks, so their calls can't be seen. Their CPU time can.

use std::collections::BTreeSet;
use std::time::Duration;

use slowcall_process::Process;
use slowcall_profile::Profile;

/// A master wakes now and then, which may make calls and stalls. Its workers run at least so many times as long.
const DOMINANCE: u32 = 4;
const LEAST_WORK: Duration = Duration::from_millis(1);

/// A process, with its CPU time when the profile began.
struct Meter {
    process: Process,
    before: Duration,
}

impl Meter {
    fn start(process: Process) -> Self {
        Self { process, before: process.cpu_time().unwrap_or_default() }
    }

    fn read(&self) -> Duration {
        self.process.cpu_time().unwrap_or_default().saturating_sub(self.before)
    }
}

/// The children that a process had before it was attached to.
pub struct LeftOut {
    parent: Meter,
    children: Vec<Meter>,
}

/// Who has run since then.
pub struct Work {
    pid: u32,
    by_parent: Duration,
    by_children: Duration,
    children: usize,
    busy_children: usize,
}

impl LeftOut {
    pub fn new(parent: Process, children: Vec<Process>) -> Self {
        Self { parent: Meter::start(parent), children: children.into_iter().map(Meter::start).collect() }
    }

    pub fn work(&self) -> Work {
        let times: Vec<_> = self.children.iter().map(Meter::read).filter(|time| !time.is_zero()).collect();
        Work {
            pid: self.parent.process.pid,
            by_parent: self.parent.read(),
            by_children: times.iter().sum(),
            children: self.children.len(),
            busy_children: times.len(),
        }
    }
}

impl Work {
    /// A sentence that points at `--children`, if this profile has missed the work for want of it.
    pub fn hint(&self, profile: &Profile) -> Option<String> {
        let Self { pid, busy_children, .. } = *self;
        let has_calls = profile.functions.iter().any(|function| function.calls > 0);
        let parent = match has_calls {
            false if busy_children > 0 => "made no calls",
            true if self.by_children >= LEAST_WORK.max(self.covered(profile) * DOMINANCE) => "did little",
            _ => return None,
        };
        Some(format!("Add --children: process {pid} {parent}, while {busy_children} of its existing children ran."))
    }

    /// The same, for a process that has nothing to hook, and so is left at once.
    pub fn hint_without_hooks(&self) -> Option<String> {
        let pid = self.pid;
        (self.children > 0).then(|| format!("Process {pid} has children; add --children to look in those too."))
    }

    /// The CPU time of the parent and of the children that it has forked since, which are profiled.
    fn covered(&self, profile: &Profile) -> Duration {
        let forked: BTreeSet<_> =
            profile.threads.iter().map(|thread| thread.pid).filter(|&pid| pid != self.pid).collect();
        self.by_parent + forked.into_iter().filter_map(|pid| Process { pid }.cpu_time()).sum()
    }
}
