//! Waits for a traced thread to stop or end, in a way that can give up.

use core::time::Duration;

use crate::sys::{self, Errno};

/// Asks until there is a status as `waitpid` gives it. It fails with `ETIMEDOUT` after about that long.
pub fn poll(limit: Duration, status: impl Fn() -> Result<Option<i32>, Errno>) -> Result<i32, Errno> {
    const QUICK_LOOKS: u64 = 200;
    const PAUSES_PER_MILLISECOND: u64 = 10;
    for look in 0..QUICK_LOOKS + limit.as_millis() as u64 * PAUSES_PER_MILLISECOND {
        if let Some(status) = status()? {
            return Ok(status);
        }
        if look < QUICK_LOOKS {
            sys::yield_cpu();
        } else {
            sys::pause();
        }
    }
    Err(Errno(libc::ETIMEDOUT))
}

/// Collects a thread's status, if it has a new one.
pub fn take_status(tid: u32) -> Result<Option<i32>, Errno> {
    let mut status = 0i32;
    let arguments = [tid as usize, &raw mut status as usize, (libc::__WALL | libc::WNOHANG) as usize, 0];
    // SAFETY: it writes only `status`.
    let found = unsafe { sys::call(libc::SYS_wait4, arguments) }.or(Err(Errno(libc::ESRCH)))?;
    Ok((found != 0).then_some(status))
}

/// The status of a thread that has stopped, which stays to be collected. It fails with `ESRCH` if the thread has ended.
pub fn peek_at_stop(tid: u32) -> Result<Option<i32>, Errno> {
    // SAFETY: zeros are a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { core::mem::zeroed() };
    let options = libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | libc::WNOHANG | libc::__WALL;
    let arguments = [libc::P_PID as usize, tid as usize, &raw mut info as usize, options as usize, 0];
    // SAFETY: it writes only `info`.
    unsafe { sys::call(libc::SYS_waitid, arguments) }.or(Err(Errno(libc::ESRCH)))?;
    match info.si_code {
        0 => Ok(None),
        // SAFETY: `waitid` has filled in the fields of a child's signal.
        libc::CLD_TRAPPED => Ok(Some(libc::W_STOPCODE(unsafe { info.si_status() }))),
        _ => Err(Errno(libc::ESRCH)),
    }
}
