//! Remembers how each sampled process saw the files, since it may have ended by the time that its sources are read.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};
use slowcall_process::Process;

use crate::kernel::Viewpoint;
use crate::stacks::start_of;

/// A change of user is noticed with the next new stack, and any other change after so long.
const RENEW_AFTER: Duration = Duration::from_secs(1);
const MOST_PROCESSES: usize = 16_384;
const MOST_VIEWPOINTS: usize = 256;
/// Each takes two descriptors.
const MOST_ROOTS: usize = 16;

#[derive(Default)]
pub struct Viewpoints {
    distinct: Vec<Arc<Viewpoint>>,
    roots: usize,
    /// By the id that a profile has for it, which processes of different namespaces or times can share.
    processes: HashMap<u32, Sight>,
    /// When each real process was last asked, and its user and group then.
    asked: HashMap<(u32, u32), (Duration, [u32; 2])>,
}

/// Every way in which the processes with one id have seen the files.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    pub viewpoints: Vec<Arc<Viewpoint>>,
    /// When the first of them started.
    pub started: Option<SystemTime>,
    /// One of the ways is unknown, and may be that of a user with fewer rights.
    is_incomplete: bool,
}

impl Viewpoints {
    /// Tells of a process that is being sampled, and that a profile will call `known_as`.
    pub fn note(&mut self, process: Process, known_as: u32, now: Duration) {
        let Ok(ids) = std::fs::metadata(process.path("")).map(|about| [about.uid(), about.gid()]) else { return };
        let key = (process.pid, known_as);
        match self.asked.get(&key) {
            Some(&(at, earlier_ids)) if earlier_ids == ids && now < at + RENEW_AFTER => return,
            None if self.asked.len() >= MOST_PROCESSES => {
                return self.processes.get_mut(&known_as).into_iter().for_each(|sight| sight.is_incomplete = true);
            }
            _ => {}
        }
        let is_same_user = self.asked.insert(key, (now, ids)).is_some_and(|(_, earlier_ids)| earlier_ids == ids);
        let viewpoint = Viewpoint::of(process).ok().and_then(|viewpoint| self.share(viewpoint));
        let sight = self.processes.entry(known_as).or_default();
        sight.started = sight.started.or_else(|| started(process));
        match viewpoint {
            Some(viewpoint) if !sight.viewpoints.contains(&viewpoint) => sight.viewpoints.push(viewpoint),
            Some(_) => {}
            // A process that is ending has no root any more.
            None => sight.is_incomplete |= !is_same_user,
        }
    }

    /// `None` if there is no room for another.
    fn share(&mut self, mut viewpoint: Viewpoint) -> Option<Arc<Viewpoint>> {
        if let Some(known) = self.distinct.iter().find(|known| ***known == viewpoint) {
            return Some(known.clone());
        }
        match self.distinct.iter().find(|known| known.root == viewpoint.root) {
            _ if self.distinct.len() >= MOST_VIEWPOINTS => return None,
            Some(known) => viewpoint.root = known.root.clone(),
            None if self.roots >= MOST_ROOTS => return None,
            None => self.roots += 1,
        }
        self.distinct.push(Arc::new(viewpoint));
        self.distinct.last().cloned()
    }

    pub fn of(&self, pid: u32) -> Option<Sight> {
        self.processes.get(&pid).filter(|sight| !sight.is_incomplete).cloned()
    }
}

fn started(process: Process) -> Option<SystemTime> {
    /// `/proc` rounds the time down to a hundredth of a second.
    const ROUNDING: Duration = Duration::from_millis(10);
    let start = start_of(process)?;
    let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
    SystemTime::now().checked_sub(uptime.saturating_sub(start + ROUNDING))
}
