//! Mappings of our own.

use core::ffi::c_int;

use super::{Descriptor, Errno, PAGE, call};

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

    /// The start of a file, writable and shared.
    pub fn of_file(file: &Descriptor, len: usize) -> Result<Self, Errno> {
        Self::new(0, len, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, file.number())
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
