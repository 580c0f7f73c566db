//! Keeps the modules of the sampled processes up to date.

use std::collections::HashMap;
use std::time::Duration;

use slowcall_symbols::Registers;

use super::modules::Modules;
use super::{Place, Stack};
use crate::kernel::{Memory, StackCopy, ThreadId};

/// A process that is not sampled for so long is forgotten, well before its id can be another's.
const FORGET_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Unwinder {
    processes: HashMap<u32, Known>,
    /// How often modules have changed in any process.
    changes: u32,
    now: Duration,
}

#[derive(Default)]
struct Known {
    modules: Modules,
    /// The count of changes when they were read.
    changes: Option<u32>,
    /// When a module was found to be gone. An earlier sample may have been in it, and other code may be there now.
    unloaded_at: Duration,
    last_used: Duration,
}

impl Unwinder {
    pub fn begin_look(&mut self, now: Duration, changes: u32) {
        self.now = now;
        self.changes = changes;
        self.processes.retain(|_, known| now.saturating_sub(known.last_used) < FORGET_AFTER);
    }

    /// Reads a process's modules unless they are known, since it may be gone by the time that its samples are unwound.
    pub fn prepare(&mut self, pid: u32) {
        self.known(pid);
    }

    fn known(&mut self, pid: u32) -> &Known {
        let known = self.processes.entry(pid).or_default();
        known.last_used = self.now;
        if known.changes.replace(self.changes) != Some(self.changes)
            && let Some(modules) = Modules::read(pid)
        {
            if !modules.extends(&known.modules) {
                known.unloaded_at = self.now;
            }
            known.modules = modules;
        }
        known
    }

    /// A sample that was taken at `at`.
    pub fn unwind_copy(&mut self, thread: ThreadId, at: Duration, copy: &StackCopy) -> Stack {
        let known = self.known(thread.pid);
        if at <= known.unloaded_at {
            return Stack::default();
        }
        let read = |address: u64| {
            let offset = usize::try_from(address.checked_sub(copy.registers.stack_pointer.0)?).ok()?;
            Some(u64::from_ne_bytes(*copy.bytes.get(offset..)?.first_chunk()?))
        };
        known.modules.unwind(thread, copy.registers, read)
    }

    pub fn unwind_in_place(&mut self, thread: ThreadId, registers: Registers, memory: &Memory) -> Stack {
        self.known(thread.pid).modules.unwind(thread, registers, |address| memory.word(address))
    }

    pub fn place_of_data(&mut self, pid: u32, address: u64) -> Option<Place> {
        self.known(pid).modules.place_of_data(address)
    }
}
