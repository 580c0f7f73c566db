//! Reads another process's memory.

use std::cell::RefCell;
use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::confinement::Privileged;
use super::ids::ThreadId;

/// No page is smaller, so a piece is readable as a whole or not at all.
const PIECE: usize = 4096;

/// Reads as many of the bytes as can be, and says how many.
pub fn read(thread: ThreadId, address: u64, out: &mut [u8]) -> usize {
    if !Privileged::ReadMemory.is_safe_to_try() {
        return 0;
    }
    let remote = [RemoteIoVec { base: address as usize, len: out.len() }];
    process_vm_readv(Pid::from_raw(thread.tid as i32), &mut [IoSliceMut::new(out)], &remote).unwrap_or(0)
}

pub fn read_words<const N: usize>(thread: ThreadId, address: u64) -> Option<[u64; N]> {
    let mut words = [[0; size_of::<u64>()]; N];
    let bytes = words.as_flattened_mut();
    (read(thread, address, bytes) == bytes.len()).then(|| words.map(u64::from_ne_bytes))
}

/// The memory of a blocked thread, read a piece at a time so that no page beyond its stack is touched.
pub struct Memory<'a> {
    thread: ThreadId,
    /// Says whether the thread has stayed blocked, and so whether what was just read is true.
    is_still: &'a dyn Fn() -> bool,
    pieces: RefCell<Vec<(u64, Box<[u8; PIECE]>)>>,
}

impl<'a> Memory<'a> {
    /// Reads the innermost frames at once, since the thread may wake at any moment. `None` if it has.
    pub fn of_stack(thread: ThreadId, stack_pointer: u64, is_still: &'a dyn Fn() -> bool) -> Option<Self> {
        const INNERMOST_BYTES: u64 = 1024;
        let memory = Self { thread, is_still, pieces: RefCell::default() };
        let mut starts = vec![piece_of(stack_pointer), piece_of(stack_pointer.saturating_add(INNERMOST_BYTES))];
        starts.dedup();
        memory.pieces.borrow_mut().extend(starts.into_iter().filter_map(|start| memory.fetch(start)));
        is_still().then_some(memory)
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
        (read(self.thread, start, &mut *bytes) == PIECE).then_some((start, bytes))
    }
}

fn piece_of(address: u64) -> u64 {
    address & !(PIECE as u64 - 1)
}
