//! A process's descendants, and work on many of them at once.

use std::sync::Mutex;
use std::{fs, iter, panic, thread};

use slowcall_control::lock;
use slowcall_process::Process;

/// Work on a process is mostly waiting for it to get a CPU and stop, so this need not follow the number of CPUs.
const MOST_AT_ONCE: usize = 64;

/// Its children, their children and so on, without slowcall itself.
pub fn descendants(process: Process) -> Vec<Process> {
    let parent_of = |process: &Process| process.status("PPid").and_then(|pid| pid.parse::<u32>().ok());
    let ours = [std::process::id(), std::os::unix::process::parent_id()];
    let all: Vec<_> = Process::all()
        .filter(|process| !ours.contains(&process.pid) && fs::exists(process.path("exe")).unwrap_or(true))
        .map(|process| (parent_of(&process), process))
        .collect();
    let mut family = vec![process];
    for next in 0.. {
        let Some(parent) = family.get(next).map(|parent| parent.pid) else { break };
        family.extend(all.iter().filter(|(of, _)| *of == Some(parent)).map(|&(_, child)| child));
    }
    family.split_off(1)
}

/// Runs `work` on each item, so that a slow one holds up no other. The calling thread does all if it can start no other.
pub fn side_by_side<T: Send>(items: Vec<T>, work: impl Fn(T) + Sync) {
    let helpers = items.len().min(MOST_AT_ONCE).saturating_sub(1);
    let items = Mutex::new(items.into_iter());
    let take = || lock(&items).next();
    let drain = || iter::from_fn(take).for_each(&work);
    thread::scope(|scope| {
        let helpers: Vec<_> =
            (0..helpers).map_while(|_| thread::Builder::new().spawn_scoped(scope, drain).ok()).collect();
        drain();
        for helper in helpers {
            helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
    });
}
