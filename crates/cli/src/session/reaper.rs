//! Finds the threads that ended without giving back their thread slots, as those of a killed process do.

use std::collections::HashSet;

use slowcall_control::Recording;
use slowcall_read::{Unfinished, reclaim};
use slowcall_record::layout::block_flags::FOREIGN_IDS;
use slowcall_record::{Owner, Writer};

/// How many calls of ended processes are listed as in flight. The rest are counted as untimed.
const MOST_UNFINISHED: usize = 256;

#[derive(Default)]
pub struct DeadThreadReaper {
    pub unfinished: Vec<Unfinished>,
    /// The living processes that have executed a program.
    pub executed: HashSet<u32>,
    /// A thread slot is marked as foreign only just after it is taken, so its owner must be missing twice.
    missing: HashSet<(usize, Owner)>,
}

impl DeadThreadReaper {
    /// With `is_last`, one absence is enough.
    pub fn take(&mut self, recording: &Recording, is_last: bool) {
        let missing: HashSet<_> = claimed(recording).filter(|&(_, owner)| !exists(owner)).collect();
        for &(thread_slot, owner) in &missing {
            if is_last || self.missing.contains(&(thread_slot, owner)) {
                self.free(recording, thread_slot, owner, true);
            }
        }
        self.missing = missing;
        self.executed.retain(|&pid| exists(Owner { pid, tid: pid }));
    }

    pub fn forget_process(&mut self, recording: &Recording, pid: u32) {
        for (thread_slot, owner) in claimed(recording).filter(|(_, owner)| owner.pid == pid) {
            self.free(recording, thread_slot, owner, false);
        }
    }

    fn free(&mut self, recording: &Recording, thread_slot: usize, owner: Owner, is_reported: bool) {
        let is_reported = is_reported && self.unfinished.len() < MOST_UNFINISHED;
        self.unfinished.extend(reclaim(recording.recorder(), thread_slot, owner, recording.now(), is_reported));
    }
}

fn claimed(recording: &Recording) -> impl Iterator<Item = (usize, Owner)> {
    let recorder = recording.recorder();
    let is_ours = |writer: &Writer| writer.block().flags.get() & FOREIGN_IDS == 0;
    (0..recorder.thread_slots().len())
        .filter_map(move |thread_slot| Some((thread_slot, recorder.writer_at(thread_slot).filter(is_ours)?.owner())))
}

fn exists(owner: Owner) -> bool {
    // SAFETY: signal zero is never sent; the call only says whether it could be.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, owner.pid, owner.tid, 0) };
    result == 0 || nix::errno::Errno::last() != nix::errno::Errno::ESRCH
}
