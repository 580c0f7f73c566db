//! A few instructions, put for a moment in executable bytes that the program does not use.

use std::io;

use crate::ptrace::{Stopped, Tracee};

/// Bytes that have been written over. They are only put back on request, as a thread may yet have to run them.
#[derive(Debug)]
pub struct SpareCode {
    pub address: u64,
    original: Vec<u8>,
}

impl SpareCode {
    pub fn write(tracee: &Tracee, thread: &Stopped, address: u64, code: &[u8]) -> io::Result<Self> {
        let mut original = vec![0; code.len()];
        tracee.memory.read_at(address, &mut original)?;
        tracee.write_code(Some(thread), address, code)?;
        Ok(Self { address, original })
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.original.len() as u64
    }

    pub fn erase(&self, tracee: &Tracee, thread: &Stopped) -> io::Result<()> {
        Ok(tracee.write_code(Some(thread), self.address, &self.original)?)
    }
}
