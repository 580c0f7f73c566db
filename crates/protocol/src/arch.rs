//! The system calls that not every CPU has.

#[cfg(target_arch = "x86_64")]
pub use libc::{SYS_epoll_wait as SYS_EPOLL_WAIT, SYS_poll as SYS_POLL, SYS_select as SYS_SELECT};

/// No call has these numbers.
#[cfg(not(target_arch = "x86_64"))]
mod absent {
    pub const SYS_EPOLL_WAIT: i64 = i64::MIN;
    pub const SYS_POLL: i64 = i64::MIN + 1;
    pub const SYS_SELECT: i64 = i64::MIN + 2;
}
#[cfg(not(target_arch = "x86_64"))]
pub use absent::*;
