//! Chooses a thread to borrow, and tries again until the work on it gets done. The other threads keep running.

use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::inject::injection::{Borrowed, Site};
use crate::inject::return_trap;
use crate::ptrace::stopped::{Stop, Stopped};
use slowcall_intercept::seccomp::SystemCall;

use super::Remote;
use super::safe_point::{Verdict, judge};
use super::seccomp::Filters;
use crate::procfs::Process;

const PATIENCE: Duration = Duration::from_secs(10);
/// How long only a [`Verdict::Safe`] will do.
const TIME_TO_BE_CHOOSY: Duration = Duration::from_millis(200);

/// What the work on a thread is going to enter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The agent alone.
    Agent,
    /// The agent, which will read the loader's list of modules.
    ModuleList,
    /// The loader, and through that the allocator.
    Loader,
}

/// Why one try came to nothing.
enum Obstacle {
    LoaderLock,
    Lock,
    Place,
    Dispatch,
}

impl Obstacle {
    fn into_error(self) -> io::Error {
        io::Error::other(match self {
            Self::LoaderLock => {
                "for ten seconds one of its threads held the loader's lock, in dlopen or dl_iterate_phdr; try again, or use `slowcall run`"
            }
            Self::Lock => "for ten seconds its allocator or its loader was locked; try again, or use `slowcall run`",
            Self::Place => {
                "for ten seconds none of its threads was outside the allocator, the loader and the C library; try again, or use `slowcall run`"
            }
            Self::Dispatch => "its threads intercept their own system calls with syscall user dispatch; use frames",
        })
    }
}

/// How much a thread would notice a stop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Disturbance {
    /// It sleeps in a call that the kernel resumes exactly.
    None,
    /// It loses the time.
    Delay,
    /// Its call has to be continued, or its timeout starts again.
    Restart,
}

impl Remote {
    /// Runs `work` on a borrowed thread with a buffer of this size. It gives `None` if a lock was taken, and is then
    /// run again.
    pub(crate) fn with_thread<T>(
        &self,
        need: Need,
        buffer_len: usize,
        mut work: impl FnMut(&mut Borrowed) -> io::Result<Option<T>>,
    ) -> io::Result<T> {
        let start = Instant::now();
        let mut obstacle = Obstacle::Place;
        let mut round = 0;
        while start.elapsed() < PATIENCE && self.is_running() {
            let threads = match self.last_borrowed.take() {
                _ if !self.libc.lock_holders(need, &self.memory).is_empty() => {
                    obstacle = Obstacle::LoaderLock;
                    Vec::new()
                }
                Some(tid) => vec![tid],
                None => self.threads_by_disturbance(),
            };
            for tid in threads {
                let is_choosy = start.elapsed() < TIME_TO_BE_CHOOSY;
                let error = match self.try_thread(tid, need, is_choosy, buffer_len, &mut work) {
                    Ok(Ok(result)) => {
                        self.last_borrowed.set(Some(tid));
                        return Ok(result);
                    }
                    Ok(Err(found)) => {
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
            std::thread::sleep(Duration::from_micros(50 * round.min(40)));
            round += 1;
        }
        Err(if self.is_running() { obstacle.into_error() } else { io::Error::from_raw_os_error(libc::ENOEXEC) })
    }

    /// Stops a thread. It fails with `EAGAIN` if the thread is slow to stop, or stops for another reason.
    pub(crate) fn stop(&self, tid: u32) -> io::Result<Stopped> {
        const MILLISECONDS: u64 = 1000;
        let mut thread = Stopped::seize(tid)?;
        match self.tracee.wait(&mut thread, MILLISECONDS).map_err(io::Error::from) {
            Ok(Stop::Interrupted) => Ok(thread),
            Ok(Stop::Exec) => Err(io::Error::from_raw_os_error(libc::ENOEXEC)),
            Err(error) if error.raw_os_error() != Some(libc::ETIMEDOUT) => Err(error),
            _ => Err(io::Error::from_raw_os_error(libc::EAGAIN)),
        }
    }

    fn try_thread<T>(
        &self,
        tid: u32,
        need: Need,
        is_choosy: bool,
        buffer_len: usize,
        work: &mut impl FnMut(&mut Borrowed) -> io::Result<Option<T>>,
    ) -> io::Result<Result<T, Obstacle>> {
        let mut thread = self.stop(tid)?;
        // The process may have confined itself since it was first checked.
        let filters = Filters::of(&thread, self)?;
        if thread.dispatch_selector().is_some_and(|selector| self.is_dispatching(selector)) {
            return Ok(Err(Obstacle::Dispatch));
        }
        let allows = |call: &SystemCall| filters.allow(call);
        let spare = [self.spare[0], self.spare[1]];
        let site = Site { tracee: &self.tracee, spare, errno_offset: self.libc.errno_offset, allows: &allows };
        let mut verdict = judge(self, &thread, need);
        if let (Verdict::InAllocator(slot), false) = (verdict, is_choosy) {
            return_trap::run_until_return(&mut thread, &site, slot)?;
            verdict = judge(self, &thread, need);
        }
        if verdict != Verdict::Safe && (verdict != Verdict::Likely || is_choosy) {
            return Ok(Err(Obstacle::Place));
        }
        // The locks are recursive, so taking them says nothing about this thread.
        let holders = self.libc.lock_holders(need, &self.memory);
        if !holders.is_empty() && (holders.contains(&0) || holders.contains(&own_id(tid))) {
            return Ok(Err(Obstacle::LoaderLock));
        }
        Ok(work(&mut Borrowed::new(thread, site, buffer_len)?)?.ok_or(Obstacle::Lock))
    }

    fn is_dispatching(&self, selector: u64) -> bool {
        let mut state = [0];
        self.memory.read_exact_at(&mut state, selector).is_err() || state != [0]
    }

    fn threads_by_disturbance(&self) -> Vec<u32> {
        let mut threads = self.process.threads();
        threads.sort_by_cached_key(|tid| {
            disturbance(&fs::read_to_string(self.process.path(&format!("task/{tid}/syscall"))).unwrap_or_default())
        });
        threads
    }
}

/// From a thread's `syscall` file.
fn disturbance(state: &str) -> Disturbance {
    const RESUMED: [i64; 12] = [
        libc::SYS_nanosleep,
        libc::SYS_clock_nanosleep,
        libc::SYS_restart_syscall,
        libc::SYS_futex,
        libc::SYS_poll,
        libc::SYS_ppoll,
        libc::SYS_select,
        libc::SYS_pselect6,
        libc::SYS_pause,
        libc::SYS_rt_sigsuspend,
        libc::SYS_wait4,
        libc::SYS_waitid,
    ];
    match state.split(' ').next().and_then(|number| number.parse().ok()) {
        Some(number) if RESUMED.contains(&number) => Disturbance::None,
        Some(0..) => Disturbance::Restart,
        _ => Disturbance::Delay,
    }
}

/// A thread's id in its own PID namespace.
fn own_id(tid: u32) -> u32 {
    let ids = Process { pid: tid }.status("NSpid").unwrap_or_default();
    ids.split_whitespace().next_back().and_then(|id| id.parse().ok()).unwrap_or(tid)
}
