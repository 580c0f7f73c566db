//! State of the whole process that a forked child must not inherit.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use slowcall_intercept::sys::{self, Errno, LARGEST_PAGE, PageAligned};
use slowcall_intercept::{confinement, gates, jumps};

/// A page that every kind of fork hands to the child as zeros.
#[repr(C)]
pub struct Wiped {
    /// Changes whenever threads must look at the recordings again. Its upper half counts forks, from one.
    epoch: AtomicU64,
    locked: AtomicBool,
    /// See [`token`].
    token: AtomicU64,
    alone_in_its_page: [PageAligned; 0],
}

pub static WIPED: Wiped =
    Wiped { epoch: AtomicU64::new(0), locked: AtomicBool::new(false), token: AtomicU64::new(0), alone_in_its_page: [] };
const _: () = assert!(size_of::<Wiped>() == LARGEST_PAGE);
static FORKS: AtomicU32 = AtomicU32::new(0);
static PID: AtomicU32 = AtomicU32::new(0);
static IN_NEW_NAMESPACE: AtomicBool = AtomicBool::new(false);
static AVOIDS_SYSCALLS: AtomicBool = AtomicBool::new(false);

pub fn start() -> Result<(), Errno> {
    // SAFETY: the page holds `WIPED` alone, for which zeros are the state of a new process.
    unsafe { sys::call(libc::SYS_madvise, [&raw const WIPED as usize, LARGEST_PAGE, libc::MADV_WIPEONFORK as usize]) }?;
    epoch();
    Ok(())
}

#[inline(always)]
pub fn epoch() -> u64 {
    match WIPED.epoch.load(Acquire) {
        0 => first_epoch(),
        epoch => epoch,
    }
}

#[cold]
fn first_epoch() -> u64 {
    let forks = FORKS.fetch_add(1, AcqRel);
    confinement::forget_permits();
    let asked = if avoids_syscalls() { 0 } else { sys::pid() };
    if asked == 0 {
        PID.store(jumps::noted_thread_id(), Release);
    } else {
        PID.store(asked, Release);
        // SAFETY: it takes no arguments and changes nothing. It gives zero for a parent outside the PID namespace.
        if forks > 0 && unsafe { sys::call(libc::SYS_getppid, []) } == Ok(0) {
            IN_NEW_NAMESPACE.store(true, Release);
        }
    }
    gates::forget_orphans();
    super::known_pages::forget();
    let epoch = u64::from(forks + 1) << 32;
    WIPED.epoch.compare_exchange(0, epoch, AcqRel, Acquire).map_or_else(|other| other, |_| epoch)
}

pub fn advance_epoch() {
    epoch();
    WIPED.epoch.fetch_add(1, SeqCst);
}

/// A number that is never zero, and that differs from that of each ancestor whose memory this process has copied.
pub fn generation() -> u32 {
    (epoch() >> 32) as u32
}

/// A number that no other process has had, even one with the same id or the same one before an `exec`.
#[inline(always)]
pub fn token() -> u64 {
    match WIPED.token.load(Acquire) {
        0 => first_token(),
        token => token,
    }
}

#[cold]
fn first_token() -> u64 {
    let token = super::clock::monotonic() ^ u64::from(pid()) << 40 | 1;
    WIPED.token.compare_exchange(0, token, AcqRel, Acquire).map_or_else(|other| other, |_| token)
}

pub fn forked_between(earlier: u64, later: u64) -> bool {
    earlier >> 32 != later >> 32
}

/// The process's id, as of the last call of [`epoch`].
pub fn pid() -> u32 {
    PID.load(Acquire)
}

pub fn is_in_new_namespace() -> bool {
    IN_NEW_NAMESPACE.load(Acquire)
}

/// The calling thread's id.
pub fn tid() -> u32 {
    let asked = if avoids_syscalls() { 0 } else { sys::tid() };
    // Without libpthread, older C libraries note no id for the only thread.
    [asked, jumps::noted_thread_id()].into_iter().find(|&tid| tid != 0).unwrap_or_else(pid)
}

/// Says whether the user has ruled out every system call but those that a controller's commands need.
pub fn set_avoids_syscalls(avoids: bool) {
    AVOIDS_SYSCALLS.store(avoids, Release);
}

pub fn avoids_syscalls() -> bool {
    AVOIDS_SYSCALLS.load(Acquire)
}

/// The right to change sites, recordings and the table of modules. Timing a call never needs it.
pub struct ControlLock(());

impl ControlLock {
    pub fn take() -> Self {
        while WIPED.locked.swap(true, Acquire) {
            // A sleep would spoil the restart of the system call that a borrowed thread was in.
            if avoids_syscalls() { core::hint::spin_loop() } else { sys::yield_cpu() }
        }
        Self(())
    }
}

impl Drop for ControlLock {
    fn drop(&mut self) {
        WIPED.locked.store(false, Release);
    }
}
