//! Notices the program giving up system calls or the CPU's counter, so that the agent gives them up first.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use slowcall_intercept::confinement;
use slowcall_intercept::seccomp::LONGEST_FILTER;
use slowcall_intercept::sys::{self, PAGE};
use slowcall_protocol::syscalls::{Purpose, SYSCALLS};

use super::process;

static A_THREAD_LOST_THE_COUNTER: AtomicBool = AtomicBool::new(false);

/// What a system call takes away from the thread that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restriction {
    /// The calls that the `sock_fprog` at this address forbids.
    Filter(usize),
    /// Nearly every call, and the counter too.
    StrictMode,
    Counter,
}

impl Restriction {
    /// Libraries test for seccomp with calls that are bound to fail, and those restrict nothing.
    pub fn made_by(number: i64, [first, second, third]: [usize; 3]) -> Option<Self> {
        const MODE_STRICT: usize = libc::SECCOMP_MODE_STRICT as usize;
        const MODE_FILTER: usize = libc::SECCOMP_MODE_FILTER as usize;
        const FAULT_ON_READ: u32 = libc::PR_TSC_SIGSEGV as u32;
        match number {
            libc::SYS_prctl => match (first as i32, second) {
                (libc::PR_SET_SECCOMP, mode) if mode as u32 as usize == MODE_STRICT => Some(Self::StrictMode),
                (libc::PR_SET_SECCOMP, mode) if mode as u32 as usize == MODE_FILTER && third != 0 => {
                    Some(Self::Filter(third))
                }
                (libc::PR_SET_TSC, mode) if mode as u32 == FAULT_ON_READ => Some(Self::Counter),
                _ => None,
            },
            libc::SYS_seccomp => match first as u32 {
                libc::SECCOMP_SET_MODE_STRICT if second as u32 == 0 && third == 0 => Some(Self::StrictMode),
                libc::SECCOMP_SET_MODE_FILTER if third != 0 => Some(Self::Filter(third)),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn takes_counter(self) -> bool {
        matches!(self, Self::StrictMode | Self::Counter)
    }

    /// Has the whole agent keep to it from now on.
    pub fn obey(self) {
        if self.takes_counter() {
            A_THREAD_LOST_THE_COUNTER.store(true, Release);
        }
        match self {
            Self::Counter => {}
            Self::Filter(program) if !process::avoids_syscalls() && sys::can_test_pages() => add_filter(program),
            Self::Filter(_) | Self::StrictMode => confinement::forbid_all(),
        }
    }
}

/// A filter that can't be read is one that the kernel will refuse.
fn add_filter(program: usize) {
    let is_readable = |start: usize, len: usize| {
        let last = start.saturating_add(len - 1);
        (start..last).step_by(PAGE).chain([last]).all(sys::is_readable)
    };
    if !is_readable(program, size_of::<libc::sock_fprog>()) {
        return;
    }
    // SAFETY: it has been found readable, and any bytes are a valid value.
    let libc::sock_fprog { len, filter } = unsafe { (program as *const libc::sock_fprog).read_unaligned() };
    let len = usize::from(len);
    if (1..=LONGEST_FILTER).contains(&len) && is_readable(filter as usize, len * size_of::<u64>()) {
        // SAFETY: likewise.
        confinement::add_filter((0..len).map(|index| unsafe { filter.cast::<u64>().add(index).read_unaligned() }));
    }
}

/// Whether the known filters let through every system call that has this purpose.
pub fn allows(purpose: Purpose) -> bool {
    let mut calls = SYSCALLS.iter().filter(|call| call.purpose == purpose);
    calls.all(|call| confinement::allows(call.number, call.arguments))
}

/// Whether the supervisor can be asked about a new library.
pub fn may_hook_library() -> bool {
    !process::avoids_syscalls() && confinement::allows(libc::SYS_socket, socket_arguments())
}

fn socket_arguments() -> [u64; 6] {
    SYSCALLS.iter().find(|call| call.number == libc::SYS_socket).map_or([0; 6], |call| call.arguments)
}

/// Whether an agent could start in a program that this process executes. It would inherit the filters unawares.
pub fn may_follow_exec(times_stretches: bool) -> bool {
    let mut purposes = [Purpose::SetUp, Purpose::Conversation, Purpose::Hook].into_iter();
    !process::avoids_syscalls() && purposes.all(allows) && (!times_stretches || allows(Purpose::Questions))
}

/// Whether the calling thread can read the CPU's counter, on which the kernel's clocks in the vDSO depend too.
pub fn may_read_counter() -> bool {
    let mut mode = 0i32;
    // SAFETY: it writes only `mode`.
    let mut ask = || unsafe { sys::call(libc::SYS_prctl, [libc::PR_GET_TSC as usize, &raw mut mode as usize]) };
    if !process::avoids_syscalls() && ask().is_ok() {
        mode != libc::PR_TSC_SIGSEGV
    } else {
        !A_THREAD_LOST_THE_COUNTER.load(Acquire)
    }
}

#[cfg(test)]
mod tests {
    use libc::{SYS_prctl, SYS_seccomp};

    use super::Restriction;

    const SET_SECCOMP: usize = libc::PR_SET_SECCOMP as usize;
    const SET_COUNTER: usize = libc::PR_SET_TSC as usize;

    #[test]
    fn a_filter_is_seen_through_either_call() {
        assert_eq!(Restriction::made_by(SYS_prctl, [SET_SECCOMP, 2, 0x1000]), Some(Restriction::Filter(0x1000)));
        assert_eq!(Restriction::made_by(SYS_seccomp, [1, 0, 0x1000]), Some(Restriction::Filter(0x1000)));
    }

    #[test]
    fn a_library_s_test_for_seccomp_restricts_nothing() {
        assert_eq!(Restriction::made_by(SYS_seccomp, [0, 1, 0]), None);
        assert_eq!(Restriction::made_by(SYS_seccomp, [1, 1, 0]), None);
    }

    #[test]
    fn strict_mode_takes_the_counter() {
        assert!(Restriction::made_by(SYS_prctl, [SET_SECCOMP, 1, 0]).unwrap().takes_counter());
    }

    #[test]
    fn only_forbidding_the_counter_is_a_restriction() {
        assert_eq!(Restriction::made_by(SYS_prctl, [SET_COUNTER, 2, 0]), Some(Restriction::Counter));
        assert_eq!(Restriction::made_by(SYS_prctl, [SET_COUNTER, 1, 0]), None);
    }
}
