//! A process's executable memory, in which code comes and goes.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use slowcall_process::{Mapping, Process};

/// It divides a page, so a piece is readable as a whole or not at all.
const PIECE: usize = 512;
/// An address that is in no known mapping has them read again, but at most this often.
const MAPPINGS_LAST: Duration = Duration::from_millis(20);

pub struct CodeMemory {
    process: Process,
    file: Option<File>,
    /// In order.
    executable: Vec<Mapping>,
    mappings_read_at: Option<Duration>,
    /// What has been read in this look.
    pieces: HashMap<u64, [u8; PIECE]>,
    now: Duration,
}

impl CodeMemory {
    pub fn new(process: Process) -> Self {
        let pieces = HashMap::new();
        Self { process, file: None, executable: Vec::new(), mappings_read_at: None, pieces, now: Duration::ZERO }
    }

    pub fn begin_look(&mut self, now: Duration) {
        self.now = now;
        self.pieces.clear();
    }

    pub fn is_executable(&mut self, address: u64) -> bool {
        if self.mapping_at(address).is_none() && self.mappings_read_at.is_none_or(|at| self.now >= at + MAPPINGS_LAST) {
            self.mappings_read_at = Some(self.now);
            let mappings = self.process.mappings().unwrap_or_default();
            // A process that has ended has none, and its last samples are still to be named.
            if !mappings.is_empty() {
                self.executable = mappings.into_iter().filter(|mapping| mapping.is_executable).collect();
            }
        }
        self.mapping_at(address).is_some()
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.executable.partition_point(|mapping| mapping.addresses.end <= address);
        self.executable.get(index).filter(|mapping| mapping.addresses.contains(&address))
    }

    /// Bytes that are not code are given as zeros, since code may lie at the very edge of its mapping.
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let offset = address as usize % PIECE;
        let start = address - offset as u64;
        let (first, second) = bytes.split_at_mut(bytes.len().min(PIECE - offset));
        let mut has_code = self.copy(start, offset, first);
        if !second.is_empty() {
            has_code |= self.copy(start.checked_add(PIECE as u64)?, 0, second);
        }
        has_code.then_some(())
    }

    fn copy(&mut self, start: u64, offset: usize, out: &mut [u8]) -> bool {
        let piece = self.piece(start);
        out.copy_from_slice(&piece.unwrap_or(&[0; PIECE])[offset..][..out.len()]);
        piece.is_some()
    }

    fn piece(&mut self, start: u64) -> Option<&[u8; PIECE]> {
        if !self.pieces.contains_key(&start) && self.is_executable(start) {
            if self.file.is_none() {
                self.file = File::open(self.process.path("mem")).ok();
            }
            let mut piece = [0; PIECE];
            self.file.as_ref()?.read_exact_at(&mut piece, start).ok()?;
            self.pieces.insert(start, piece);
        }
        self.pieces.get(&start)
    }
}
