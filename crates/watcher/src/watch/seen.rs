//! What was seen of one call.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use slowcall_profile::{Lock, Relation};

use super::thread::WatchedThread;
use crate::trace::{Activity, Awaited, Blame, Other, Share};

/// How a thread spent some time, the longest first.
pub type Activities = Vec<Share<Arc<Activity>>>;

#[derive(Clone, Debug)]
pub struct Seen {
    pub own: Activities,
    /// The thread that kept it waiting for longest, and what that did meanwhile.
    pub other: Option<(Share<Arc<Other>>, Activities)>,
    pub waits: Waits,
}

/// What other threads have shown about a call's waits.
#[derive(Clone, Debug, Default)]
pub struct Waits {
    /// The kind of lock at each futex, where a wake-up has shown that.
    pub locks: HashMap<u64, Lock>,
    /// The time of [`Seen::other`], by what the call waited for.
    pub for_other: HashMap<Awaited, Duration>,
}

/// A call that has not ended.
pub struct Stuck {
    pub so_far: Seen,
    /// Where it is now, and whom it has waited for there.
    pub now: Option<Seen>,
}

impl Seen {
    /// `None` if nothing was.
    pub fn of(thread: &WatchedThread, window: &Range<Duration>) -> Option<Self> {
        let own = thread.account.trace.within(window);
        (!own.is_empty()).then(|| Self::with_blame(own, thread.blame.within(window)))
    }

    /// How many frames all its stacks have.
    pub fn frames(&self) -> usize {
        let meanwhile = self.other.iter().flat_map(|(_, meanwhile)| meanwhile);
        self.own.iter().chain(meanwhile).map(|share| share.what.stack.frames.len()).sum()
    }

    fn with_blame(own: Activities, blame: Vec<Share<Blame>>) -> Self {
        let mut waits = Waits::default();
        let mut times = HashMap::<_, HashMap<Awaited, Duration>>::new();
        for share in &blame {
            let Blame::Wait { other, awaited, woken_as } = &share.what else { continue };
            *times.entry(other).or_default().entry(*awaited).or_default() += share.time;
            if let (Awaited::Futex(futex), Some(lock)) = (awaited, woken_as) {
                waits.locks.insert(*futex, *lock);
            }
        }
        // A long wait invites preemptions, as long work does.
        let rank =
            |&(other, time): &(&Arc<Other>, Duration)| if other.relation == Relation::Rival { time / 4 } else { time };
        let totals = times.iter().map(|(&other, parts)| (other, parts.values().sum()));
        let other = totals.max_by_key(rank).map(|(chosen, time)| {
            waits.for_other.clone_from(&times[chosen]);
            let meanwhile = blame.iter().filter_map(|share| match &share.what {
                Blame::Meanwhile { other, activity } if other == chosen => {
                    Some(Share { what: activity.clone(), time: share.time, samples: share.samples })
                }
                _ => None,
            });
            (Share { what: chosen.clone(), time, samples: 0 }, meanwhile.collect())
        });
        Self { own, other, waits }
    }
}

impl Stuck {
    /// `is_live` says that the call is still going on, rather than cut off by the end of its process.
    pub fn of(thread: &WatchedThread, window: &Range<Duration>, is_live: bool) -> Option<Self> {
        let so_far = Seen::of(thread, window)?;
        // A dying thread wakes, and may be seen awake. An old sight says nothing in any case.
        let recent = window.end.min(thread.last_look).saturating_sub((window.end - window.start) / 5);
        let latest = thread.latest.as_ref().filter(|(_, span)| span.end >= recent && !(is_live && thread.has_moved_on));
        let now = latest.map(|(activity, span)| {
            let span = span.start.max(window.start)..span.end;
            let own = Share { what: activity.clone(), time: span.end.saturating_sub(span.start), samples: 1 };
            Seen::with_blame(vec![own], thread.blame.within(&span))
        });
        Some(Self { so_far, now })
    }
}
