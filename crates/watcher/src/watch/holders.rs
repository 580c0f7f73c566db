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
use crate::trace::{Blame, Share};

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
        for &id in due {
            if let Some(thread) = threads.watched.get_mut(&id) {
                holds.extend(thread.follow_wait(&mut threads.tools).into_iter().map(|hold| (id, hold)));
            }
        }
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

/// Copies what the other thread did during a hold into the waiter's trace.
fn blame(threads: &mut Threads, waiter: ThreadId, hold: &Hold) {
    let other = threads.other(hold.thread, hold.relation);
    let meanwhile = threads.watched.get(&hold.thread).map(|thread| thread.account.trace.within(&hold.span));
    let Some(waiter) = threads.watched.get_mut(&waiter) else { return };
    for Share { what: activity, time, samples } in meanwhile.unwrap_or_default() {
        let what = Blame::Meanwhile { other: other.clone(), activity };
        waiter.blame.add_spread(hold.span.clone(), Share { what, time, samples });
    }
    waiter.blame.add_span(hold.span.clone(), Blame::Wait { other, woken_as: hold.woken_as }, 0);
}
