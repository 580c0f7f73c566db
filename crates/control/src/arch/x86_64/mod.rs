//! Instruction bytes and function names that are particular to x86-64.

/// The `syscall` instruction.
pub(crate) const SYSTEM_CALL: &[u8] = &[0x0f, 0x05];

/// Prefixes of the names of retpoline thunks, which rewrite their return address.
pub(crate) const THUNKS: &[&str] =
    &["__x86_indirect_thunk", "__x86_return_thunk", "__llvm_retpoline", "__llvm_external_retpoline"];

/// Prefixes that libunwind gives to the names of its functions.
pub(crate) const LIBUNWIND_FUNCTIONS: &[&str] = &["_Ux86_64_", "_ULx86_64_"];

/// The system calls that wait in an epoll set.
pub(crate) const EPOLL_WAITS: &[i64] = &[libc::SYS_epoll_wait, libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2];

/// The system calls at which a blocked thread's return address could be out of sight. Here it is always on the stack.
pub(crate) const BLOCKING_IN_LEAVES: &[i64] = &[];
