//! Reads another process's memory, and only pages that the process has touched or is about to.
//!
//! It goes through `/proc`, where a page that waits for a userfaultfd is simply unreadable. `process_vm_readv` would send
//! the program a fault from a thread that it doesn't know, and wait for the answer.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::ids::ThreadId;

/// No page is smaller, so a piece is readable as a whole or not at all.
const PIECE: usize = 4096;

pub fn page_size() -> usize {
    // SAFETY: it only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn open(thread: ThreadId) -> Option<File> {
    File::open(thread.path("mem")).ok()
}

/// Reads as many of the bytes as can be, and says how many.
pub fn read(thread: ThreadId, address: u64, out: &mut [u8]) -> usize {
    open(thread).and_then(|file| file.read_at(out, address).ok()).unwrap_or(0)
}

pub fn read_words<const N: usize>(thread: ThreadId, address: u64) -> Option<[u64; N]> {
    let mut words = [[0; size_of::<u64>()]; N];
    let bytes = words.as_flattened_mut();
    (read(thread, address, bytes) == bytes.len()).then(|| words.map(u64::from_ne_bytes))
}

/// Reads an object that may be shorter than `N` words. Any part on a further page that is not resident is zeros.
pub fn read_at_most_words<const N: usize>(thread: ThreadId, address: u64) -> Option<[u64; N]> {
    let mut words = [[0; size_of::<u64>()]; N];
    let mut bytes = words.as_flattened_mut();
    let in_first = rest_of_piece(address);
    if in_first < bytes.len() && !is_resident(thread, address.wrapping_add(in_first as u64)) {
        bytes = &mut bytes[..in_first];
    }
    (read(thread, address, bytes) == bytes.len()).then(|| words.map(u64::from_ne_bytes))
}

/// Reads a C string that is shorter than `limit`, without its terminator.
pub fn read_string(thread: ThreadId, address: u64, limit: usize) -> Option<Vec<u8>> {
    let file = open(thread)?;
    let mut bytes = Vec::new();
    while bytes.len() < limit {
        let start = bytes.len();
        let next = address.checked_add(start as u64)?;
        bytes.resize(limit.min(start + rest_of_piece(next)), 0);
        file.read_exact_at(&mut bytes[start..], next).ok()?;
        if let Some(len) = bytes.iter().position(|&byte| byte == 0) {
            bytes.truncate(len);
            return Some(bytes);
        }
    }
    None
}

fn is_resident(thread: ThreadId, address: u64) -> bool {
    const PRESENT: u64 = 1 << 63;
    let mut entry = [0; size_of::<u64>()];
    let entry_at = address / page_size() as u64 * entry.len() as u64;
    let was_read = File::open(thread.path("pagemap")).and_then(|map| map.read_exact_at(&mut entry, entry_at)).is_ok();
    was_read && u64::from_ne_bytes(entry) & PRESENT != 0
}

/// The memory of a blocked thread, read a piece at a time so that no page beyond its stack is touched.
pub struct Memory<'a> {
    /// `None` if it may not be read.
    file: Option<File>,
    /// Says whether the thread has stayed blocked, and so whether what was just read is true.
    is_still: &'a dyn Fn() -> bool,
    pieces: RefCell<Vec<(u64, Box<[u8; PIECE]>)>>,
}

impl<'a> Memory<'a> {
    /// Reads the innermost frames at once, since the thread may wake at any moment. `None` if it has.
    pub fn of_stack(thread: ThreadId, stack_pointer: u64, is_still: &'a dyn Fn() -> bool) -> Option<Self> {
        const INNERMOST_BYTES: u64 = 1024;
        let memory = Self { file: open(thread), is_still, pieces: RefCell::default() };
        let first = piece_of(stack_pointer);
        // The stack may end with the first piece.
        let second = Some(piece_of(stack_pointer.saturating_add(INNERMOST_BYTES)))
            .filter(|&second| second != first && is_resident(thread, second));
        memory.pieces.borrow_mut().extend([first].into_iter().chain(second).filter_map(|start| memory.fetch(start)));
        is_still().then_some(memory)
    }

    /// Whether the thread has stayed blocked until now.
    pub fn is_still(&self) -> bool {
        (self.is_still)()
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let start = piece_of(address);
        let mut pieces = self.pieces.borrow_mut();
        if !pieces.iter().any(|(known, _)| *known == start) {
            pieces.push(self.fetch(start).filter(|_| (self.is_still)())?);
        }
        let (_, bytes) = pieces.iter().find(|(known, _)| *known == start)?;
        Some(u64::from_ne_bytes(*bytes[(address - start) as usize..].first_chunk()?))
    }

    fn fetch(&self, start: u64) -> Option<(u64, Box<[u8; PIECE]>)> {
        let mut bytes = Box::new([0; PIECE]);
        self.file.as_ref()?.read_exact_at(&mut *bytes, start).ok()?;
        Some((start, bytes))
    }
}

fn piece_of(address: u64) -> u64 {
    address & !(PIECE as u64 - 1)
}

fn rest_of_piece(address: u64) -> usize {
    PIECE - (address - piece_of(address)) as usize
}

#[cfg(test)]
mod tests {
    use memmap2::MmapMut;

    use super::*;

    /// Two pages of which only the first is touched, and the address at which that one ends with `tail`.
    fn pages_with(tail: &[u8]) -> (MmapMut, u64) {
        let mut pages = MmapMut::map_anon(2 * page_size()).unwrap();
        let start = page_size() - tail.len();
        pages[start..page_size()].copy_from_slice(tail);
        let address = pages[start..].as_ptr().addr() as u64;
        (pages, address)
    }

    fn this_process() -> ThreadId {
        ThreadId { pid: std::process::id(), tid: std::process::id() }
    }

    #[test]
    fn a_string_may_go_on_in_the_next_page() {
        let (mut pages, address) = pages_with(b"ab");
        pages[page_size()] = b'c';
        assert_eq!(read_string(this_process(), address, 256).unwrap(), b"abc");
    }

    #[test]
    fn a_short_object_leaves_the_next_page_untouched() {
        let (_pages, address) = pages_with(&7u64.to_ne_bytes());
        assert_eq!(read_at_most_words(this_process(), address), Some([7, 0]));
        assert!(!is_resident(this_process(), address + 8));
    }
}
