//! Gets at a thread's filters, which only a privileged tracer can read.

use std::io;

use super::filters::Filters;
use crate::proc::Process;
use crate::ptrace::Stopped;

/// The way to one process's filters.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub process: Process,
    /// Whether to go ahead under a filter that can't be read.
    pub is_trusted: bool,
}

impl Access {
    /// The filters of a stopped thread. It fails if they can't be read and are not trusted.
    pub fn filters_of(self, thread: &Stopped) -> io::Result<Filters> {
        if !self.has_filters_to_read(Process { pid: thread.tid() })? {
            return Ok(Filters::default());
        }
        let filters = Filters::read(thread);
        if filters.is_empty() && !self.is_trusted {
            return Err(self.unreadable());
        }
        filters.protect_sleep(thread)?;
        Ok(filters)
    }

    /// Finds out without stopping the thread, which for a sleeping one takes a system call that a filter may forbid.
    pub fn has_filters_to_read(self, thread: Process) -> io::Result<bool> {
        const CAP_SYS_ADMIN: u64 = 1 << 21;
        match thread.status("Seccomp").as_deref() {
            None | Some("0") => return Ok(false),
            Some("1") => {
                let pid = self.process.pid;
                return Err(io::Error::other(format!(
                    "process {pid} is in seccomp's strict mode, where a call into it would kill it; use frames"
                )));
            }
            Some(_) => {}
        }
        let ours = Process { pid: std::process::id() };
        let capabilities = ours.status("CapEff").and_then(|mask| u64::from_str_radix(&mask, 16).ok()).unwrap_or(0);
        if capabilities & CAP_SYS_ADMIN != 0 && ours.status("Seccomp").as_deref() == Some("0") {
            return Ok(true);
        }
        // A filter that slowcall runs under too is its container's.
        let count = ours.status("Seccomp_filters");
        let is_shared = count.is_some() && count == thread.status("Seccomp_filters");
        if is_shared || self.is_trusted || thread.has_ended() { Ok(false) } else { Err(self.unreadable()) }
    }

    fn unreadable(self) -> io::Error {
        let pid = self.process.pid;
        io::Error::other(format!(
            "process {pid} has a seccomp filter that could kill it, and reading that needs CAP_SYS_ADMIN; run as root, or pass --trust-seccomp"
        ))
    }
}
