//! Whether executing a file would gain privileges, which makes the loader ignore preloads.

use std::fs::{File, Metadata};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use super::refusal::{Reason, Refusal};

/// The real ids of the process that would call `exec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credentials {
    /// Its real user id.
    pub uid: u32,
    /// Its real group id.
    pub gid: u32,
}

impl Credentials {
    /// Those of this process.
    pub fn current() -> Self {
        // SAFETY: these calls take no arguments and cannot fail.
        unsafe { Self { uid: libc::getuid(), gid: libc::getgid() } }
    }
}

/// Why the kernel would set `AT_SECURE` for the program.
pub(super) fn gained_privilege(file: &File, metadata: &Metadata, caller: Credentials) -> Option<Reason> {
    let has_mode = |bits| metadata.mode() & bits == bits;
    let reason: Reason = if has_mode(libc::S_ISUID) && metadata.uid() != caller.uid {
        Refusal::Setuid
    } else if has_mode(libc::S_ISGID | libc::S_IXGRP) && metadata.gid() != caller.gid {
        Refusal::Setgid
    } else if caller.uid != 0 && grants_capabilities(file) {
        Refusal::Capabilities
    } else {
        return None;
    };
    (!is_on_nosuid_mount(file)).then_some(reason)
}

fn grants_capabilities(file: &File) -> bool {
    // Revision and flags, then the permitted and inheritable sets' low halves, their high halves, and an owner.
    let mut words = [0_u32; 6];
    // SAFETY: the name is NUL-terminated, and the buffer is as long as stated.
    let length = unsafe {
        libc::fgetxattr(
            file.as_raw_fd(),
            c"security.capability".as_ptr(),
            words.as_mut_ptr().cast(),
            size_of_val(&words),
        )
    };
    let [flags, permitted_low, _, permitted_high, ..] = words;
    let is_effective = flags & 1 != 0;
    length > 0 && (is_effective || permitted_low | permitted_high != 0)
}

fn is_on_nosuid_mount(file: &File) -> bool {
    let mut status = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: `status` has room for the result, and is read only if the call filled it in.
    unsafe {
        libc::fstatvfs(file.as_raw_fd(), status.as_mut_ptr()) == 0 && status.assume_init().f_flag & libc::ST_NOSUID != 0
    }
}
