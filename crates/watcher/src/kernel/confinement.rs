//! Which system calls slowcall itself may try. In a hardened service it inherits the seccomp filter, which may kill it
//! for one that would otherwise only fail.

use std::fs;
use std::sync::OnceLock;

/// A system call that sandboxes often forbid.
#[derive(Clone, Copy)]
pub enum Privileged {
    OpenPerfEvent,
    SetScheduling,
    Trace,
}

impl Privileged {
    /// Whether a process like this one survives the call.
    pub fn is_safe_to_try(self) -> bool {
        static ANSWERS: [OnceLock<bool>; 3] = [const { OnceLock::new() }; 3];
        *ANSWERS[self as usize].get_or_init(|| !is_filtered() || child_survives(self.numbers()))
    }

    fn numbers(self) -> &'static [libc::c_long] {
        match self {
            Self::OpenPerfEvent => &[libc::SYS_perf_event_open],
            Self::SetScheduling => &[libc::SYS_sched_getattr, libc::SYS_sched_setattr],
            Self::Trace => &[libc::SYS_ptrace],
        }
    }
}

fn is_filtered() -> bool {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    !status.split(|&byte| byte == b'\n').any(|line| line == b"Seccomp:\t0")
}

/// Has a copy of this process make the calls, with arguments that each of them refuses.
fn child_survives(numbers: &[libc::c_long]) -> bool {
    const INVALID: libc::c_long = -1;
    // Without flags it is a fork that sends no SIGCHLD, so no other code learns of the child.
    // SAFETY: the child has its own copy of memory, and makes only system calls until it ends.
    let child = unsafe { libc::syscall(libc::SYS_clone, 0_i64, 0_i64, 0_i64, 0_i64, 0_i64) } as libc::pid_t;
    if child == 0 {
        // SAFETY: no argument is a valid pointer, and none of the calls takes a lock.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0_u64);
            for &number in numbers {
                libc::syscall(number, INVALID, INVALID, INVALID, INVALID, INVALID, INVALID);
            }
            libc::_exit(0);
        }
    }
    let mut status = 0;
    // SAFETY: it writes only `status`.
    let wait = || nix::errno::Errno::result(unsafe { libc::waitpid(child, &raw mut status, libc::__WCLONE) });
    let has_ended =
        child > 0 && std::iter::repeat_with(wait).find(|result| *result != Err(nix::Error::EINTR)) == Some(Ok(child));
    has_ended && status == 0
}
