//! System calls made directly: they leave `errno` alone, are no cancellation points and pass through no hook.

use core::ffi::{CStr, c_int, c_long};

use crate::confinement::{self, Permit};

/// The size of a page.
pub const PAGE: usize = 4096;

/// Why a system call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

/// Makes a system call with up to six arguments. One that a known seccomp filter forbids fails with `EPERM` instead.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn call<const N: usize>(number: c_long, arguments: [usize; N]) -> Result<usize, Errno> {
    let all = padded(arguments);
    let _permit = Permit::ask(number, &all).ok_or(Errno(libc::EPERM))?;
    // SAFETY: the caller's promise.
    unsafe { call_unchecked(number, all) }
}

/// Makes a system call whatever the filters say, such as one that the program is about to make itself.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn call_unchecked<const N: usize>(number: c_long, arguments: [usize; N]) -> Result<usize, Errno> {
    // SAFETY: the caller's promise.
    match unsafe { crate::x86_64::syscall::syscall(number as usize, padded(arguments)) } {
        error @ -4095..0 => Err(Errno(-error as c_int)),
        value => Ok(value as usize),
    }
}

#[inline(always)]
fn padded<const N: usize>(arguments: [usize; N]) -> [usize; 6] {
    core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0))
}

/// The calling process's id, or zero if asking is forbidden.
pub fn pid() -> u32 {
    // SAFETY: it takes no arguments and changes nothing.
    unsafe { call(libc::SYS_getpid, []) }.unwrap_or(0) as u32
}

/// The calling thread's id, or zero if asking is forbidden.
pub fn tid() -> u32 {
    // SAFETY: it takes no arguments and changes nothing.
    unsafe { call(libc::SYS_gettid, []) }.unwrap_or(0) as u32
}

/// Lets another thread run, where that is allowed.
pub fn yield_cpu() {
    // SAFETY: it takes no arguments and changes nothing.
    let _ = unsafe { call(libc::SYS_sched_yield, []) };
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

static PAUSE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 50_000 };

/// Sleeps for about a tenth of a millisecond, or spins where sleeping is forbidden.
pub fn pause() {
    const SPINS: usize = 4000;
    // SAFETY: it only reads the time.
    if unsafe { call(libc::SYS_nanosleep, [&raw const PAUSE as usize, 0]) } == Err(Errno(libc::EPERM)) {
        (0..SPINS).for_each(|_| core::hint::spin_loop());
    }
}

/// The same, before the kernel has any of the known filters.
pub(crate) fn pause_unchecked() {
    // SAFETY: it only reads the time.
    let _ = unsafe { call_unchecked(libc::SYS_nanosleep, [&raw const PAUSE as usize, 0]) };
}

/// A descriptor that is closed when dropped.
#[derive(Debug)]
pub struct Descriptor(c_int);

impl Descriptor {
    /// Takes over a descriptor.
    ///
    /// # Safety
    /// Nothing else may use or close it.
    pub unsafe fn own(number: c_int) -> Self {
        Self(number)
    }

    /// Opens a file, to be closed on exec.
    pub fn open(path: &CStr, flags: c_int) -> Result<Self, Errno> {
        let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, (flags | libc::O_CLOEXEC) as usize];
        // SAFETY: the path is a C string, and the new descriptor is ours alone.
        unsafe { call(libc::SYS_openat, arguments) }.map(|number| Self(number as c_int))
    }

    /// Writes all of `bytes` at an offset.
    pub(crate) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Errno> {
        // SAFETY: it reads `bytes`. Whoever opened a process's memory for writing answers for what goes there.
        let written = unsafe {
            call(libc::SYS_pwrite64, [self.number(), bytes.as_ptr() as usize, bytes.len(), offset as usize])
        }?;
        if written == bytes.len() { Ok(()) } else { Err(Errno(libc::EIO)) }
    }

    /// Its number, as a system call's argument.
    pub fn number(&self) -> usize {
        self.0 as usize
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is ours, and is not used again.
        let _ = unsafe { call(libc::SYS_close, [self.number()]) };
    }
}

/// Pages that are unmapped when dropped.
#[derive(Debug)]
pub struct Mapping {
    address: usize,
    len: usize,
}

impl Mapping {
    /// Private pages of zeros that can be read and written.
    pub fn zeroed(len: usize) -> Result<Self, Errno> {
        Self::private(0, len, libc::PROT_READ | libc::PROT_WRITE)
    }

    /// Private pages of zeros, at `hint` if that range is free and otherwise wherever the kernel likes.
    pub(crate) fn private(hint: usize, len: usize, protection: c_int) -> Result<Self, Errno> {
        Self::new(hint, len, protection, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, usize::MAX)
    }

    /// The start of a file, writable.
    pub fn of_file(file: &Descriptor, len: usize, is_shared: bool) -> Result<Self, Errno> {
        let sharing = if is_shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
        Self::new(0, len, libc::PROT_READ | libc::PROT_WRITE, sharing, file.number())
    }

    fn new(hint: usize, len: usize, protection: c_int, flags: c_int, file: usize) -> Result<Self, Errno> {
        let len = len.max(1).next_multiple_of(PAGE);
        // SAFETY: without MAP_FIXED the new pages replace nothing.
        let address = unsafe { call(libc::SYS_mmap, [hint, len, protection as usize, flags as usize, file, 0]) }?;
        Ok(Self { address, len })
    }

    /// Where it starts.
    pub fn address(&self) -> usize {
        self.address
    }

    /// Its size, a whole number of pages.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Keeps the pages mapped, and gives where they start.
    pub fn leak(self) -> usize {
        core::mem::ManuallyDrop::new(self).address
    }

    /// Takes back pages that [`Mapping::leak`] gave up.
    ///
    /// # Safety
    /// They must be those of one mapping, and nothing may use them after the result is dropped.
    pub unsafe fn reclaim(address: usize, len: usize) -> Self {
        Self { address, len }
    }

    /// Its words.
    ///
    /// # Safety
    /// As for [`Mapping::bytes`].
    pub unsafe fn words(&mut self) -> &mut [u64] {
        // SAFETY: as in `bytes`, and pages are aligned.
        unsafe { core::slice::from_raw_parts_mut(self.address as *mut u64, self.len / size_of::<u64>()) }
    }

    /// Its bytes.
    ///
    /// # Safety
    /// The pages must be private, readable and writable.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the pages are ours for as long as the borrow, and the caller vouches for their protection.
        unsafe { core::slice::from_raw_parts_mut(self.address as *mut u8, self.len) }
    }

    /// Gives advice on the whole mapping.
    ///
    /// # Safety
    /// The advice must not discard contents that are in use.
    pub unsafe fn advise(&self, advice: c_int) -> Result<(), Errno> {
        // SAFETY: the caller's promise.
        unsafe { call(libc::SYS_madvise, [self.address, self.len, advice as usize]) }.map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and no borrow of them outlives `self`.
        let _ = unsafe { call(libc::SYS_munmap, [self.address, self.len]) };
    }
}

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
