//! Which thread each part of a futex wait is down to. Only a lock's owner or a wake-up counts as evidence.

use std::ops::Range;
use std::time::Duration;

use slowcall_profile::{Lock, Relation};
use slowcall_record::layout::Waking;

use super::futex::Futex;
use crate::kernel::ThreadId;

/// A waker notes a wake-up just before it makes it, so a look in between still finds the waiter asleep.
const WAKE_LATENCY: Duration = Duration::from_millis(1);

/// Another thread kept a wait going.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub span: Range<Duration>,
    pub thread: ThreadId,
    pub relation: Relation,
    pub futex: u64,
    pub woken_as: Option<Lock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wake {
    pub at: Duration,
    pub waker: ThreadId,
    pub how: Waking,
}

/// One sleep on a futex.
#[derive(Debug)]
pub struct FutexWait {
    pub futex: Futex,
    /// When it was first seen.
    pub began: Duration,
    /// The start of the part that is not down to any thread yet.
    pub unexplained_from: Duration,
    last_seen: Duration,
    /// At the last look.
    pub owner: Option<ThreadId>,
    /// The recent ones, earliest first.
    wakes: Vec<Wake>,
}

impl FutexWait {
    pub fn new(futex: Futex, seen_at: Duration) -> Self {
        Self { futex, began: seen_at, unexplained_from: seen_at, last_seen: seen_at, owner: None, wakes: Vec::new() }
    }

    pub fn add_wake(&mut self, wake: Wake) {
        if wake.at > self.unexplained_from {
            self.wakes.push(wake);
        }
    }

    /// A look at `now` found it still going on, with this owner.
    pub fn go_on(&mut self, now: Duration, owner: Option<ThreadId>) -> Vec<Hold> {
        let mut holds = Vec::new();
        self.last_seen = now;
        let earlier_owner = std::mem::replace(&mut self.owner, owner);
        if let Some(thread) = owner {
            let hold = self.hold(now, thread, Relation::Owner, None);
            holds.extend(Some(hold).filter(|_| earlier_owner == owner));
        }
        // A lock that is released wakes one waiter, who may be another. Until then it was the releaser's.
        for wake in self.wakes.extract_if(.., |wake| wake.how == Waking::Futex && wake.at <= now).collect::<Vec<_>>() {
            holds.push(self.hold(wake.at, wake.waker, Relation::Waker, None));
        }
        self.wakes.retain(|wake| wake.at + WAKE_LATENCY > now);
        holds
    }

    /// A look found it over. One that timed out is down to nobody.
    pub fn end(mut self) -> Option<Hold> {
        let (earlier, later): (Vec<Wake>, Vec<Wake>) = self.wakes.iter().partition(|wake| wake.at <= self.last_seen);
        let wake = *later.first().or(earlier.last())?;
        let lock = match wake.how {
            Waking::Futex => None,
            Waking::Rwlock => Some(Lock::Rwlock),
            // Each signal wakes one waiter, and there is no telling which.
            Waking::Condvar | Waking::Semaphore if later.iter().any(|other| other.waker != wake.waker) => return None,
            Waking::Condvar => Some(Lock::Condvar),
            Waking::Semaphore => Some(Lock::Semaphore),
        };
        Some(self.hold(wake.at, wake.waker, Relation::Waker, lock))
    }

    fn hold(&mut self, until: Duration, thread: ThreadId, relation: Relation, lock: Option<Lock>) -> Hold {
        let from = self.unexplained_from;
        self.unexplained_from = until.max(from);
        Hold { span: from..until, thread, relation, futex: self.futex.address, woken_as: lock }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::SystemCall;

    fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    fn thread(tid: u32) -> ThreadId {
        ThreadId { pid: 1, tid }
    }

    /// A wait that was first seen at 10 ms, with these wake-ups as time and thread.
    fn wait(how: Waking, wakes: &[(u64, u32)]) -> FutexWait {
        let futex = Futex::of(&SystemCall { name: "futex", arguments: [0; 6] }).unwrap();
        let mut wait = FutexWait::new(futex, ms(10));
        for &(at, tid) in wakes {
            wait.add_wake(Wake { at: ms(at), waker: thread(tid), how });
        }
        wait
    }

    fn parts(holds: impl IntoIterator<Item = Hold>) -> Vec<(u128, u32)> {
        holds.into_iter().map(|hold| ((hold.span.end - hold.span.start).as_millis(), hold.thread.tid)).collect()
    }

    #[test]
    fn an_owner_gets_the_time_between_two_looks_that_both_name_it() {
        let mut wait = wait(Waking::Futex, &[]);
        let holds = [(10, 2), (30, 2), (31, 3), (35, 3)].map(|(at, tid)| wait.go_on(ms(at), Some(thread(tid))));
        assert_eq!(parts(holds.concat()), [(20, 2), (4, 3)]);
    }

    #[test]
    fn a_waiter_that_passes_a_lock_on_gets_only_its_own_part() {
        let mut wait = wait(Waking::Futex, &[(60, 2), (63, 3)]);
        let holds = wait.go_on(ms(62), None);
        assert_eq!(parts(holds.into_iter().chain(wait.end())), [(50, 2), (3, 3)]);
    }

    #[test]
    fn a_signal_that_woke_another_waiter_does_not_count() {
        let mut wait = wait(Waking::Condvar, &[(20, 2), (61, 3)]);
        let holds = wait.go_on(ms(60), None);
        assert_eq!(parts(holds.into_iter().chain(wait.end())), [(51, 3)]);
    }

    #[test]
    fn a_wait_that_timed_out_is_down_to_nobody() {
        let mut wait = wait(Waking::Condvar, &[(20, 2)]);
        wait.go_on(ms(60), None);
        assert_eq!(wait.end(), None);
    }

    #[test]
    fn of_two_signallers_at_once_neither_is_named() {
        let mut wait = wait(Waking::Condvar, &[(61, 2), (61, 3)]);
        wait.go_on(ms(60), None);
        assert_eq!(wait.end(), None);
    }
}
