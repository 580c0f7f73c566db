//! The code that a process generates, and the names that its perf map gives it.
//!
//! A sample gets its names when it is unwound. So they are those of that moment, whatever is put at the same address
//! later, and they outlast the process and its map.

mod entries;
mod map_file;
mod memory;
mod runtime;

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;
use std::time::Duration;

use slowcall_control::Loaded;
use slowcall_process::Process;
use slowcall_symbols::{CallSites, GeneratedCode, RuntimeAddress};

use self::map_file::MapFile;
pub use self::map_file::{MapProblem, start_of};
use self::memory::CodeMemory;
pub use self::runtime::Runtime;
use super::place::Place;

/// How long a map that could not be had is not looked for again, and how long checked code is taken to stay.
const RECHECK_AFTER: Duration = Duration::from_millis(100);

/// Why some samples lack names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unnamed {
    pub runtime: Option<Runtime>,
    pub problem: MapProblem,
}

pub struct Jit {
    process: Process,
    /// When the process started.
    pub started: Duration,
    /// With the index of its module.
    runtime: Option<(Runtime, usize)>,
    memory: RefCell<CodeMemory>,
    map: RefCell<Result<MapFile, MapProblem>>,
    /// The map has been brought up to date in this look.
    is_fresh: Cell<bool>,
    may_open: Cell<bool>,
    call_sites: CallSites,
    checked_at: Duration,
    pub last_used: Duration,
    /// The last frame without a name was looked up in a map.
    has_missed_entry: Cell<bool>,
    unnamed: Cell<Option<MapProblem>>,
}

impl Jit {
    pub fn new(process: Process, started: Duration) -> Self {
        Self {
            process,
            started,
            runtime: None,
            memory: RefCell::new(CodeMemory::new(process)),
            map: RefCell::new(Err(MapProblem::Missing)),
            is_fresh: Cell::new(false),
            may_open: Cell::new(true),
            call_sites: CallSites::default(),
            checked_at: Duration::ZERO,
            last_used: Duration::ZERO,
            has_missed_entry: Cell::new(false),
            unnamed: Cell::new(None),
        }
    }

    /// The process may be running another program now.
    pub fn set_modules(&mut self, modules: &[Loaded]) {
        let runtimes =
            modules.iter().enumerate().filter_map(|(index, loaded)| Some((Runtime::of(loaded.object)?, index)));
        // Python generates no code unless it is asked to, so a runtime that it has loaded comes first.
        self.runtime = runtimes.min_by_key(|&(runtime, _)| runtime == Runtime::Python);
        self.memory = RefCell::new(CodeMemory::new(self.process));
        self.memory.get_mut().begin_look(self.last_used);
        self.call_sites = CallSites::default();
    }

    pub fn begin_look(&mut self, now: Duration) {
        if std::mem::replace(&mut self.last_used, now) == now {
            return;
        }
        self.memory.get_mut().begin_look(now);
        self.is_fresh.set(false);
        if now >= self.checked_at + RECHECK_AFTER {
            self.checked_at = now;
            self.call_sites = CallSites::default();
            self.may_open.set(true);
        }
    }

    pub fn name_at(&self, address: RuntimeAddress) -> Option<Arc<str>> {
        let name = self.entry_at(address);
        if name.is_none() {
            self.has_missed_entry.set(self.map().is_ok());
            self.note_lack_of_names();
        }
        name
    }

    /// Where the original of this code is, if it is a copy. V8 maps its builtins again, near the code that calls them.
    pub fn original_of(&self, address: RuntimeAddress, modules: &[Loaded]) -> Option<Place> {
        let object = modules.get(self.v8_module()?)?.object;
        let memory = self.memory.borrow();
        let mapping = memory.mapping_at(address.0)?;
        if mapping.path.file_name()? != object.module.name() {
            return None;
        }
        let start = object.module.address_of_code_at(mapping.offset)?;
        Some(Place { object, address: start + (address.0 - mapping.addresses.start) })
    }

    /// Takes note of a frame in a module. In a runtime's own, the program's function may be one that it interprets.
    pub fn pass(&self, module: usize) {
        if self.runtime.is_some_and(|(_, index)| index == module) {
            self.note_lack_of_names();
        }
    }

    pub fn unnamed(&self) -> Option<Unnamed> {
        Some(Unnamed { runtime: self.runtime.map(|(runtime, _)| runtime), problem: self.unnamed.get()? })
    }

    fn note_lack_of_names(&self) {
        let is_snapshot = matches!(self.runtime, Some((Runtime::Jvm, _)));
        self.unnamed.set(match &*self.map() {
            Ok(_) if !self.has_missed_entry.get() => None,
            Ok(map) if map.entries.has_forgotten => Some(MapProblem::TooLarge),
            Ok(_) => is_snapshot.then_some(MapProblem::Behind),
            Err(problem) => Some(*problem),
        });
    }

    fn entry_at(&self, address: RuntimeAddress) -> Option<Arc<str>> {
        self.map().as_ref().ok()?.entries.name_at(address.0).cloned()
    }

    fn map(&self) -> Ref<'_, Result<MapFile, MapProblem>> {
        if !self.is_fresh.replace(true) {
            self.refresh(&mut self.map.borrow_mut());
        }
        self.map.borrow()
    }

    fn refresh(&self, map: &mut Result<MapFile, MapProblem>) {
        if self.may_open.replace(false) && map.as_ref().map_or(true, MapFile::is_unlinked) {
            let opened = MapFile::open(self.process, self.started);
            // A JIT goes on writing to a map that was deleted, and a process that has ended has no `/tmp`.
            if opened.is_ok() || map.is_err() && !self.process.has_ended() {
                *map = opened;
            }
        }
        if map.as_mut().is_ok_and(|map| map.catch_up().is_err()) {
            *map = Err(MapProblem::Unreadable);
        }
    }
}

impl GeneratedCode for Jit {
    fn contains(&self, address: RuntimeAddress) -> bool {
        // slowcall's own thunks are in no module either, so that alone does not make code a JIT's.
        let generates_code = self.runtime.is_some_and(|(runtime, _)| runtime != Runtime::Python);
        if generates_code || self.entry_at(address).is_some() {
            return self.memory.borrow_mut().is_executable(address.0);
        }
        if self.map().as_ref().err() != Some(&MapProblem::Missing) {
            self.note_lack_of_names();
        }
        false
    }

    fn read(&self, address: RuntimeAddress, bytes: &mut [u8]) -> Option<()> {
        self.memory.borrow_mut().read(address.0, bytes)
    }

    fn v8_module(&self) -> Option<usize> {
        self.runtime.filter(|(runtime, _)| runtime.is_v8()).map(|(_, index)| index)
    }

    fn call_sites(&self) -> &CallSites {
        &self.call_sites
    }
}
