//! Finds the threads that ended without giving back their thread slots, as those of a killed process do.

use std::collections::{HashMap, HashSet};

use slowcall_control::Recording;
use slowcall_read::{Unfinished, reclaim, reclaim_spans};
use slowcall_record::Owner;
use slowcall_record::layout::block_flags::FOREIGN_IDS;

use super::foreign::ForeignProcesses;

/// How many calls of ended processes are listed as in flight. The rest are counted as untimed.
const MOST_UNFINISHED: usize = 256;

#[derive(Default)]
pub struct DeadThreadReaper {
    pub unfinished: Vec<Unfinished>,
    /// The living processes that have executed a program.
    pub executed: HashSet<u32>,
    /// A thread slot is marked as foreign only just after it is taken, so its owner must be missing twice.
    missing: HashSet<(usize, Owner)>,
    foreign: ForeignProcesses,
}

impl DeadThreadReaper {
    /// Frees the thread slots whose owners were missing at the last look too.
    pub fn reap(&mut self, recording: &Recording) {
        let missing: HashSet<_> = abandoned(recording).collect();
        let missing_before = std::mem::take(&mut self.missing);
        for &(thread_slot, owner) in missing.intersection(&missing_before) {
            self.free(recording, thread_slot, owner);
        }
        self.missing = missing;
        self.free_foreign(recording);
        self.free_spans(recording);
        self.executed.retain(|&pid| exists(Owner { pid, tid: pid }));
    }

    /// Frees the thread slots of all missing owners, as there will be no second look.
    pub fn reap_at_end(&mut self, recording: &Recording) {
        for (thread_slot, owner) in abandoned(recording) {
            self.free(recording, thread_slot, owner);
        }
        self.foreign.hurry();
        self.free_foreign(recording);
        self.free_spans(recording);
    }

    /// Frees the thread slots of the processes in other PID namespaces that have ended.
    fn free_foreign(&mut self, recording: &Recording) {
        let thread_slots: Vec<_> = claimed_with(recording, FOREIGN_IDS).collect();
        let ids = thread_slots.iter().map(|(_, owner)| owner.pid).collect();
        let Ok(inode) = recording.inode() else { return };
        let ended = self.foreign.ended(&ids, inode);
        for (thread_slot, owner) in thread_slots.into_iter().filter(|(_, owner)| ended.contains(&owner.pid)) {
            self.free(recording, thread_slot, owner);
        }
    }

    /// Frees the places of the spans that ended processes have left open.
    fn free_spans(&mut self, recording: &Recording) {
        let mut known = HashMap::new();
        let has_ended = |pid| *known.entry(pid).or_insert_with(|| !exists(Owner { pid, tid: pid }));
        let room = MOST_UNFINISHED.saturating_sub(self.unfinished.len());
        self.unfinished.extend(reclaim_spans(recording.recorder(), has_ended, recording.now(), room));
    }

    /// Frees the thread slots of a process that has executed a program. The calls that were open count as untimed.
    pub fn forget_process(&mut self, recording: &Recording, pid: u32) {
        for (thread_slot, owner) in claimed(recording).filter(|(_, owner)| owner.pid == pid) {
            self.unfinished.extend(reclaim(recording.recorder(), thread_slot, owner, recording.now(), false));
        }
        reclaim_spans(recording.recorder(), |owner| owner == pid, recording.now(), 0);
    }

    fn free(&mut self, recording: &Recording, thread_slot: usize, owner: Owner) {
        let is_listed = self.unfinished.len() < MOST_UNFINISHED;
        self.unfinished.extend(reclaim(recording.recorder(), thread_slot, owner, recording.now(), is_listed));
    }
}

fn abandoned(recording: &Recording) -> impl Iterator<Item = (usize, Owner)> {
    claimed(recording).filter(|&(_, owner)| !exists(owner))
}

/// The thread slots in use, but for those whose owners' ids belong to another namespace.
fn claimed(recording: &Recording) -> impl Iterator<Item = (usize, Owner)> {
    claimed_with(recording, 0)
}

/// The thread slots in use whose flag for foreign ids is as given.
fn claimed_with(recording: &Recording, foreign_flag: u32) -> impl Iterator<Item = (usize, Owner)> {
    let recorder = recording.recorder();
    (0..recorder.thread_slots().len()).filter_map(move |thread_slot| {
        let writer = recorder.writer_at(thread_slot)?;
        (writer.block().flags.get() & FOREIGN_IDS == foreign_flag).then(|| (thread_slot, writer.owner()))
    })
}

fn exists(owner: Owner) -> bool {
    // SAFETY: signal zero is never sent; the call only says whether it could be.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, owner.pid, owner.tid, 0) };
    result == 0 || nix::errno::Errno::last() != nix::errno::Errno::ESRCH
}
