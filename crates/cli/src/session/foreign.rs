//! Tells which recorded processes in other PID namespaces have ended. The recording has only the ids that they know.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use slowcall_process::Process;

/// A search reads the status of every process, so it is held to a few percent of a CPU.
const PAUSE_FACTOR: u32 = 24;

#[derive(Default)]
pub struct ForeignProcesses {
    /// The processes that have been seen with each id. Several containers can have the same one.
    seen: HashMap<u32, Vec<Process>>,
    /// The ids that a search found no process for, and that are not sought again.
    unseen: HashSet<u32>,
    next_search: Option<Instant>,
}

impl ForeignProcesses {
    /// Those of these ids whose processes have ended. One that was never seen may only be hidden from us.
    pub fn ended(&mut self, ids: &HashSet<u32>, recording_inode: u64) -> HashSet<u32> {
        self.seen.retain(|id, _| ids.contains(id));
        let is_alive = |id: &u32| self.seen.get(id).is_some_and(|all| all.iter().any(|process| !process.has_ended()));
        let is_settled = ids.iter().all(|id| self.unseen.contains(id) || is_alive(id));
        let began = Instant::now();
        if is_settled || self.next_search.is_some_and(|next| began < next) {
            return HashSet::new();
        }
        let Some(found) = search(ids, recording_inode) else { return HashSet::new() };
        self.seen.values_mut().for_each(Vec::clear);
        for (id, process) in found {
            self.seen.entry(id).or_default().push(process);
        }
        self.unseen = ids.iter().copied().filter(|id| !self.seen.contains_key(id)).collect();
        self.next_search = Some(Instant::now() + began.elapsed() * PAUSE_FACTOR);
        self.seen.iter().filter(|(_, all)| all.is_empty()).map(|(&id, _)| id).collect()
    }

    /// Lets the next question search, however recent the last search was.
    pub fn hurry(&mut self) {
        self.next_search = None;
    }
}

/// The processes that have these ids. `None` if some could not be looked at, as for want of descriptors.
fn search(ids: &HashSet<u32>, recording_inode: u64) -> Option<Vec<(u32, Process)>> {
    let mut all = Process::all().peekable();
    all.peek()?;
    let mut found = Vec::new();
    for process in all {
        if let Some(id) = process.read_foreign_id().ok()?.filter(|id| ids.contains(id))
            && may_have_recording(process, recording_inode)
        {
            found.push((id, process));
        }
    }
    Some(found)
}

fn may_have_recording(process: Process, inode: u64) -> bool {
    // A main thread that has ended shows no mappings, though the other threads run on.
    let mappings = process.mappings().unwrap_or_default();
    !process.has_ended() && (mappings.is_empty() || mappings.iter().any(|mapping| mapping.is_recording(inode)))
}
