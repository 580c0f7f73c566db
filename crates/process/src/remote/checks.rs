//! The reasons not to touch a process, in words that say what to do.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use slowcall_symbols::{Credentials, Program, Refusal};

use crate::arch::SHADOW_STACK_STATUS;
use crate::proc::Process;

/// How long a slowcall that has just been killed is given to restore the process.
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

/// Opens a process's memory, and locks it against a second attach.
pub fn open_memory(process: Process) -> Result<File> {
    let pid = process.pid;
    if process.has_ended() {
        bail!("process {pid} has ended");
    }
    let memory = File::options()
        .read(true)
        .write(true)
        .open(process.path("mem"))
        .map_err(|error| explain(process, error.into()))?;
    let start = Instant::now();
    // SAFETY: it only locks a descriptor of ours, until that is closed.
    while unsafe { libc::flock(memory.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } != 0 {
        if start.elapsed() > TIME_TO_LEAVE {
            bail!("another slowcall is attached to process {pid}; end that one first");
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    if let Some(tracer) = process.status("TracerPid").filter(|tracer| tracer != "0") {
        let name = Process { pid: tracer.parse()? }.status("Name").unwrap_or_default();
        bail!("process {pid} is already traced by {name} ({tracer}); detach that first");
    }
    if process.status("State").is_some_and(|state| state.starts_with(['T', 't'])) {
        bail!("process {pid} is stopped; continue it with `kill -CONT {pid}` first");
    }
    if process.threads().into_iter().any(has_shadow_stack) {
        bail!("process {pid} has a shadow stack, which rules out calling into it; start it with `slowcall run`");
    }
    let name = fs::read_link(process.path("exe"))
        .map_err(|_| anyhow!("process {pid} runs no program; it may be the kernel's"))?;
    match Program::inspect_with(&name, Credentials::current(), |_| File::open(process.path("exe"))) {
        Ok(_) | Err(Refusal::Setuid(_) | Refusal::Setgid(_) | Refusal::Capabilities(_)) => Ok(memory),
        Err(refusal) => Err(refusal.into()),
    }
}

fn has_shadow_stack(tid: u32) -> bool {
    SHADOW_STACK_STATUS
        .is_some_and(|(field, word)| Process { pid: tid }.status(field).is_some_and(|has| has.contains(word)))
}

/// Puts a failure to attach into words.
pub fn explain(process: Process, error: anyhow::Error) -> anyhow::Error {
    let pid = process.pid;
    match error.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error) {
        _ if process.has_ended() => anyhow!("process {pid} ended while slowcall was attaching"),
        Some(libc::ENOEXEC) => {
            anyhow!("process {pid} executed another program while slowcall was attaching; try again")
        }
        Some(libc::ETIMEDOUT) => anyhow!(
            "a thread of process {pid} did not stop or answer in time, and may be stuck in the kernel; try again"
        ),
        Some(libc::EPERM | libc::EACCES) => {
            let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
            let is_ours =
                fs::metadata(process.path("mem")).is_ok_and(|about| about.uid() == nix::unistd::geteuid().as_raw());
            let cause = match scope.trim() {
                "3" => "kernel.yama.ptrace_scope is 3, which forbids it until the next boot".into(),
                scope @ ("1" | "2") if is_ours => {
                    format!("kernel.yama.ptrace_scope is {scope}, so run as root or set that to 0")
                }
                _ => {
                    "that needs CAP_SYS_PTRACE, so run as root, or in a container with --cap-add SYS_PTRACE".to_owned()
                }
            };
            anyhow!("process {pid} may not be traced: {cause}. `slowcall run` starts a program without ptrace")
        }
        _ => error,
    }
}

pub fn is_in_other_pid_namespace(process: Process) -> bool {
    fs::read_link(process.path("ns/pid")).ok() != fs::read_link("/proc/self/ns/pid").ok()
}

/// Tells one program's file from another.
pub fn program_of(process: Process) -> Option<(u64, u64)> {
    fs::metadata(process.path("exe")).ok().map(|about| (about.dev(), about.ino()))
}
