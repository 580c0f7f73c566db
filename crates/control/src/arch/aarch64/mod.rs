//! Instruction bytes, system calls and function names that are particular to 64-bit Arm.

/// `svc #0`.
pub(crate) const SYSTEM_CALL: &[u8] = &0xd400_0001_u32.to_le_bytes();

/// Prefixes of the names of code that is entered with live values in x16 and x17, which a hook would change: that of
/// TLS descriptors, of the compilers' thunks against speculation, and of AddressSanitizer's checks with memory tags.
pub(crate) const THUNKS: &[&str] = &["_dl_tlsdesc_", "__call_indirect_x", "__llvm_slsblr_thunk_", "__hwasan_check_"];

/// Prefixes that libunwind gives to the names of its functions.
pub(crate) const LIBUNWIND_FUNCTIONS: &[&str] = &["_Uaarch64_", "_ULaarch64_"];

/// The system calls that wait in an epoll set.
pub(crate) const EPOLL_WAITS: &[i64] = &[libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2];

const SYS_SENDFILE: i64 = 71;

/// The system calls at which a blocked thread's return address could be out of sight, in its link register.
#[rustfmt::skip]
pub(crate) const BLOCKING_IN_LEAVES: &[i64] = &[
    libc::SYS_futex, libc::SYS_flock, libc::SYS_fcntl, libc::SYS_semop, libc::SYS_semtimedop, libc::SYS_sched_yield,
    libc::SYS_read, libc::SYS_write, libc::SYS_pread64, libc::SYS_pwrite64, libc::SYS_readv, libc::SYS_writev,
    libc::SYS_preadv, libc::SYS_pwritev, SYS_SENDFILE, libc::SYS_splice, libc::SYS_copy_file_range, libc::SYS_ioctl,
    libc::SYS_openat, libc::SYS_close, libc::SYS_fsync, libc::SYS_fdatasync, libc::SYS_msync, libc::SYS_sync,
    libc::SYS_ftruncate, libc::SYS_fallocate, libc::SYS_renameat2, libc::SYS_unlinkat, libc::SYS_getdents64,
    libc::SYS_accept, libc::SYS_accept4, libc::SYS_connect, libc::SYS_recvfrom, libc::SYS_recvmsg, libc::SYS_recvmmsg,
    libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_sendmmsg, libc::SYS_msgrcv, libc::SYS_msgsnd,
    libc::SYS_ppoll, libc::SYS_pselect6, libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2,
    libc::SYS_nanosleep, libc::SYS_clock_nanosleep, libc::SYS_rt_sigsuspend, libc::SYS_rt_sigtimedwait,
    libc::SYS_wait4, libc::SYS_waitid,
];
