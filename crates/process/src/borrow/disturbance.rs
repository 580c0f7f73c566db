//! Ranks threads by how much they would notice a stop.

use std::fs;

use crate::arch::syscalls::{EPOLL_WAITS, RESUMED_WAITS};
use crate::proc::Process;

/// How much a thread would notice a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Disturbance {
    /// It sleeps in a call that the kernel resumes exactly.
    None,
    /// It loses the time.
    Delay,
    /// Its call has to be continued, or its timeout starts again.
    Restart,
}

/// A process's threads, the least disturbed first, and the main thread last.
///
/// While that one is traced, the kernel no longer discards a signal that the process ignores. It wakes another thread
/// for it instead, whose `epoll_wait` fails with `EINTR`.
pub fn threads_by_disturbance(process: Process) -> Vec<u32> {
    let mut threads = process.threads();
    threads.sort_by_cached_key(|&tid| {
        let state = fs::read_to_string(process.path(&format!("task/{tid}/syscall"))).unwrap_or_default();
        (tid == process.pid, disturbance(&state))
    });
    threads
}

/// From a thread's `syscall` file, which has the call's number and then its arguments.
fn disturbance(state: &str) -> Disturbance {
    let mut fields = state.split(' ');
    let number = fields.next().and_then(|number| number.parse().ok());
    let fourth = fields.nth(3).and_then(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let has_no_timeout = fourth.is_some_and(|timeout| (timeout as i32) < 0);
    match number {
        Some(number) if RESUMED_WAITS.contains(&number) => Disturbance::None,
        Some(number) if EPOLL_WAITS.contains(&number) && has_no_timeout => Disturbance::None,
        Some(0..) => Disturbance::Restart,
        _ => Disturbance::Delay,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_epoll(timeout: &str) -> Disturbance {
        disturbance(&format!("{} 0x3 0x7ffc0000 0x1 {timeout} 0x0 0x8 0x7ffc0000 0x7f000000", libc::SYS_epoll_pwait))
    }

    #[test]
    fn a_wait_without_a_timeout_loses_nothing_by_starting_again() {
        assert_eq!(in_epoll("0xffffffff"), Disturbance::None);
    }

    #[test]
    fn a_running_thread_is_preferred_to_one_whose_timeout_would_start_again() {
        assert!(disturbance("running") < in_epoll("0x3e8"));
    }
}
