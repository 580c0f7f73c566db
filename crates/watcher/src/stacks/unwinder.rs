//! Keeps the modules of the sampled processes up to date.

use std::collections::HashMap;
use std::time::Duration;

use slowcall_cpython::Unreadable;
use slowcall_process::Process;
use slowcall_symbols::Registers;

use super::jit::{Jit, Unnamed, start_of};
use super::modules::Modules;
use super::python::{Gil, Interpreter, Reading, Witness};
use super::{Place, Stack, Unwound};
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
    /// A Python that was sampled, and whose frames can't be read.
    pub unreadable_python: Option<Unreadable>,
}

#[derive(Default)]
struct Known {
    modules: Modules,
    python: Option<Interpreter>,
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

    fn known(&mut self, pid: u32) -> (&mut Known, Option<&Jit>) {
        let known = self.processes.entry(pid).or_default();
        known.last_used = self.now;
        if known.changes.replace(self.changes) != Some(self.changes)
            && let Some(modules) = Modules::read(pid)
        {
            if !modules.extends(&known.modules) {
                known.unloaded_at = self.now;
                known.python = None;
            }
            match modules.all.iter().find_map(|&loaded| Some((loaded, loaded.object.python()?))) {
                Some((loaded, Ok(python))) if known.python.is_none() => known.python = Interpreter::new(loaded, python),
                Some((_, Err(unreadable))) => self.unreadable_python = Some(*unreadable),
                _ => {}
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
    pub fn unwind_copy(&mut self, thread: ThreadId, at: Duration, copy: &StackCopy) -> Unwound {
        let (known, jit) = self.known(thread.pid);
        if at <= known.unloaded_at {
            return Unwound::default();
        }
        known.modules.unwind(thread, copy.registers, jit, |address| copy.word(address))
    }

    /// With its Python frames. The thread must not move meanwhile.
    pub fn unwind_in_place(&mut self, thread: ThreadId, registers: Registers, memory: &Memory) -> Stack {
        let (known, jit) = self.known(thread.pid);
        let reading = known.python.as_mut().and_then(|python| python.read_still(thread));
        let reading = reading.filter(|_| memory.is_still());
        let native = known.modules.unwind(thread, registers, jit, |address| memory.word(address));
        match reading {
            Some(reading) => reading.merge(native),
            None => native.stack,
        }
    }

    pub fn has_python(&mut self, pid: u32) -> bool {
        self.python(pid).is_some()
    }

    /// The Python frames that a running thread has now.
    pub fn read_python(&mut self, thread: ThreadId) -> Option<Reading> {
        self.python(thread.pid)?.read_running(thread)
    }

    /// Whether a sample was taken at the instruction that a reading found.
    pub fn witness(&mut self, pid: u32, reading: &Reading, native: &Unwound, copy: &StackCopy) -> Witness {
        self.python(pid).map_or(Witness::Against, |python| python.witness(reading, native, copy))
    }

    /// The GIL that a futex is part of.
    pub fn gil_at(&mut self, thread: ThreadId, futex: u64) -> Option<Gil> {
        self.python(thread.pid)?.gil_at(thread, futex)
    }

    fn python(&mut self, pid: u32) -> Option<&mut Interpreter> {
        self.known(pid).0.python.as_mut()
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
