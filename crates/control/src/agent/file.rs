//! Files in memory, and the one that holds the agent.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

/// The agent, as a shared library.
pub static AGENT_LIBRARY: &[u8] = include_bytes!(env!("SLOWCALL_AGENT_LIBRARY"));

/// A file that exists only in memory, so that nothing is left behind however this process ends.
pub(super) fn memory_file(name: &CStr, flags: u32) -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING | flags) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new.
        number => Ok(unsafe { File::from_raw_fd(number) }),
    }
}

/// The limit on file size in bytes, which holds for files in memory too.
fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it writes only `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}

/// Fails if a file of this size would raise `SIGXFSZ`, which would end a program that uses the library.
pub(super) fn check_file_size(what: &str, bytes: u64) -> io::Result<()> {
    let limit = file_size_limit();
    if bytes <= limit {
        return Ok(());
    }
    let message = format!(
        "{what} is a file of {} KiB in memory, and the limit on file size is {} KiB; raise `ulimit -f`",
        bytes.div_ceil(1024),
        limit / 1024
    );
    Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
}

pub(super) fn seal(file: &File, seals: i32) -> io::Result<()> {
    // SAFETY: it only restricts a file of ours.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// The agent in a file that nobody can change: processes of other users get to hold it too.
pub fn agent_file() -> io::Result<File> {
    let file = empty_agent_file()?;
    fill_agent_file(&file)?;
    Ok(file)
}

/// The first half of [`agent_file`]. No target may get the file before [`fill_agent_file`] has succeeded.
pub fn empty_agent_file() -> io::Result<File> {
    check_file_size("the agent", AGENT_LIBRARY.len() as u64)?;
    // Kernels before 6.3 refuse the flag, and later ones may be set to need it.
    memory_file(c"slowcall-agent", libc::MFD_EXEC).or_else(|_| memory_file(c"slowcall-agent", 0))
}

/// The second half, which takes most of a millisecond.
pub fn fill_agent_file(mut file: &File) -> io::Result<()> {
    file.write_all(AGENT_LIBRARY)?;
    seal(file, libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_WRITE)
}
