//! Keeps the rings within a share of the limit on locked memory.
//!
//! The kernel charges a ring to our user's `locked_vm`, whatever our capabilities. io_uring, `MSG_ZEROCOPY` and `AF_XDP`
//! check that same count against their caller's `RLIMIT_MEMLOCK`, so a ring takes room from the program.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use slowcall_process::Process;

/// All rings together take no more than this fraction of the limit.
const SHARE: usize = 4;

/// There is one, as the kernel has one count for the user.
static BUDGET: Mutex<Budget> = Mutex::new(Budget { cap: usize::MAX, used: 0 });

struct Budget {
    cap: usize,
    used: usize,
}

/// Bytes of the budget, which go back when it is dropped.
pub struct Charge(usize);

fn budget() -> MutexGuard<'static, Budget> {
    BUDGET.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many bytes all rings may take.
pub fn cap() -> usize {
    budget().cap
}

/// How many of those are free.
pub fn left() -> usize {
    let budget = budget();
    budget.cap.saturating_sub(budget.used)
}

/// Lowers the cap to the share of this process's limit, if our rings count against that.
pub fn heed(pid: u32) {
    let process = Process { pid };
    if is_our_user(process)
        && !may_lock_any_amount(process)
        && let Some(limit) = fs::read_to_string(process.path("limits")).ok().as_deref().and_then(soft_limit)
    {
        let mut budget = budget();
        budget.cap = budget.cap.min(limit / SHARE);
    }
}

fn is_our_user(process: Process) -> bool {
    let real_user = |process: Process| Some(process.status("Uid")?.split_whitespace().next()?.to_owned());
    real_user(process) == real_user(Process { pid: std::process::id() })
}

/// `CAP_IPC_LOCK` counts only in the first user namespace, which has every id.
fn may_lock_any_amount(process: Process) -> bool {
    const CAP_IPC_LOCK: u64 = 1 << 14;
    let capabilities = process.status("CapEff").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    let has_every_id = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
    capabilities.is_some_and(|mask| mask & CAP_IPC_LOCK != 0)
        && fs::read_to_string(process.path("uid_map")).map_or(true, has_every_id)
}

/// `None` if it is unlimited.
fn soft_limit(limits: &str) -> Option<usize> {
    let values = limits.lines().find_map(|line| line.strip_prefix("Max locked memory"))?;
    values.split_whitespace().next()?.parse().ok()
}

impl Charge {
    /// `None` if so many bytes are not free.
    pub fn take(bytes: usize) -> Option<Self> {
        let mut budget = budget();
        budget.used = budget.used.checked_add(bytes).filter(|&used| used <= budget.cap)?;
        Some(Self(bytes))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        budget().used -= self.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_soft_limit_is_the_one_that_counts() {
        let limits = "Max open files  1024  4096  files\nMax locked memory  65536  8388608  bytes\n";
        assert_eq!(soft_limit(limits), Some(65536));
    }
}
