//! Memory for generated code, and the one place where code is written.

use core::ops::Range;

use crate::arch::instruction_cache;
pub use crate::arch::{FAR_REACH, REACH};
use crate::sys::{self, Descriptor, Errno, LARGEST_PAGE, Mapping, PAGE};

/// Addresses below this stay free, so that a null pointer with an offset still faults.
const LOWEST: usize = 1 << 20;
/// The distance between the addresses that are tried when the nearest are taken.
const STRIDE: usize = 1 << 18;

/// Executable pages within reach of a module, and writable pages within reach of those.
#[derive(Debug)]
pub struct NearMemory {
    /// Readable and executable; filled through a [`CodeWriter`].
    pub code: Mapping,
    /// Readable and writable.
    pub data: Mapping,
}

impl NearMemory {
    /// Maps both. Neither is ever writable and executable, or made executable later.
    pub fn new(module: Range<usize>, reach: usize, code_len: usize, data_len: usize) -> Option<Self> {
        let code = map_near(&module, reach, code_len, libc::PROT_READ | libc::PROT_EXEC)?;
        let span = code.address()..code.address() + code.size();
        let data = map_near(&span, FAR_REACH, data_len, libc::PROT_READ | libc::PROT_WRITE)?;
        Some(Self { code, data })
    }
}

fn map_near(target: &Range<usize>, reach: usize, len: usize, protection: i32) -> Option<Mapping> {
    let len = len.max(1).next_multiple_of(PAGE);
    if target.len() + len >= reach {
        return None;
    }
    let distances = || {
        let doubling = (0..reach.ilog2() + 1 - PAGE.ilog2()).map(|bit| ((1 << bit) - 1) * PAGE);
        // A process that is hooked again and again has used those up.
        doubling.chain((1..reach / STRIDE).map(|step| step * STRIDE + PAGE))
    };
    let below = distances().filter_map(|distance| (target.start & !(PAGE - 1)).checked_sub(len + distance));
    // The heap grows up from a program's end, so the search above starts far away.
    let above = (1..reach / STRIDE / 2).rev().map(|step| target.end.next_multiple_of(PAGE) + step * STRIDE);
    below.filter(|&hint| hint >= LOWEST).chain(above).find_map(|hint| {
        let mapping = Mapping::private(hint, len, protection).ok()?;
        let span = target.end.max(mapping.address() + len) - target.start.min(mapping.address());
        (span < reach).then_some(mapping)
    })
}

/// Replaces pages with zeros that are readable and executable.
///
/// # Safety
/// Nothing may be using the pages.
pub unsafe fn map_code_over(pages: Range<usize>) -> Result<(), Errno> {
    let protection = (libc::PROT_READ | libc::PROT_EXEC) as usize;
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED) as usize;
    // SAFETY: the caller's promise.
    unsafe { sys::call(libc::SYS_mmap, [pages.start, pages.len(), protection, flags, usize::MAX, 0]) }.map(drop)
}

/// Writes to this process's executable pages.
///
/// It goes through `/proc/self/mem`, as a debugger does, which works where a policy forbids writable code. A process
/// that may not open that file, such as one that changed its user, makes the pages writable for a moment instead.
#[derive(Debug)]
pub struct CodeWriter {
    memory: Option<Descriptor>,
}

impl CodeWriter {
    /// Gets ready to write. Drop it soon: it holds a descriptor.
    pub fn open() -> Self {
        Self { memory: Descriptor::open(c"/proc/self/mem", libc::O_WRONLY).ok() }
    }

    /// Replaces the code at `address`.
    ///
    /// # Safety
    /// The range must be private pages that are readable and executable but not writable, no thread may be running
    /// those bytes, and the program must be sound with the new ones.
    pub unsafe fn write(&self, address: usize, bytes: &[u8]) -> Result<(), Errno> {
        if self.memory.as_ref().is_some_and(|memory| memory.write_at(address as u64, bytes).is_ok()) {
            return Ok(());
        }
        let protect = |extra: i32| {
            let protection = (libc::PROT_READ | libc::PROT_EXEC | extra) as usize;
            // SAFETY: the pages stay readable and executable throughout, so a refusal leaves them as they were.
            let from =
                |start| unsafe { sys::call(libc::SYS_mprotect, [start, address + bytes.len() - start, protection]) };
            from_start_of_page(address, LARGEST_PAGE, from)
        };
        protect(libc::PROT_WRITE)?;
        // SAFETY: the destination is writable now, and is no Rust object.
        unsafe { core::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        // SAFETY: it has just been written.
        unsafe { instruction_cache::synchronize(address..address + bytes.len()) };
        let _ = protect(0);
        Ok(())
    }
}

/// Calls `work` with the start of the page that holds `address`. The kernel refuses any other, which tells its size.
fn from_start_of_page<T>(address: usize, largest: usize, work: impl Fn(usize) -> Result<T, Errno>) -> Result<T, Errno> {
    let mut size = PAGE;
    loop {
        match work(address & !(size - 1)) {
            Err(Errno(libc::EINVAL)) if size < largest => size *= 4,
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_of_a_page_is_found_whatever_its_size() {
        let with_pages_of = |size: usize| {
            let kernel = |start: usize| if start.is_multiple_of(size) { Ok(start) } else { Err(Errno(libc::EINVAL)) };
            from_start_of_page(0x1_5678, 64 << 10, kernel)
        };
        assert_eq!([4 << 10, 16 << 10, 64 << 10].map(with_pages_of), [0x1_5000, 0x1_4000, 0x1_0000].map(Ok));
    }
}
