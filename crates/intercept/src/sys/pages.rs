//! Questions about the process's pages, asked without the risk of a fault.

use core::ffi::c_int;

use super::{Errno, Mapping, PAGE, call, confinement};

/// Whether the kernel can hand a page to a forked child as zeros. An emulator may accept any advice and follow none.
pub fn can_wipe_on_fork() -> bool {
    const NO_SUCH_ADVICE: c_int = 0x7fff;
    // SAFETY: the page is ours, and holds nothing.
    let is_accepted = |page: &Mapping, advice| unsafe { page.advise(advice) }.is_ok();
    Mapping::zeroed(PAGE)
        .is_ok_and(|page| is_accepted(&page, libc::MADV_WIPEONFORK) && !is_accepted(&page, NO_SUCH_ADVICE))
}

const NO_SUCH_HOW: usize = usize::MAX;

/// Whether [`is_readable`] is allowed to ask the kernel. If not, it calls every page unreadable.
#[inline]
pub fn can_test_pages() -> bool {
    confinement::allows(libc::SYS_rt_sigprocmask, [NO_SUCH_HOW as u64, PAGE as u64, 0, size_of::<u64>() as u64, 0, 0])
}

/// Whether the page of `address` can be read, found out without touching it.
#[inline]
pub fn is_readable(address: usize) -> bool {
    let word = address & !(size_of::<u64>() - 1);
    // SAFETY: the kernel copies the signal set in before it rejects the operation, so the call only ever fails: with
    // EFAULT for a bad page and with EINVAL for a good one. A null set would be accepted, so it is ruled out first.
    word != 0
        && unsafe { call(libc::SYS_rt_sigprocmask, [NO_SUCH_HOW, word, 0, size_of::<u64>()]) }
            == Err(Errno(libc::EINVAL))
}

/// Whether the 32-bit word at `address` is readable and has this value. `None` if the kernel may not be asked.
///
/// Unlike a check and then a read, it is safe against another thread that unmaps the page.
pub fn holds_value(address: usize, value: u32) -> Option<bool> {
    let operation = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: with no waiter to wake and none to move, it only compares.
    match unsafe { call(libc::SYS_futex, [address, operation, 0, 0, address, value as usize]) } {
        Ok(_) => Some(true),
        Err(super::Errno(libc::EAGAIN | libc::EFAULT)) => Some(false),
        Err(_) => None,
    }
}

/// Copies from this process's own memory as far as that is readable, and gives the number of bytes. Unlike a check and
/// then a read, it is safe against another thread that unmaps the pages.
pub fn read_own_memory(pid: u32, address: usize, out: &mut [u8]) -> usize {
    let local = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: out.len() };
    let arguments = [pid as usize, &raw const local as usize, 1, &raw const remote as usize, 1, 0];
    // SAFETY: it writes at most `out`.
    unsafe { call(libc::SYS_process_vm_readv, arguments) }.unwrap_or(0)
}
