//! Runs a process's seccomp filters on the system calls that it is about to be given, before it is given any.

use anyhow::{Result, bail};
use slowcall_intercept::freeze::Stopped;

use crate::process::Process;

/// A name, a number, and the first arguments as they will be.
type Call = (&'static str, i64, [u64; 3]);

const EXECUTABLE: u64 = (libc::PROT_READ | libc::PROT_EXEC) as u64;
const WRITABLE: u64 = (libc::PROT_READ | libc::PROT_WRITE) as u64;
const UNIX: [u64; 3] = [libc::AF_UNIX as u64, (libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) as u64, 0];
const TO_LOAD: [Call; 19] = [
    ("memfd_create", libc::SYS_memfd_create, [0, 1, 0]),
    ("openat", libc::SYS_openat, [libc::AT_FDCWD as u64, 0, libc::O_CLOEXEC as u64]),
    ("read", libc::SYS_read, [9, 0, 0]),
    ("newfstatat", libc::SYS_newfstatat, [9, 0, 0]),
    ("close", libc::SYS_close, [9, 0, 0]),
    ("mmap", libc::SYS_mmap, [0, 0, EXECUTABLE]),
    ("mmap", libc::SYS_mmap, [0, 0, WRITABLE]),
    ("mprotect", libc::SYS_mprotect, [0, 0, 1]),
    ("munmap", libc::SYS_munmap, [0; 3]),
    ("madvise", libc::SYS_madvise, [0, 0, libc::MADV_WIPEONFORK as u64]),
    ("prlimit64", libc::SYS_prlimit64, [0, libc::RLIMIT_STACK as u64, 0]),
    ("getpid", libc::SYS_getpid, [0; 3]),
    ("nanosleep", libc::SYS_nanosleep, [0; 3]),
    ("rt_sigprocmask", libc::SYS_rt_sigprocmask, [u64::MAX, 0, 0]),
    ("rt_sigreturn", libc::SYS_rt_sigreturn, [0; 3]),
    ("restart_syscall", libc::SYS_restart_syscall, [0; 3]),
    ("socketpair", libc::SYS_socketpair, UNIX),
    ("recvmsg", libc::SYS_recvmsg, [9, 0, libc::MSG_CMSG_CLOEXEC as u64]),
    ("ppoll", libc::SYS_ppoll, [0, 1, 0]),
];
const IN_HOOKS: [Call; 6] = [
    ("gettid", libc::SYS_gettid, [0; 3]),
    ("getppid", libc::SYS_getppid, [0; 3]),
    ("prctl", libc::SYS_prctl, [libc::PR_GET_NAME as u64, 0, 0]),
    ("getrusage", libc::SYS_getrusage, [libc::RUSAGE_THREAD as u64, 0, 0]),
    ("clock_gettime", libc::SYS_clock_gettime, [libc::CLOCK_THREAD_CPUTIME_ID as u64, 0, 0]),
    ("sigaltstack", libc::SYS_sigaltstack, [0; 3]),
];
const TO_CONVERSE: [Call; 5] = [
    ("socket", libc::SYS_socket, UNIX),
    ("connect", libc::SYS_connect, [9, 0, 0]),
    ("sendmsg", libc::SYS_sendmsg, [9, 0, libc::MSG_NOSIGNAL as u64]),
    ("openat", libc::SYS_openat, [libc::AT_FDCWD as u64, 0, (libc::O_WRONLY | libc::O_CLOEXEC) as u64]),
    ("pwrite64", libc::SYS_pwrite64, [9, 0, 0]),
];

/// Fails if the agent could get the process killed, or could not be loaded. Says whether it may use the socket.
pub fn check(process: Process, hooks_make_calls: bool, is_trusted: bool) -> Result<bool> {
    let (pid, mut filters, ours) =
        (process.pid, Vec::new(), Process { pid: std::process::id() }.status("Seccomp_filters"));
    // A filter can be one thread's alone.
    for thread in process.threads().into_iter().map(|pid| Process { pid }) {
        match thread.status("Seccomp").as_deref() {
            None | Some("0") => {}
            Some("1") => {
                bail!("process {pid} is in seccomp's strict mode, where loading the agent would kill it; use frames")
            }
            _ => match read_filters(thread.pid) {
                Some(found) => filters.extend(found),
                // A filter that slowcall runs under too is its container's.
                None if is_trusted
                    || thread.has_ended()
                    || (ours.is_some() && ours == thread.status("Seccomp_filters")) => {}
                None => bail!(
                    "process {pid} has a seccomp filter that could kill it, and reading that needs CAP_SYS_ADMIN; run as root, or pass --trust-seccomp"
                ),
            },
        }
    }
    filters.sort();
    filters.dedup();
    let first_forbidden = |calls: &[Call], harmless: &[u32]| {
        calls
            .iter()
            .find(|call| {
                filters.iter().any(|filter| action(filter, call).is_none_or(|action| !harmless.contains(&action)))
            })
            .map(|call| call.0)
    };
    let (allowed, survivable) = (
        [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_LOG],
        [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_LOG, libc::SECCOMP_RET_ERRNO],
    );
    if let Some(name) = first_forbidden(&TO_LOAD, &allowed) {
        bail!(
            "the seccomp filter of process {pid} forbids {name}, which loading the agent needs; allow it, as with systemd's SystemCallFilter={name}"
        );
    }
    if let Some(name) = first_forbidden(&IN_HOOKS, &survivable).filter(|_| hooks_make_calls) {
        bail!(
            "the seccomp filter of process {pid} would kill it for {name}, which hooks call; pass --no-syscalls, or allow it in SystemCallFilter="
        );
    }
    Ok(first_forbidden(&TO_CONVERSE, &survivable).is_none())
}

fn read_filters(tid: u32) -> Option<Vec<Vec<u64>>> {
    let (mut thread, mut buffer, mut filters) = (Stopped::seize(tid).ok()?, [0; 4096], Vec::new());
    thread.wait(1000).ok()?;
    loop {
        match thread.seccomp_filter(filters.len(), &mut buffer) {
            Ok(len) => filters.push(buffer[..len].to_vec()),
            Err(error) => return (error.0 == libc::ENOENT).then_some(filters),
        }
    }
}

/// What a classic BPF program says to a call, unless it has an instruction that filters hardly use.
fn action(filter: &[u64], &(_, number, arguments): &Call) -> Option<u32> {
    const X86_64: u64 = 0xc000_003e;
    let data = [number as u64 | X86_64 << 32, 0, arguments[0], arguments[1], arguments[2], 0, 0, 0];
    let (mut value, mut index, mut stored, mut next) = (0u32, 0u32, [0u32; 16], 0);
    loop {
        let [code, _, if_true, if_false, operand @ ..] = filter.get(next)?.to_le_bytes();
        let (code, constant) = (u32::from(code), u32::from_le_bytes(operand));
        let other = if code & libc::BPF_X == 0 { constant } else { index };
        let branch = |is_taken: bool| usize::from(if is_taken { if_true } else { if_false });
        next += 1;
        match (code & 0x07, code & 0xf0) {
            (libc::BPF_LD, libc::BPF_ABS) => value = (data.get(constant as usize / 8)? >> (constant % 8 * 8)) as u32,
            (libc::BPF_LD, libc::BPF_IMM) => value = constant,
            (libc::BPF_LD, libc::BPF_MEM) => value = *stored.get(constant as usize)?,
            (libc::BPF_LDX, libc::BPF_MEM) => index = *stored.get(constant as usize)?,
            (libc::BPF_ST, _) => *stored.get_mut(constant as usize)? = value,
            (libc::BPF_ALU, libc::BPF_AND) => value &= other,
            (libc::BPF_ALU, libc::BPF_OR) => value |= other,
            (libc::BPF_MISC, 0) => index = value,
            (libc::BPF_JMP, libc::BPF_JA) => next += constant as usize,
            (libc::BPF_JMP, libc::BPF_JEQ) => next += branch(value == other),
            (libc::BPF_JMP, libc::BPF_JGT) => next += branch(value > other),
            (libc::BPF_JMP, libc::BPF_JGE) => next += branch(value >= other),
            (libc::BPF_JMP, libc::BPF_JSET) => next += branch(value & other != 0),
            (libc::BPF_RET, source) => {
                return Some(if source == 0 { constant } else { value } & libc::SECCOMP_RET_ACTION_FULL);
            }
            _ => return None,
        }
    }
}
