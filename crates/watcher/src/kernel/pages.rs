//! Reads a process's heap while it changes. Each page is copied once, so that all its words are of nearly one moment.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::ids::ThreadId;

const PAGE: usize = 4096;
/// No chain of pointers, however corrupt, has more than this many pages read.
const MOST_PAGES: usize = 1024;

pub struct Pages {
    file: File,
    copies: HashMap<u64, Box<[u8; PAGE]>>,
}

impl Pages {
    pub fn of(thread: ThreadId) -> Option<Self> {
        Some(Self { file: File::open(thread.path("mem")).ok()?, copies: HashMap::new() })
    }

    /// Has each page copied anew when it is next wanted.
    pub fn forget(&mut self) {
        self.copies.clear();
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }

    pub fn int(&mut self, address: u64) -> Option<u32> {
        self.array(address).map(u32::from_ne_bytes)
    }

    pub fn byte(&mut self, address: u64) -> Option<u8> {
        self.array(address).map(u8::from_ne_bytes)
    }

    /// For a field that is aligned, and so within one page.
    fn array<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        let offset = address as usize % PAGE;
        let start = address - offset as u64;
        if !self.copies.contains_key(&start) && self.copies.len() < MOST_PAGES {
            let mut copy = Box::new([0; PAGE]);
            self.file.read_exact_at(&mut *copy, start).ok()?;
            self.copies.insert(start, copy);
        }
        self.copies.get(&start)?[offset..].first_chunk().copied()
    }

    /// Reads what does not change, and keeps no copy.
    pub fn bytes(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }
}
