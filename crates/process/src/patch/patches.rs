//! The changes to make to a process's code, and the way to that code.

use slowcall_protocol::plan::{Edit, MAX_EDIT_LEN};

use crate::sys::Errno;

/// Reads and writes a process's code.
pub trait Code {
    /// Fills `out` from `address`. It fails if nothing is mapped there.
    fn read(&self, address: u64, out: &mut [u8]) -> Result<(), Errno>;
    /// Writes bytes that no thread is running.
    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno>;
}

/// The changes to make while every thread is stopped.
#[derive(Debug, Default)]
pub struct Patches {
    /// Generated code, by address, that the kernel would not let be written without a stopped thread.
    pub(super) unwritten: Vec<(u64, Vec<u8>)>,
    /// A thread that is about to run the first address of a pair must run the second instead. They are sorted.
    pub(super) moves: Vec<(u64, u64)>,
    /// What to write, in order.
    pub(super) edits: Vec<Edit>,
}

impl Patches {
    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }
}

/// Whether `expected`, which is one side of an edit, is at `address`.
pub(super) fn holds(code: &impl Code, address: u64, expected: &[u8]) -> Result<bool, Errno> {
    let mut buffer = [0; MAX_EDIT_LEN];
    let found = &mut buffer[..expected.len()];
    code.read(address, found)?;
    Ok(found == expected)
}
