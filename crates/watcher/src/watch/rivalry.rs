//! Puts the time in which a late call waited for a CPU down to the threads that had it.

use std::collections::HashMap;
use std::time::Duration;

use slowcall_profile::Relation;

use super::threads::Threads;
use crate::kernel::{Access, Occupant, Rivals, ThreadId};
use crate::trace::{Awaited, Blame, State};

#[derive(Default)]
pub struct Rivalry {
    rivals: Rivals,
    occupants: Vec<Occupant>,
    /// The CPU that each thread last waited for, and up to when its rivals there have been counted.
    queues: HashMap<ThreadId, (u32, Duration)>,
}

impl Rivalry {
    /// `due` are the threads that this look has sampled for their own late calls.
    pub fn follow(&mut self, threads: &mut Threads, due: &[ThreadId], now: Duration) {
        const LONGEST_NEEDED: Duration = Duration::from_millis(100);
        self.occupants.retain(|occupant| occupant.at + LONGEST_NEEDED > now);
        self.occupants.extend(self.rivals.take(now));
        for &id in due {
            for rival in self.in_the_way_of(threads, id, now) {
                let other = threads.other(rival.thread, Relation::Rival);
                if let Some(thread) = threads.watched.get_mut(&id) {
                    thread.blame.add_sample(
                        rival.at,
                        Rivals::PERIOD,
                        Blame::Wait { other, awaited: Awaited::Cpu, woken_as: None },
                    );
                }
            }
        }
        self.queues.retain(|id, _| threads.late.contains_key(id));
    }

    /// Since the last look at that thread.
    fn in_the_way_of(&mut self, threads: &mut Threads, id: ThreadId, now: Duration) -> Vec<Occupant> {
        let Some(thread) = threads.watched.get(&id).filter(|thread| thread.account.was_runnable) else {
            return Vec::new();
        };
        let may_look = !self.rivals.is_forbidden() && threads.tools.access() == Some(Access::WithKernel);
        let Some(cpu) = may_look.then(|| id.cpu()).flatten() else { return Vec::new() };
        self.rivals.want(cpu, now);
        // A thread that has moved may have waited for either CPU.
        let earlier = self.queues.insert(id, (cpu, thread.last_look));
        let Some((_, since)) = earlier.filter(|&(earlier_cpu, _)| earlier_cpu == cpu) else { return Vec::new() };
        let was_in_the_way = |occupant: &Occupant| {
            (occupant.cpu == cpu && occupant.at > since && occupant.thread != id)
                && thread.account.trace.was_at(occupant.at, |activity| activity.state == State::Runnable)
        };
        self.occupants.iter().copied().filter(was_in_the_way).collect()
    }
}
