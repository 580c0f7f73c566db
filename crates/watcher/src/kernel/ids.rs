//! Threads by the ids that we know them by, which in a container are not the ones that they know.

use std::collections::HashMap;

use slowcall_process::Process;
use slowcall_record::Owner;

use super::members::{Members, Membership};

/// A thread, in our own PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId {
    pub pid: u32,
    pub tid: u32,
}

impl ThreadId {
    /// Whether there is such a thread in that process.
    pub fn exists(self) -> bool {
        self.path("").exists()
    }

    /// The id that it knows itself by.
    pub fn own_id(self) -> u32 {
        Process { pid: self.tid }.foreign_id().unwrap_or(self.tid)
    }

    pub(super) fn path(self, name: &str) -> std::path::PathBuf {
        format!("/proc/{}/task/{}/{name}", self.pid, self.tid).into()
    }
}

/// Translates the ids of recorded threads in other PID namespaces.
pub struct Namespaces {
    /// Tells the recording's processes from strangers with the same ids.
    members: Members,
    /// Our id for each foreign process, if it could be told.
    processes: HashMap<u32, Option<u32>>,
    /// Our id for each foreign thread, by our id for its process.
    threads: HashMap<(u32, u32), u32>,
}

impl Namespaces {
    const MOST_REMEMBERED: usize = 1 << 14;

    pub fn new(inode: u64) -> Self {
        Self { members: Members::new(inode), processes: HashMap::new(), threads: HashMap::new() }
    }

    /// A recorded thread, which knows itself as `owner`. `None` if that is a stranger.
    pub fn locate(&mut self, owner: Owner, is_foreign: bool) -> Option<ThreadId> {
        let thread = if is_foreign { self.find(owner)? } else { ThreadId { pid: owner.pid, tid: owner.tid } };
        (!self.is_stranger(thread)).then_some(thread)
    }

    /// Whether its process is known not to be profiled.
    pub fn is_stranger(&mut self, thread: ThreadId) -> bool {
        self.members.of(thread.pid) == Membership::Stranger
    }

    /// Whether it is known to be in a profiled process. No other thread may be sampled or stopped.
    pub fn is_member(&mut self, thread: ThreadId) -> bool {
        self.members.of(thread.pid) == Membership::Member && thread.exists()
    }

    /// The thread that `waiter` knows by `tid`, as a lock names its owner. `None` if there is no such thread.
    pub fn neighbour(&mut self, waiter: ThreadId, tid: u32, is_in_same_process: bool) -> Option<ThreadId> {
        if self.is_foreign(waiter.pid) {
            return self.find_in(waiter.pid, tid);
        }
        let pid = if is_in_same_process { waiter.pid } else { Process { pid: tid }.status("Tgid")?.parse().ok()? };
        Some(ThreadId { pid, tid }).filter(|&thread| thread != waiter && thread.exists())
    }

    /// The thread that knows itself as `waker`, if it can have woken `waiter`. It may have ended since.
    pub fn waker(&mut self, waiter: ThreadId, waker: Owner, is_in_same_process: bool) -> Option<ThreadId> {
        let thread = self.locate(waker, self.is_foreign(waiter.pid))?;
        (thread != waiter && (thread.pid == waiter.pid || !is_in_same_process)).then_some(thread)
    }

    /// The ids that the recording has for a thread, or would have. A thread of any other process keeps ours.
    pub fn as_recorded(&self, thread: ThreadId) -> Owner {
        let located = self.processes.iter().find(|&(_, &ours)| ours == Some(thread.pid)).map(|(&pid, _)| pid);
        let process = Process { pid: thread.pid };
        let of_member = || process.foreign_id().filter(|_| self.members.ask(process) == Membership::Member);
        let Some(pid) = located.or_else(of_member) else {
            return Owner { pid: thread.pid, tid: thread.tid };
        };
        // A waker may have ended by now.
        let known = self.threads.iter().find(|&(&(pid, _), &tid)| ThreadId { pid, tid } == thread);
        Owner { pid, tid: known.map_or_else(|| thread.own_id(), |(&(_, foreign_tid), _)| foreign_tid) }
    }

    fn is_foreign(&self, pid: u32) -> bool {
        self.processes.values().any(|&ours| ours == Some(pid))
    }

    /// The thread that knows itself as `owner` in another namespace.
    fn find(&mut self, owner: Owner) -> Option<ThreadId> {
        if self.processes.len() + self.threads.len() > Self::MOST_REMEMBERED {
            self.processes.clear();
            self.threads.clear();
        }
        let pid = (*self.processes.entry(owner.pid).or_insert_with(|| find_process(owner.pid, &self.members)))?;
        self.find_in(pid, owner.tid)
    }

    /// The thread of our process `pid` that knows itself as `foreign_tid`.
    fn find_in(&mut self, pid: u32, foreign_tid: u32) -> Option<ThreadId> {
        let known = |threads: &HashMap<_, u32>| {
            let tid = *threads.get(&(pid, foreign_tid))?;
            Some(ThreadId { pid, tid }).filter(|thread| thread.exists())
        };
        known(&self.threads).or_else(|| {
            let threads = Process { pid }.threads().into_iter();
            self.threads.extend(threads.filter_map(|tid| Some(((pid, Process { pid: tid }.foreign_id()?), tid))));
            known(&self.threads)
        })
    }
}

/// `None` if two containers have one each, as the recording can't tell those apart.
fn find_process(foreign_pid: u32, members: &Members) -> Option<u32> {
    let is_recorded = |process: &Process| members.ask(*process) == Membership::Member;
    let mut found = Process::all().filter(|process| process.foreign_id() == Some(foreign_pid)).filter(is_recorded);
    let first = found.next()?;
    found.next().is_none().then_some(first.pid)
}
