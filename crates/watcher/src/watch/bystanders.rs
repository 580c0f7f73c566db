//! Chooses the threads to sample while a late call waits for one that is not known yet.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use slowcall_process::Process;

use crate::kernel::ThreadId;

/// How many threads of a process are taken in turn at each look.
const IN_TURN: usize = 8;
/// How many of its latest wakers are taken at every look.
const MOST_WAKERS: usize = 4;
const LIST_LIFE: Duration = Duration::from_millis(50);
const FORGET_AFTER: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Bystanders(HashMap<u32, Crowd>);

#[derive(Default)]
struct Crowd {
    threads: Vec<u32>,
    listed_at: Duration,
    next: usize,
    /// The latest first.
    wakers: VecDeque<ThreadId>,
}

impl Bystanders {
    /// The threads of a process to sample in this look.
    pub fn choose(&mut self, pid: u32, now: Duration) -> Vec<ThreadId> {
        self.0.retain(|_, crowd| now.saturating_sub(crowd.listed_at) < FORGET_AFTER);
        let crowd = self.0.entry(pid).or_default();
        if now.saturating_sub(crowd.listed_at) >= LIST_LIFE {
            crowd.threads = Process { pid }.threads();
            crowd.listed_at = now;
        }
        crowd.choose(pid)
    }

    /// A thread has ended a wait in the process `pid`, and so may well end the next.
    pub fn remember_waker(&mut self, pid: u32, waker: ThreadId) {
        if let Some(crowd) = self.0.get_mut(&pid) {
            crowd.wakers.retain(|&known| known != waker);
            crowd.wakers.push_front(waker);
            crowd.wakers.truncate(MOST_WAKERS);
        }
    }
}

impl Crowd {
    fn choose(&mut self, pid: u32) -> Vec<ThreadId> {
        let count = self.threads.len();
        let first = self.next % count.max(1);
        self.next = first + IN_TURN;
        let in_turn = self.threads.iter().cycle().skip(first).take(IN_TURN.min(count));
        self.wakers.iter().copied().chain(in_turn.map(|&tid| ThreadId { pid, tid })).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_thread_of_a_large_process_gets_its_turn() {
        let mut crowd = Crowd { threads: (0..20).collect(), ..Crowd::default() };
        let chosen: HashSet<_> = (0..3).flat_map(|_| crowd.choose(1)).collect();
        assert_eq!(chosen.len(), 20);
    }

    #[test]
    fn a_known_waker_is_taken_out_of_turn() {
        let waker = ThreadId { pid: 1, tid: 19 };
        let mut crowd = Crowd { threads: (0..20).collect(), wakers: [waker].into(), ..Crowd::default() };
        assert_eq!(crowd.choose(1)[0], waker);
    }
}
