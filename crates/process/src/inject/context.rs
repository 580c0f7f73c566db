//! What running code on a thread needs to know of it and its process.

use std::io;

use slowcall_intercept::seccomp::SystemCall;

use crate::glibc::Padding;
use crate::ptrace::Tracee;

/// The surroundings of one thread.
#[derive(Clone, Copy)]
pub struct ThreadContext<'a> {
    pub tracee: &'a Tracee,
    pub padding: Padding,
    /// The offset of `errno` from the thread pointer.
    pub errno_offset: u64,
    /// Whether the thread's seccomp filters let it make a system call.
    pub allows: &'a dyn Fn(&SystemCall) -> bool,
}

impl ThreadContext<'_> {
    /// A system call that does nothing. Filters also see a call that the tracer skips, and most forbid its number, -1.
    pub(super) fn harmless_call(&self) -> io::Result<i64> {
        const CANDIDATES: [i64; 4] = [libc::SYS_getpid, libc::SYS_gettid, libc::SYS_getuid, libc::SYS_sched_yield];
        let address = self.padding.call_routine;
        let is_allowed = |&number: &i64| (self.allows)(&SystemCall { number, arguments: [0; 6], address });
        CANDIDATES.into_iter().find(is_allowed).ok_or_else(|| forbidden("getpid"))
    }

    /// Fails, with the call's name, if a filter forbids it.
    pub(super) fn require(&self, name: &str, call: &SystemCall) -> io::Result<()> {
        if (self.allows)(call) { Ok(()) } else { Err(forbidden(name)) }
    }
}

fn forbidden(name: &str) -> io::Error {
    io::Error::other(format!("its seccomp filter forbids {name}; allow it, as with systemd's SystemCallFilter={name}"))
}
