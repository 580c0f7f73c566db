//! Checks filters against the system calls that attaching needs, and names the one that is forbidden.

use anyhow::{Result, anyhow, bail};
use slowcall_intercept::seccomp::{Action, SystemCall};
use slowcall_protocol::syscalls::{Purpose, SYSCALLS};

use super::filters::Filters;

/// Those that attaching makes beside the agent's, with their arguments.
const OF_THE_TRACER: [(&str, i64, [u64; 6]); 2] = [
    ("memfd_create", libc::SYS_memfd_create, [0, libc::MFD_CLOEXEC as u64, 0, 0, 0, 0]),
    // The kernel makes it to resume a sleep after a stop.
    ("restart_syscall", libc::SYS_restart_syscall, [0; 6]),
];
/// Those of the loader that the agent does not make too, for messages.
const OF_THE_LOADER: [(&str, i64); 7] = [
    ("memfd_create", libc::SYS_memfd_create),
    ("read", libc::SYS_read),
    ("pread64", libc::SYS_pread64),
    ("fstat", libc::SYS_fstat),
    ("newfstatat", libc::SYS_newfstatat),
    ("statx", libc::SYS_statx),
    ("getcwd", libc::SYS_getcwd),
];

/// Which of the things that the agent can do without are allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowed {
    /// Using the supervisor's socket.
    pub may_converse: bool,
    /// Waking the watcher.
    pub may_rouse: bool,
    /// Asking what a descriptor is, or whether a mutex is held.
    pub may_ask_questions: bool,
    /// Whether a thread may read the CPU clock of another.
    pub may_read_other_clocks: bool,
}

/// Fails if the agent could get the process killed, or could not work.
pub fn check(filters: &Filters, pid: u32, hooks_make_calls: bool) -> Result<Allowed> {
    for (name, number, arguments) in OF_THE_TRACER {
        if !filters.allow(&SystemCall { number, arguments, address: 0 }) {
            return Err(forbids_loading(pid, name));
        }
    }
    for purpose in [Purpose::SetUp, Purpose::Attach] {
        if let Some(name) = filters.first_met_with(purpose, &[Action::Fail, Action::Intervene]) {
            return Err(forbids_loading(pid, name));
        }
    }
    if let Some(name) = filters.first_met_with(Purpose::Hook, &[Action::Intervene]).filter(|_| hooks_make_calls) {
        bail!(
            "the seccomp filter of process {pid} would kill it for {name}, which hooks call; pass --no-syscalls, or allow it in SystemCallFilter="
        );
    }
    let is_safe = |purpose| filters.first_met_with(purpose, &[Action::Intervene]).is_none();
    Ok(Allowed {
        may_converse: is_safe(Purpose::Conversation),
        may_rouse: is_safe(Purpose::Rouse),
        may_ask_questions: is_safe(Purpose::Questions),
        may_read_other_clocks: is_safe(Purpose::OtherClock),
    })
}

pub fn forbids_loading(pid: u32, name: &str) -> anyhow::Error {
    anyhow!(
        "the seccomp filter of process {pid} forbids {name}, which loading the agent needs; allow it, as with systemd's SystemCallFilter={name}"
    )
}

/// A system call's name, or else its number.
pub fn name_of(number: i64) -> String {
    let mut known = SYSCALLS.iter().map(|call| (call.name, call.number)).chain(OF_THE_LOADER);
    known.find(|&(_, other)| other == number).map_or_else(|| number.to_string(), |(name, _)| name.to_owned())
}
