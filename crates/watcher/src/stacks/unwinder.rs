//! Keeps the modules of the sampled processes up to date.

use std::collections::HashMap;
use std::time::Duration;

use slowcall_process::Process;
use slowcall_symbols::Registers;

use super::jit::{Jit, Unnamed, start_of};
use super::modules::Modules;
use super::{Place, Stack};
use crate::kernel::{Memory, StackCopy, ThreadId};

/// A process that is not sampled for so long is forgotten, well before its id can be another's.
const FORGET_AFTER: Duration = Duration::from_secs(2);
/// Of so many processes, the generated code is remembered. Each may hold two descriptors.
const MOST_JITS: usize = 64;

#[derive(Default)]
pub struct Unwinder {
    processes: HashMap<u32, Known>,
    /// They outlast `processes`, since a map is costly to read again.
    jits: HashMap<u32, Jit>,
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

    /// Why the samples of some process lack the names of its generated code.
    pub fn unnamed(&self) -> Option<Unnamed> {
        let lacking = self.jits.iter().filter_map(|(pid, jit)| Some((pid, jit.unnamed()?)));
        lacking.min_by_key(|&(pid, _)| pid).map(|(_, unnamed)| unnamed)
    }

    fn known(&mut self, pid: u32) -> (&Known, Option<&Jit>) {
        let known = self.processes.entry(pid).or_default();
        known.last_used = self.now;
        if known.changes.replace(self.changes) != Some(self.changes)
            && let Some(modules) = Modules::read(pid)
        {
            if !modules.extends(&known.modules) {
                known.unloaded_at = self.now;
            }
            known.modules = modules;
            renew_jit(&mut self.jits, Process { pid }, &known.modules);
        }
        let jit = self.jits.get_mut(&pid).map(|jit| {
            jit.begin_look(self.now);
            &*jit
        });
        (known, jit)
    }

    /// A sample that was taken at `at`.
    pub fn unwind_copy(&mut self, thread: ThreadId, at: Duration, copy: &StackCopy) -> Stack {
        let (known, jit) = self.known(thread.pid);
        if at <= known.unloaded_at {
            return Stack::default();
        }
        let read = |address: u64| {
            let offset = usize::try_from(address.checked_sub(copy.registers.stack_pointer.0)?).ok()?;
            Some(u64::from_ne_bytes(*copy.bytes.get(offset..)?.first_chunk()?))
        };
        known.modules.unwind(thread, copy.registers, jit, read)
    }

    pub fn unwind_in_place(&mut self, thread: ThreadId, registers: Registers, memory: &Memory) -> Stack {
        let (known, jit) = self.known(thread.pid);
        known.modules.unwind(thread, registers, jit, |address| memory.word(address))
    }

    pub fn place_of_data(&mut self, pid: u32, address: u64) -> Option<Place> {
        self.known(pid).0.modules.place_of_data(address)
    }
}

/// For a process whose modules have just been read. It may be another than the last one with its id.
fn renew_jit(jits: &mut HashMap<u32, Jit>, process: Process, modules: &Modules) {
    let earlier = jits.remove(&process.pid);
    let Some(started) = start_of(process) else { return };
    let mut jit = earlier.filter(|jit| jit.started == started).unwrap_or_else(|| Jit::new(process, started));
    jit.set_modules(&modules.all);
    if jits.len() >= MOST_JITS
        && let Some((&least_used, _)) = jits.iter().min_by_key(|(_, jit)| jit.last_used)
    {
        jits.remove(&least_used);
    }
    jits.insert(process.pid, jit);
}
