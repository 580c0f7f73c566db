//! Chooses a thread to borrow, and tries again until the work on it gets done. The other threads keep running.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use slowcall_intercept::seccomp::SystemCall;

use super::disturbance::threads_by_disturbance;
use super::safe_point::{Verdict, judge};
use super::target::Target;
use crate::glibc::Need;
use crate::inject::{Borrowed, ThreadContext, run_until_return};
use crate::proc::Process;
use crate::ptrace::Stopped;

const PATIENCE: Duration = Duration::from_secs(10);
/// How long an impatient target's threads may sleep where they can't be borrowed.
const SHORT_PATIENCE: Duration = Duration::from_secs(1);
/// How long only a [`Verdict::Safe`] will do.
const TIME_TO_BE_CHOOSY: Duration = Duration::from_millis(200);

/// Why one try came to nothing.
enum Obstacle {
    LoaderLock,
    Lock,
    Place,
    /// The thread is blocked in an unfit place, and may stay there for good.
    Asleep,
    Dispatch,
}

impl Obstacle {
    fn into_error(self) -> io::Error {
        io::Error::other(match self {
            Self::LoaderLock => {
                "for ten seconds one of its threads held the loader's lock, in dlopen or dl_iterate_phdr; try again, or use `slowcall run`"
            }
            Self::Lock => "for ten seconds its allocator or its loader was locked; try again, or use `slowcall run`",
            Self::Place | Self::Asleep => {
                "for ten seconds none of its threads was outside the allocator, the loader and the C library; try again, or use `slowcall run`"
            }
            Self::Dispatch => "its threads intercept their own system calls with syscall user dispatch; use frames",
        })
    }
}

impl Target {
    /// Runs `work` on a borrowed thread with a buffer of this size. It gives `None` if a lock was taken, and is then
    /// run again.
    pub fn with_thread<T: Send>(
        &self,
        need: Need,
        buffer_len: usize,
        mut work: impl FnMut(&mut Borrowed) -> io::Result<Option<T>> + Send,
    ) -> io::Result<T> {
        let start = Instant::now();
        let mut obstacle = Obstacle::Place;
        let mut round = 0;
        let mut has_only_slept = true;
        while start.elapsed() < PATIENCE && self.is_running() {
            let threads = match self.last_borrowed.swap(0, Relaxed) {
                _ if !self.libc.lock_holders(need, &self.memory).is_empty() => {
                    obstacle = Obstacle::LoaderLock;
                    has_only_slept = false;
                    Vec::new()
                }
                0 => threads_by_disturbance(self.process),
                tid => vec![tid],
            };
            for tid in threads {
                let is_choosy = start.elapsed() < TIME_TO_BE_CHOOSY;
                let attempt = |thread| self.try_thread(thread, need, is_choosy, buffer_len, &mut work);
                let error = match self.with_stopped(tid, attempt) {
                    Ok(Ok(result)) => {
                        // The main thread is a last resort, and few threads that are unfit for the loader are unfit for the agent.
                        if tid != self.process.pid || need != Need::Loader {
                            self.last_borrowed.store(tid, Relaxed);
                        }
                        return Ok(result);
                    }
                    Ok(Err(found)) => {
                        // Early on, a fit thread may have been passed over.
                        has_only_slept &= is_choosy || matches!(found, Obstacle::Asleep);
                        obstacle = found;
                        continue;
                    }
                    Err(error) => error,
                };
                match error.raw_os_error() {
                    // A thread that is on its way out can't be traced either.
                    Some(libc::EPERM) if tid != self.process.pid || round <= 3 => {}
                    Some(libc::EAGAIN | libc::ESRCH) => {}
                    _ => return Err(error),
                }
            }
            let is_dormant = has_only_slept && matches!(obstacle, Obstacle::Asleep) && start.elapsed() > SHORT_PATIENCE;
            if is_dormant && self.is_impatient && need == Need::Loader {
                return Err(io::Error::other(
                    "it sleeps inside the allocator, the loader or the C library; attach to it alone, which waits longer",
                ));
            }
            std::thread::sleep(Duration::from_micros(50 * round.min(40)));
            round += 1;
        }
        Err(if self.is_running() { obstacle.into_error() } else { io::Error::from_raw_os_error(libc::ENOEXEC) })
    }

    fn try_thread<T>(
        &self,
        mut thread: Stopped,
        need: Need,
        is_choosy: bool,
        buffer_len: usize,
        work: &mut impl FnMut(&mut Borrowed) -> io::Result<Option<T>>,
    ) -> io::Result<Result<T, Obstacle>> {
        // The process may have confined itself since it was first checked.
        let filters = self.seccomp.filters_of(&thread)?;
        if thread.dispatch_selector().is_some_and(|selector| self.is_dispatching(selector)) {
            return Ok(Err(Obstacle::Dispatch));
        }
        let allows = |call: &SystemCall| filters.allow(call);
        let context = ThreadContext {
            tracee: &self.tracee,
            padding: self.padding,
            errno_offset: self.libc.errno_offset,
            allows: &allows,
        };
        let mut verdict = judge(self, &thread, need);
        if let Verdict::InAllocator(location) = verdict
            && !is_choosy
        {
            run_until_return(&mut thread, &context, location)?;
            verdict = judge(self, &thread, need);
        }
        if verdict != Verdict::Safe && (verdict != Verdict::Likely || is_choosy) {
            let is_asleep = verdict == Verdict::Unsafe && thread.registers()?.will_restart();
            return Ok(Err(if is_asleep { Obstacle::Asleep } else { Obstacle::Place }));
        }
        // The locks are recursive, so taking them says nothing about this thread.
        let holders = self.libc.lock_holders(need, &self.memory);
        if !holders.is_empty() && (holders.contains(&0) || holders.contains(&own_id(thread.tid()))) {
            return Ok(Err(Obstacle::LoaderLock));
        }
        Ok(work(&mut Borrowed::new(thread, context, buffer_len)?)?.ok_or(Obstacle::Lock))
    }

    fn is_dispatching(&self, selector: u64) -> bool {
        let mut state = [0];
        self.memory.read_exact_at(&mut state, selector).is_err() || state != [0]
    }
}

/// A thread's id in its own PID namespace.
fn own_id(tid: u32) -> u32 {
    let ids = Process { pid: tid }.status("NSpid").unwrap_or_default();
    ids.split_whitespace().next_back().and_then(|id| id.parse().ok()).unwrap_or(tid)
}
