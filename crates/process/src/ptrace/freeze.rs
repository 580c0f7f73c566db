//! Stops all of a process's threads, so that its code can be changed under them.
//!
//! The kernel discards an ignored signal, such as `SIGWINCH`, only while the main thread is not traced. Otherwise the
//! signal wakes another thread, whose `epoll_wait` fails. So the main thread is stopped last, and let go first.

use core::time::Duration;

use super::stopped::{Stop, Stopped};
use super::tracee::Tracee;
use crate::sys::Errno;

/// The room that a [`Frozen`] needs for a process that has this many threads now. It is allocated beforehand.
pub fn room_for(threads: usize) -> Vec<Option<Stopped>> {
    const NEW_THREADS: usize = 1024;
    core::iter::repeat_with(|| None).take(2 * threads + NEW_THREADS).collect()
}

/// The threads of a process, all stopped. They go on when this is dropped.
#[derive(Debug)]
pub struct Frozen<'a> {
    tracee: &'a Tracee,
    /// The thread that is not stopped, because it waits for the tracer.
    caller: Option<u32>,
    room: &'a mut [Option<Stopped>],
    /// How many places of `room` have been taken. That of a thread that has ended is empty again.
    used: usize,
}

impl<'a> Frozen<'a> {
    /// Stops every thread but `caller`. `room` comes from [`room_for`].
    pub fn new(tracee: &'a Tracee, caller: Option<u32>, room: &'a mut [Option<Stopped>]) -> Result<Self, Errno> {
        let mut frozen = Self { tracee, caller, room, used: 0 };
        frozen.stop_new(|tid| tid != tracee.pid)?;
        // A thread can make another until it has stopped, so the list is read until it has nothing new.
        while frozen.stop_new(|_| true)? != 0 {}
        if tracee.has_memory() { Ok(frozen) } else { Err(Errno(libc::ENOEXEC)) }
    }

    pub fn tracee(&self) -> &Tracee {
        self.tracee
    }

    pub fn threads(&self) -> impl Iterator<Item = &Stopped> {
        self.room[..self.used].iter().flatten()
    }

    /// Stops the chosen threads that are not stopped yet, and says how many there were.
    fn stop_new(&mut self, is_chosen: impl Fn(u32) -> bool) -> Result<usize, Errno> {
        let first_new = self.used;
        let mut outcome = self.seize_new(is_chosen);
        // Even after a failure, those that were asked to stop have had their system calls interrupted.
        for place in &mut self.room[first_new..self.used] {
            outcome = outcome.and(wait_for(self.tracee, place));
        }
        outcome.map(|()| self.used - first_new)
    }

    fn seize_new(&mut self, is_chosen: impl Fn(u32) -> bool) -> Result<(), Errno> {
        let tasks = &self.tracee.tasks;
        let known = self.used;
        tasks.each(|tid| {
            let is_known = self.room[..known].iter().flatten().any(|thread| thread.tid() == tid);
            if is_known || self.caller == Some(tid) || !is_chosen(tid) {
                return Ok(());
            }
            let place = self.room.get_mut(self.used).ok_or(Errno(libc::EAGAIN))?;
            match Stopped::seize(tid) {
                Ok(thread) => {
                    *place = Some(thread);
                    self.used += 1;
                    Ok(())
                }
                Err(_) if tasks.has_ended(tid) => Ok(()),
                Err(error) => Err(error),
            }
        })
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let threads = &mut self.room[..self.used];
        for place in threads.iter_mut() {
            place.take_if(|thread| thread.tid() == self.tracee.pid);
        }
        threads.fill_with(|| None);
    }
}

/// Waits until the thread has stopped, or empties its place if it has ended.
fn wait_for(tracee: &Tracee, place: &mut Option<Stopped>) -> Result<(), Errno> {
    const LOOKS: u64 = 200;
    const TIME_PER_LOOK: Duration = Duration::from_millis(10);
    let Some(thread) = place else { return Ok(()) };
    for _ in 0..LOOKS {
        match tracee.wait(thread, TIME_PER_LOOK) {
            Ok(Stop::Exec) => return Err(Errno(libc::ENOEXEC)),
            Ok(_) => return Ok(()),
            // A main thread that has ended is not reported until the others have.
            Err(Errno(libc::ETIMEDOUT)) if !tracee.tasks.has_ended(thread.tid()) => {}
            Err(_) => {
                *place = None;
                return Ok(());
            }
        }
    }
    Err(Errno(libc::ETIMEDOUT))
}
