//! Lists a running process's Python functions.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Error, Result};
use slowcall_control::{Definition, definitions_in_memory};

use super::Process;

/// How many pages are asked about at once.
const BATCH: u64 = 4096;
/// A larger mapping is a reservation, and no heap of Python's.
const LARGEST_HEAP: u64 = 256 << 30;

impl Process {
    /// `None` if it has no Python. The process goes on meanwhile.
    pub fn python_functions(&self) -> Result<Option<Vec<Definition>>> {
        let memory = File::open(self.path("mem"))?;
        let page_map = File::open(self.path("pagemap"))?;
        let anonymous = self.mappings()?.into_iter().filter(|mapping| mapping.inode == 0);
        let ranges = anonymous.map(|mapping| mapping.addresses).filter(|range| range.end - range.start <= LARGEST_HEAP);
        let heap = ranges.flat_map(|range| resident_parts(&page_map, range));
        let read = |address, bytes: &mut [u8]| memory.read_exact_at(bytes, address).is_ok();
        definitions_in_memory(&self.image()?, heap, read).transpose().map_err(Error::msg)
    }
}

/// Reading the other pages would make the kernel provide them.
fn resident_parts(page_map: &File, range: Range<u64>) -> Vec<Range<u64>> {
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    // SAFETY: it only reads a setting.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let mut parts: Vec<Range<u64>> = Vec::new();
    let pages = range.start / page_bytes..range.end / page_bytes;
    for first in pages.clone().step_by(BATCH as usize) {
        let mut entries = vec![0; (pages.end - first).min(BATCH) as usize * size_of::<u64>()];
        if page_map.read_exact_at(&mut entries, first * size_of::<u64>() as u64).is_err() {
            break;
        }
        let entries = (first..).zip(entries.as_chunks().0);
        for (page, _) in entries.filter(|(_, entry)| u64::from_ne_bytes(**entry) & PRESENT_OR_SWAPPED != 0) {
            let start = page * page_bytes;
            match parts.last_mut() {
                Some(last) if last.end == start => last.end += page_bytes,
                _ => parts.push(start..start + page_bytes),
            }
        }
    }
    parts
}
