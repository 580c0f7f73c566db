//! Reads a process's seccomp filters, and runs them on system calls before it is given any.
//!
//! The agent's calls are known, and are checked beforehand. Those of the loader and the allocator vary, so each is
//! checked as a borrowed thread makes it.

use std::io;

use crate::arch::traced;
use crate::ptrace::stopped::Stopped;
use anyhow::{Result, anyhow, bail};
use slowcall_intercept::seccomp::{self, Action, LONGEST_FILTER, SystemCall};
use slowcall_protocol::syscalls::{Purpose, SYSCALLS};

use super::Remote;
use crate::procfs::Process;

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

/// The filters of one thread or several.
#[derive(Default)]
pub(crate) struct Filters(Vec<Vec<u64>>);

impl Filters {
    /// Those of a stopped thread. It fails if they can't be read and can't be trusted.
    pub fn of(thread: &Stopped, remote: &Remote) -> io::Result<Self> {
        if !has_filters_to_read(Process { pid: thread.tid() }, remote)? {
            return Ok(Self::default());
        }
        let filters = Self::read(thread);
        if filters.0.is_empty() && !remote.trusts_seccomp {
            return Err(unreadable(remote.process));
        }
        filters.protect_sleep(thread)?;
        Ok(filters)
    }

    /// Those of a stopped thread, or none if they can't be read.
    pub fn read(thread: &Stopped) -> Self {
        let mut buffer = [0; LONGEST_FILTER];
        let mut filters = Vec::new();
        while let Ok(len) = thread.seccomp_filter(filters.len(), &mut buffer) {
            filters.push(buffer[..len].to_vec());
        }
        Self(filters)
    }

    /// Keeps the kernel from resuming a stopped thread's sleep with a system call that they forbid.
    pub fn protect_sleep(&self, thread: &Stopped) -> io::Result<()> {
        if !self.allow(&SystemCall { number: libc::SYS_restart_syscall, ..SystemCall::default() }) {
            let mut registers = thread.registers()?;
            traced::avoid_restart_syscall(&mut registers);
            thread.set_registers(&registers)?;
        }
        Ok(())
    }

    pub fn allow(&self, call: &SystemCall) -> bool {
        self.actions(call).all(|action| action == Action::Allow)
    }

    fn actions(&self, call: &SystemCall) -> impl Iterator<Item = Action> {
        self.0.iter().map(|filter| seccomp::run(|index| filter.get(index).copied(), call))
    }

    /// The name of the first of the agent's calls for `purpose` that a filter has one of these actions for.
    fn first_met_with(&self, purpose: Purpose, actions: &[Action]) -> Option<&'static str> {
        let mut calls = SYSCALLS.iter().filter(|call| call.purpose == purpose);
        let found = calls.find(|call| {
            let call = SystemCall { number: call.number, arguments: call.arguments, address: 0 };
            self.actions(&call).any(|action| actions.contains(&action))
        });
        Some(found?.name)
    }
}

/// Finds out without stopping the thread, which for a sleeping one takes a system call that a filter may forbid.
fn has_filters_to_read(thread: Process, remote: &Remote) -> io::Result<bool> {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    match thread.status("Seccomp").as_deref() {
        None | Some("0") => return Ok(false),
        Some("1") => {
            let pid = remote.process.pid;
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
    if is_shared || remote.trusts_seccomp || thread.has_ended() { Ok(false) } else { Err(unreadable(remote.process)) }
}

fn unreadable(Process { pid }: Process) -> io::Error {
    io::Error::other(format!(
        "process {pid} has a seccomp filter that could kill it, and reading that needs CAP_SYS_ADMIN; run as root, or pass --trust-seccomp"
    ))
}

/// A filter can be one thread's alone, so this reads every thread's.
fn of_all_threads(remote: &Remote) -> io::Result<Filters> {
    const TRIES: usize = 10;
    let mut all = Vec::new();
    for tid in remote.process.threads() {
        let thread = Process { pid: tid };
        let mut tries = 0;
        while has_filters_to_read(thread, remote)? && !thread.has_ended() {
            tries += 1;
            match remote.stop(tid) {
                Ok(stopped) => {
                    all.extend(Filters::of(&stopped, remote)?.0);
                    break;
                }
                Err(error) if tries == TRIES => return Err(error),
                Err(_) => {}
            }
        }
    }
    all.sort();
    all.dedup();
    Ok(Filters(all))
}

/// Fails if the agent could get the process killed, or could not work. Says whether it may use the socket.
pub fn check(remote: &Remote) -> Result<bool> {
    let pid = remote.process.pid;
    let filters = of_all_threads(remote)?;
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
    if let Some(name) = filters.first_met_with(Purpose::Hook, &[Action::Intervene]).filter(|_| remote.hooks_make_calls)
    {
        bail!(
            "the seccomp filter of process {pid} would kill it for {name}, which hooks call; pass --no-syscalls, or allow it in SystemCallFilter="
        );
    }
    Ok(filters.first_met_with(Purpose::Conversation, &[Action::Intervene]).is_none())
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
