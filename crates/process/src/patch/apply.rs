//! Changes the code under stopped threads. Like `ptrace`, it allocates nothing and calls no library.

use super::patches::{Code, Patches, holds};
use crate::arch::{continuation, signal_frame};
use crate::ptrace::{Frozen, Stopped};
use crate::sys::{Errno, WORD};

/// How far above a thread's stack pointer the frames of running signal handlers are looked for.
const HANDLER_STACK: usize = 64 << 10;

impl Code for Frozen<'_> {
    fn read(&self, address: u64, out: &mut [u8]) -> Result<(), Errno> {
        self.tracee().memory.read_at(address, out)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        self.tracee().write_code(self.threads().next(), address, bytes)
    }
}

impl Patches {
    /// Makes the changes through `code`. `threads` are all the threads that could be running it.
    pub fn apply<'a>(&self, code: &impl Code, threads: impl IntoIterator<Item = &'a Stopped>) -> Result<(), Errno> {
        for (address, bytes) in &self.unwritten {
            code.write(*address, bytes)?;
        }
        for thread in threads {
            let registers = thread.registers()?;
            if let Some(relocated) = registers.relocated(|address| self.destination_of(address)) {
                thread.set_registers(&relocated)?;
            }
            self.move_saved_addresses(thread, registers.stack_pointer())?;
        }
        for edit in &self.edits {
            // The module may have been unloaded since the patches were prepared.
            if holds(code, edit.address, &edit.original) == Ok(true) {
                code.write(edit.address, &edit.replacement)?;
            }
        }
        Ok(())
    }

    fn destination_of(&self, address: u64) -> Option<u64> {
        let index = self.moves.binary_search_by_key(&address, |&(from, _)| from).ok()?;
        Some(self.moves[index].1)
    }

    /// Moves the places that a thread will go back to from a signal handler or from a continuation.
    fn move_saved_addresses(&self, thread: &Stopped, stack_pointer: u64) -> Result<(), Errno> {
        let (Some(&(lowest, _)), Some(&(highest, _))) = (self.moves.first(), self.moves.last()) else {
            return Ok(());
        };
        let mut words = [0; HANDLER_STACK / WORD];
        let start = stack_pointer & !(WORD as u64 - 1);
        let count = thread.read_some(start, &mut words);
        let stack = &words[..count];
        for (index, &word) in stack.iter().enumerate() {
            if (lowest..=highest).contains(&word)
                && (signal_frame::is_saved_by_signal(stack, index) || continuation::is_return_address(stack, index))
                && let Some(destination) = self.destination_of(word)
            {
                thread.write(start + (index * WORD) as u64, &[destination])?;
            }
        }
        Ok(())
    }
}
