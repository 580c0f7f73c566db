//! A process whose threads can be borrowed.

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use slowcall_control::Image;

use super::tracer::as_tracer;
use crate::glibc::{Libc, Padding};
use crate::proc::Process;
use crate::ptrace::{Stop, Stopped, Tasks, Tracee};
use crate::seccomp::{Access, Filters};
use crate::sys::{self, Descriptor};

/// A process, with all that is known of it before a thread is stopped.
pub struct Target {
    pub process: Process,
    /// It stays that of the program that was running when it was opened.
    pub memory: File,
    pub tracee: Tracee,
    pub modules: Image,
    pub libc: Libc,
    pub padding: Padding,
    pub(super) seccomp: Access,
    /// Whether to give up soon on loading the agent, if its threads only sleep where they can't be borrowed.
    pub is_impatient: bool,
    /// The thread to try first, or zero.
    pub(super) last_borrowed: AtomicU32,
}

impl Target {
    /// `memory` is the process's `mem` file, open for writing.
    pub fn open(process: Process, memory: File, trusts_seccomp: bool) -> Result<Self> {
        let modules = Image(process.modules()?);
        let libc = Libc::find(&modules, &memory)?;
        let padding = Padding::find(&modules).context("its code leaves no room to call into it; use `slowcall run`")?;
        // SAFETY: `pidfd_open` only makes a descriptor. Each of the three is new, and nothing else has it.
        let tracee = unsafe {
            let pidfd = Errno::result(libc::syscall(libc::SYS_pidfd_open, process.pid, 0))?;
            Tracee {
                pid: process.pid,
                pidfd: Some(Descriptor::own(pidfd as i32)),
                tasks: Tasks(Descriptor::own(File::open(process.path("task"))?.into_raw_fd())),
                memory: Descriptor::own(memory.try_clone()?.into_raw_fd()),
                continuation: padding.continuation,
                former_continuation: None,
            }
        };
        let seccomp = Access { process, is_trusted: trusts_seccomp };
        Ok(Self {
            process,
            memory,
            tracee,
            modules,
            libc,
            padding,
            seccomp,
            is_impatient: false,
            last_borrowed: AtomicU32::new(0),
        })
    }

    /// After an exit or an exec, the old program's memory reads as empty.
    pub fn is_running(&self) -> bool {
        self.memory.read_exact_at(&mut [0], self.libc.close).is_ok()
    }

    /// A copy of one of the process's descriptors.
    pub fn descriptor(&self, number: u64) -> io::Result<OwnedFd> {
        let process = self.tracee.pidfd.as_ref().ok_or(Errno::EBADF)?.number();
        // SAFETY: the call only makes a descriptor, which is ours.
        unsafe {
            let copy = Errno::result(libc::syscall(libc::SYS_pidfd_getfd, process, number, 0))?;
            Ok(OwnedFd::from_raw_fd(copy as i32))
        }
    }

    /// Runs `work` on a stopped thread. It fails with `EAGAIN` if the thread is slow to stop, or stops for another reason.
    pub(super) fn with_stopped<T: Send>(
        &self,
        tid: u32,
        work: impl FnOnce(Stopped) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        const TIME_TO_STOP: Duration = Duration::from_secs(1);
        as_tracer(self.process, || {
            let mut thread = Stopped::seize(tid)?;
            match self.tracee.wait(&mut thread, TIME_TO_STOP) {
                Ok(Stop::Interrupted) => work(thread),
                Ok(Stop::Exec) => Err(Errno::ENOEXEC.into()),
                Ok(_) | Err(sys::Errno(libc::ETIMEDOUT)) => Err(Errno::EAGAIN.into()),
                Err(error) => Err(error.into()),
            }
        })
    }

    /// The seccomp filters of all its threads, since a filter can be one thread's alone.
    pub fn filters(&self) -> io::Result<Filters> {
        let mut all = Filters::default();
        for tid in self.process.threads() {
            all.merge(self.filters_of(Process { pid: tid })?);
        }
        Ok(all)
    }

    fn filters_of(&self, thread: Process) -> io::Result<Filters> {
        const TRIES: usize = 10;
        let mut tries = 0;
        while self.seccomp.has_filters_to_read(thread)? && !thread.has_ended() {
            tries += 1;
            match self.with_stopped(thread.pid, |stopped| Ok(self.seccomp.filters_of(&stopped))) {
                Ok(filters) => return filters,
                Err(error) if tries == TRIES => return Err(error),
                Err(_) => {}
            }
        }
        Ok(Filters::default())
    }
}
