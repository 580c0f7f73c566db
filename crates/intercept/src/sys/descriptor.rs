//! Descriptors.

use core::ffi::{CStr, c_int};

use super::{Errno, call};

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
