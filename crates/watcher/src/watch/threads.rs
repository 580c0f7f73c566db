//! The threads that are being sampled, or lately were.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use slowcall_profile::Relation;

use super::pace::Pace;
use super::thread::{Rate, WatchedThread};
use super::tools::Tools;
use crate::kernel::ThreadId;
use crate::trace::Other;

/// How many threads have a trace at one time.
pub const MOST_THREADS: usize = 2048;

/// A thread's late calls that have not ended.
pub struct Late {
    pub starts: Vec<Duration>,
    pub youngest_age: Duration,
}

pub struct Threads {
    pub tools: Tools,
    pub pace: Pace,
    pub watched: HashMap<ThreadId, WatchedThread>,
    pub late: HashMap<ThreadId, Late>,
    /// In this look.
    looked_at: HashSet<ThreadId>,
}

impl Threads {
    pub fn new(tools: Tools, pace: Pace) -> Self {
        Self { tools, pace, watched: HashMap::new(), late: HashMap::new(), looked_at: HashSet::new() }
    }

    pub fn begin_look(&mut self) {
        self.looked_at.clear();
        if self.events_left() == 0 {
            self.watched.values_mut().for_each(WatchedThread::close_idle_events);
        }
        self.tools.events_left = self.events_left();
    }

    fn events_left(&self) -> usize {
        let used = self.watched.values().filter(|thread| thread.has_events()).count();
        self.tools.most_sampled.saturating_sub(used)
    }

    /// For a call or a wait of this age, with samples `slowdown` times further apart than usual.
    pub fn rate(&self, age: Duration, slowdown: u32) -> Rate {
        Rate { interval: self.pace.interval(age), period: self.pace.period(age) * slowdown }
    }

    /// `None` for a thread that has no late call.
    pub fn own_rate(&self, id: ThreadId) -> Option<Rate> {
        self.late.get(&id).map(|late| self.rate(late.youngest_age, 1))
    }

    /// Only the first request in each look counts. Without a rate, the thread is sampled no further.
    pub fn look_at(&mut self, id: ThreadId, rate: Option<Rate>) {
        let has_room = self.watched.len() < MOST_THREADS || self.watched.contains_key(&id);
        if has_room && self.looked_at.insert(id) {
            self.watched.entry(id).or_insert_with(|| WatchedThread::new(id)).look(rate, &mut self.tools);
        }
    }

    pub fn other(&self, id: ThreadId, relation: Relation) -> Arc<Other> {
        let name = self.watched.get(&id).map_or_else(|| id.name(), |thread| thread.name.clone());
        Arc::new(Other { id, name, relation })
    }
}
