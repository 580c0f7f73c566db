//! The watcher's own thread: its clocks, and how it sleeps.

use std::time::Duration;

use nix::sys::time::TimeSpec;
use nix::time::ClockId;
use slowcall_record::Half;

use super::confinement::Privileged;

pub fn monotonic() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().map(Duration::from).unwrap_or_default()
}

/// That of the calling thread.
pub fn own_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}

/// Sleeps while `futex` is one, for at most `limit`. Any process that shares it can end that.
pub fn rest(futex: &Half, limit: Duration) {
    let limit = TimeSpec::from(limit);
    // SAFETY: it only reads the futex and the limit.
    unsafe { libc::syscall(libc::SYS_futex, std::ptr::from_ref(futex), libc::FUTEX_WAIT, 1, limit.as_ref()) };
}

/// Ends a [`rest`].
pub fn rouse(futex: &Half) {
    futex.set(0);
    // SAFETY: a wake-up touches no memory.
    unsafe { libc::syscall(libc::SYS_futex, std::ptr::from_ref(futex), libc::FUTEX_WAKE, 1) };
}

/// Asks for the shortest time slice. From Linux 6.12 that gets the calling thread a busy CPU sooner, but no more of it.
pub fn prefer_prompt_wake_ups() {
    const SHORTEST_SLICE: u64 = 100_000;
    if !Privileged::SetScheduling.is_safe_to_try() {
        return;
    }
    let size = size_of::<libc::sched_attr>();
    // SAFETY: zeros are a valid value, and the calls read or write that many bytes of it.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let is_known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
        if is_known && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = SHORTEST_SLICE;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
