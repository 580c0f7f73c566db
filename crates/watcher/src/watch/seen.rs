//! What was seen of one call.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use slowcall_profile::{Lock, Relation};

use super::thread::WatchedThread;
use crate::trace::{Activity, Awaited, Blame, Other, Piece, Share, Timeline};

/// More than a call keeps, since many addresses turn out to be one line.
const MOST_PIECES: usize = 1024;

/// How a thread spent some of a call's time.
#[derive(Clone, Debug, Default)]
pub struct Activities {
    /// The longest first.
    pub shares: Vec<Share<Arc<Activity>>>,
    /// Of indexes into `shares`, and from the start of the call.
    pub timeline: Timeline<usize>,
}

impl Activities {
    /// A piece that has no share is that of a sample from after the call, and is left out.
    fn new<'a>(
        shares: Vec<Share<Arc<Activity>>>,
        pieces: impl Iterator<Item = Piece<&'a Arc<Activity>>>,
        call_start: Duration,
    ) -> Self {
        #[allow(clippy::mutable_key_type, reason = "a name that is filled in later is no part of the hash")]
        let indexes: HashMap<_, _> = shares.iter().map(|share| &share.what).zip(0..).collect();
        let in_call = |Piece { span, what }| {
            let span = span.start.saturating_sub(call_start)..span.end.saturating_sub(call_start);
            Some(Piece { span, what: *indexes.get(what)? })
        };
        let mut timeline: Timeline<_> = pieces.filter_map(in_call).collect();
        timeline.thin(MOST_PIECES);
        Self { shares, timeline }
    }
}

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
    /// `None` if nothing was. The window is all or part of the call.
    pub fn of(thread: &WatchedThread, window: &Range<Duration>, call_start: Duration) -> Option<Self> {
        let trace = &thread.account.trace;
        let own = Activities::new(trace.within(window), trace.timeline.within(window), call_start);
        (!own.shares.is_empty()).then(|| Self::with_blame(own, thread, window, call_start))
    }

    /// How many frames all its stacks have.
    pub fn frames(&self) -> usize {
        let meanwhile = self.other.iter().flat_map(|(_, meanwhile)| &meanwhile.shares);
        self.own.shares.iter().chain(meanwhile).map(|share| share.what.stack.frames.len()).sum()
    }

    fn with_blame(own: Activities, thread: &WatchedThread, window: &Range<Duration>, call_start: Duration) -> Self {
        let blame = thread.blame.within(window);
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
            let pieces = thread.blame.timeline.within(window).filter_map(|Piece { span, what }| match what {
                Blame::Meanwhile { other, activity } if other == chosen => Some(Piece { span, what: activity }),
                _ => None,
            });
            (Share { what: chosen.clone(), time, samples: 0 }, Activities::new(meanwhile.collect(), pieces, call_start))
        });
        Self { own, other, waits }
    }
}

impl Stuck {
    /// `is_live` says that the call is still going on, rather than cut off by the end of its process.
    pub fn of(thread: &WatchedThread, window: &Range<Duration>, is_live: bool) -> Option<Self> {
        let so_far = Seen::of(thread, window, window.start)?;
        // A dying thread wakes, and may be seen awake. An old sight says nothing in any case.
        let recent = window.end.min(thread.last_look).saturating_sub((window.end - window.start) / 5);
        let latest = thread.latest.as_ref().filter(|(_, span)| span.end >= recent && !(is_live && thread.has_moved_on));
        let now = latest.map(|(activity, span)| {
            let span = span.start.max(window.start)..span.end;
            let own = Share { what: activity.clone(), time: span.end.saturating_sub(span.start), samples: 1 };
            Seen::with_blame(Activities { shares: vec![own], ..Activities::default() }, thread, &span, window.start)
        });
        Some(Self { so_far, now })
    }
}
