//! Finds the threads that keep late calls waiting on a futex, and samples them meanwhile.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use slowcall_profile::Relation;
use slowcall_read::take_wake_ups;
use slowcall_record::Recorder;
use slowcall_record::layout::Watch;

use super::bystanders::Bystanders;
use super::clock::Clock;
use super::threads::Threads;
use super::waits::{FutexWait, Hold, Wake};
use crate::kernel::ThreadId;
use crate::stacks::Stack;
use crate::trace::{Activity, Awaited, Blame, Piece, Share};

/// Other threads are sampled only for so much of a wait. A longer one is most likely a wait for work.
const LONGEST_SOUGHT_WAIT: Duration = Duration::from_secs(10);
/// They are sampled this many times less often than the late call's own.
const BYSTANDER_SLOWDOWN: u32 = 2;

#[derive(Default)]
pub struct Holders {
    bystanders: Bystanders,
    wakes_seen: u64,
}

/// The waits whose waker is sought, with their threads.
pub fn ownerless_waits(threads: &Threads, now: Duration) -> impl Iterator<Item = (ThreadId, &FutexWait)> {
    let waits = threads.late.keys().filter_map(|&id| Some((id, threads.watched.get(&id)?.wait.as_ref()?)));
    waits.filter(move |(_, wait)| wait.owner.is_none() && now.saturating_sub(wait.began) < LONGEST_SOUGHT_WAIT)
}

impl Holders {
    /// `due` are the threads that this look has sampled for their own late calls.
    pub fn follow(
        &mut self,
        threads: &mut Threads,
        due: &[ThreadId],
        recorder: &Recorder,
        watch: &Watch,
        clock: &Clock,
    ) {
        // A wait that a look has found over has had its wake-up noted by now.
        self.pass_on_wakes(threads, watch, clock);
        let mut holds = Vec::new();
        let mut waiters = due.to_vec();
        let mut followed = HashSet::new();
        while let Some(id) = waiters.pop() {
            if !followed.insert(id) {
                continue;
            }
            for hold in threads.follow_wait(id) {
                // A waker that was waiting too may only have passed a lock on, so its own wait must be settled.
                if hold.relation == Relation::Waker && threads.is_waiting(hold.thread) {
                    threads.look_at(hold.thread, threads.own_rate(hold.thread));
                    waiters.push(hold.thread);
                }
                holds.push((id, hold));
            }
        }
        holds.sort_by_key(|(_, hold)| hold.span.end);
        publish_waits(threads, recorder, watch, clock.now);
        self.sample_suspects(threads, due, clock.now);
        bring_others_up_to_date(threads, &holds, clock.now);
        for (waiter, hold) in holds {
            if hold.relation == Relation::Waker {
                self.bystanders.remember_waker(waiter.pid, hold.thread);
            }
            blame(threads, waiter, &hold);
        }
    }

    fn pass_on_wakes(&mut self, threads: &mut Threads, watch: &Watch, clock: &Clock) {
        for wake_up in take_wake_ups(watch, &mut self.wakes_seen) {
            for (&id, thread) in &mut threads.watched {
                if let Some(wait) = thread.wait.as_mut().filter(|wait| wait.futex.address == wake_up.futex)
                    && let Some(waker) = threads.tools.namespaces.waker(id, wake_up.waker, wait.futex.is_private)
                {
                    wait.add_wake(Wake { at: clock.moment(wake_up.at), waker, how: wake_up.how });
                }
            }
        }
    }

    /// Samples the owners of the locks that were just looked at, and where there is none, whoever may be the waker.
    fn sample_suspects(&mut self, threads: &mut Threads, due: &[ThreadId], now: Duration) {
        let mut suspects = Vec::new();
        let mut youngest_by_process = HashMap::<u32, Duration>::new();
        for id in due {
            let Some(wait) = threads.watched.get(id).and_then(|thread| thread.wait.as_ref()) else { continue };
            let age = now.saturating_sub(wait.began);
            match wait.owner {
                Some(owner) => suspects.push((owner, age)),
                None if age < LONGEST_SOUGHT_WAIT => {
                    let youngest = youngest_by_process.entry(id.pid).or_insert(age);
                    *youngest = age.min(*youngest);
                }
                None => {}
            }
        }
        for (pid, age) in youngest_by_process {
            suspects.extend(self.bystanders.choose(pid, now).into_iter().map(|id| (id, age)));
        }
        // Half of the events are kept for threads with late calls.
        threads.tools.events_left = threads.tools.events_left.saturating_sub(threads.tools.most_sampled / 2);
        for (id, age) in suspects {
            threads.suspect(id, now);
            let rate = threads.own_rate(id).unwrap_or(threads.rate(age, BYSTANDER_SLOWDOWN));
            threads.look_at(id, Some(rate));
        }
    }
}

/// Tells the program's threads which wake-ups to note.
fn publish_waits(threads: &Threads, recorder: &Recorder, watch: &Watch, now: Duration) {
    let mut futexes: Vec<_> = ownerless_waits(threads, now).map(|(_, wait)| wait.futex.address).collect();
    futexes.sort_unstable();
    futexes.dedup();
    futexes.truncate(watch.awaited.len());
    // The program's threads read these words, so they are written only to change them.
    for (word, &futex) in watch.awaited.iter().zip(&futexes).filter(|(word, futex)| word.get() != **futex) {
        word.set(futex);
    }
    let count = &recorder.header().awaited_futexes;
    if count.get() != futexes.len() as u32 {
        count.set(futexes.len() as u32);
    }
}

/// Looks at the threads that are about to be blamed, and stops sampling those that no wait needs any more.
fn bring_others_up_to_date(threads: &mut Threads, holds: &[(ThreadId, Hold)], now: Duration) {
    let waits = threads.late.keys().filter_map(|id| threads.watched.get(id)?.wait.as_ref());
    let owners: HashSet<_> = waits.filter_map(|wait| wait.owner).collect();
    let sought_in: HashSet<_> = ownerless_waits(threads, now).map(|(id, _)| id.pid).collect();
    let active: Vec<_> = threads.watched.values().filter(|thread| thread.is_active).map(|thread| thread.id).collect();
    for id in active {
        let is_wanted = threads.late.contains_key(&id) || owners.contains(&id) || sought_in.contains(&id.pid);
        if !is_wanted {
            threads.look_at(id, None);
        } else if holds.iter().any(|(_, hold)| hold.thread == id) {
            let rate = threads.own_rate(id).unwrap_or(threads.rate(Duration::ZERO, BYSTANDER_SLOWDOWN));
            threads.look_at(id, Some(rate));
        }
    }
}

/// Adds a hold to the waiter's trace, with what the other thread did meanwhile.
fn blame(threads: &mut Threads, waiter: ThreadId, hold: &Hold) {
    // The other thread's first sample in this hold stands for the end of the one before, too.
    let previous = threads.watched.get(&waiter).and_then(|waiter| waiter.last_hold.as_ref());
    let previous = previous.filter(|previous| previous.thread == hold.thread && previous.span.end == hold.span.start);
    let since = previous.unwrap_or(hold).span.start;
    let (shares, pieces) = inherited_blame(threads, waiter, hold).unwrap_or_else(|| direct_blame(threads, hold, since));
    let Some(waiter) = threads.watched.get_mut(&waiter) else { return };
    for share in shares {
        waiter.blame.add_spread(hold.span.clone(), share);
    }
    for piece in pieces {
        waiter.blame.timeline.fill(piece);
    }
    waiter.last_hold = Some(hold.clone());
}

/// How a hold's time was spent, and when.
type Blames = (Vec<Share<Blame>>, Vec<Piece<Blame>>);

fn direct_blame(threads: &Threads, hold: &Hold, since: Duration) -> Blames {
    let other = threads.other(hold.thread, hold.relation);
    let meanwhile = |activity| Blame::Meanwhile { other: other.clone(), activity };
    let mut shares = Vec::new();
    let mut pieces = Vec::new();
    if let Some(trace) = threads.watched.get(&hold.thread).map(|thread| &thread.account.trace) {
        for Share { what, time, samples } in trace.continuing(&hold.span, since) {
            shares.push(Share { what: meanwhile(what), time, samples });
        }
        for Piece { span, what } in trace.timeline.within(&(since..hold.span.end)) {
            pieces.push(Piece { span, what: meanwhile(what.clone()) });
        }
    }
    let what = Blame::Wait { other, awaited: Awaited::Futex(hold.futex), woken_as: hold.woken_as };
    shares.push(Share { what, time: hold.span.end.saturating_sub(hold.span.start), samples: 0 });
    (shares, pieces)
}

/// A lock that is handed down a queue is passed on by a thread that waited for it too. Then the wait is down to
/// whoever kept that one waiting. `None` if the waker was not in the same queue.
fn inherited_blame(threads: &Threads, waiter: ThreadId, hold: &Hold) -> Option<Blames> {
    let waker = threads.watched.get(&hold.thread).filter(|_| hold.relation == Relation::Waker)?;
    let awaited = Awaited::Futex(hold.futex);
    let own = threads.watched.get(&waiter)?.account.trace.within(&hold.span);
    let sleep = own.iter().find(|share| share.what.state.awaited() == Some(awaited))?;
    // Where each waiter has a futex of its own, only their stacks show that they wait for the same thing.
    let is_in_queue = |activity: &Activity| match activity.state.awaited() {
        Some(other @ Awaited::Futex(_)) => other == awaited || wait_alike(&activity.stack, &sleep.what.stack),
        _ => false,
    };
    let longest = waker.account.trace.within(&hold.span).into_iter().next()?;
    let queued_on = longest.what.state.awaited().filter(|_| is_in_queue(&longest.what))?;
    let mut shares = waker.blame.within(&hold.span);
    shares.retain_mut(|share| match &mut share.what {
        Blame::Wait { awaited: its, .. } => std::mem::replace(its, awaited) == queued_on,
        Blame::Meanwhile { .. } => true,
    });
    let pieces = waker.blame.timeline.within(&hold.span).map(|Piece { span, what }| Piece { span, what: what.clone() });
    Some((shares, pieces.collect()))
}

/// Whether two threads came to wait by the same calls, from the hooked function on.
fn wait_alike(one: &Stack, other: &Stack) -> bool {
    let inside_hook = |stack: &Stack| stack.gated.last().map_or(stack.frames.len(), |&index| index + 1);
    !one.frames.is_empty() && one.frames[..inside_hook(one)] == other.frames[..inside_hook(other)]
}
