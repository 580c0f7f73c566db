//! Keeps the tracing out of the process that a user can name.
//!
//! A tracer that dies just after it has stopped a thread can't hide the stop, and the thread's `epoll_wait` fails with
//! `EINTR`. So the work is done in a child, which restores the target if its parent is killed.

use std::time::Duration;

use anyhow::Result;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid};

/// The process that the user started.
#[derive(Clone, Copy)]
pub struct ParentWatchdog(Pid);

impl ParentWatchdog {
    /// Returns in a child. The parent passes `stoppers`, which must be blocked, on to it and ends as it does.
    pub fn split(stoppers: SigSet) -> Result<Self> {
        let (watchdog, awaited) = (getpid(), stoppers | Signal::SIGCHLD);
        awaited.thread_block()?;
        // SAFETY: no other thread has been started yet.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            set_pdeathsig(Signal::SIGHUP)?;
            if getppid() != watchdog {
                std::process::exit(1);
            }
            return Ok(Self(watchdog));
        };
        loop {
            match waitpid(child, Some(WaitPidFlag::WNOHANG))? {
                WaitStatus::Exited(_, status) => std::process::exit(status),
                WaitStatus::Signaled(_, signal, _) => std::process::exit(128 + signal as i32),
                _ => {}
            }
            match crate::shell::signals::next(&awaited, Duration::from_secs(1)) {
                Some((Signal::SIGCHLD, _)) | None => {}
                Some((signal, _)) => _ = kill(child, signal),
            }
        }
    }

    pub fn is_alive(self) -> bool {
        getppid() == self.0
    }
}
