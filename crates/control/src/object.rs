//! A module's file and the plans made for it. Each file is opened once, and is kept for good.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use slowcall_planner::{self as planner, Planner, Refusal};
use slowcall_symbols::{DebugInfo, Error, Module, SourceFrame};

/// The bytes of a plan, or why there is none.
pub type Planned = Result<Arc<[u8]>, Refusal>;

/// Device, inode, size, time of change, and the name that it was loaded as.
type Identity = (u64, u64, u64, (i64, i64), PathBuf);

/// A file of code that processes have loaded.
pub struct Object {
    /// Its symbols.
    pub module: Module,
    /// Tells it from every other object.
    pub(crate) id: usize,
    plans: Mutex<Option<Plans>>,
    makes_system_calls: OnceLock<bool>,
    has_allocator: OnceLock<bool>,
    is_agent: OnceLock<bool>,
    pub(crate) managed_code: OnceLock<crate::runtimes::ManagedCode>,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
    /// The source frames at the addresses that have been asked about.
    pub(crate) frames: Mutex<HashMap<u64, Vec<SourceFrame>>>,
}

struct Plans {
    planner: Planner<'static>,
    made: HashMap<u64, Planned>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Object {
    /// The object for a file that was loaded as `path`.
    pub fn of(file: File, path: &Path) -> Result<&'static Self, Error> {
        static KNOWN: LazyLock<Mutex<HashMap<Identity, &Object>>> = LazyLock::new(Mutex::default);
        let about = file.metadata()?;
        let name = path.file_name().unwrap_or_default().into();
        let identity = (about.dev(), about.ino(), about.len(), (about.mtime(), about.mtime_nsec()), name);
        let mut known = lock(&KNOWN);
        if let Some(object) = known.get(&identity) {
            return Ok(object);
        }
        let object = Self {
            module: Module::from_file(file, path)?,
            id: known.len(),
            plans: Mutex::default(),
            makes_system_calls: OnceLock::new(),
            has_allocator: OnceLock::new(),
            is_agent: OnceLock::new(),
            managed_code: OnceLock::new(),
            debug_info: OnceLock::new(),
            frames: Mutex::default(),
        };
        Ok(*known.entry(identity).or_insert(Box::leak(Box::new(object))))
    }

    fn with_plans<T>(&'static self, work: impl FnOnce(&mut Plans) -> T) -> T {
        work(lock(&self.plans).get_or_insert_with(|| Plans {
            planner: Planner::new(planner::Image {
                segments: self.module.segments().iter().map(|segment| (segment.address, segment.bytes)).collect(),
                code: self.module.code_ranges(),
                functions: self.module.function_ranges(),
            }),
            made: HashMap::new(),
        }))
    }

    /// A plan for each entry. Where two collide, the one that was asked for first wins.
    pub fn plans(&'static self, entries: &[u64]) -> Vec<Planned> {
        if entries.is_empty() {
            return Vec::new();
        }
        self.with_plans(|Plans { planner, made }| {
            let mut seen = HashSet::new();
            let new: Vec<u64> =
                entries.iter().copied().filter(|entry| !made.contains_key(entry) && seen.insert(*entry)).collect();
            made.extend(new.iter().copied().zip(planner.plan(&new).into_iter().map(|plan| plan.map(Arc::from))));
            entries.iter().map(|entry| made[entry].clone()).collect()
        })
    }

    /// Asks the planner about the code.
    pub fn study<T>(&'static self, question: impl FnOnce(&Planner) -> T) -> T {
        self.with_plans(|plans| question(&plans.planner))
    }

    pub(crate) fn debug_info(&'static self) -> Option<MutexGuard<'static, DebugInfo>> {
        self.debug_info.get_or_init(|| self.module.debug_info().map(Mutex::new)).as_ref().map(lock)
    }

    pub(crate) fn makes_system_calls(&'static self) -> bool {
        // Most modules lack even the bytes, which spares finding their functions.
        let may_make = || self.module.find_code(b"\x0f\x05", 0).is_some();
        *self.makes_system_calls.get_or_init(|| may_make() && self.study(|planner| planner.makes_system_calls()))
    }

    /// Its allocation functions, each with a mask of the arguments whose product is the size.
    pub fn allocators(&self) -> Vec<(u64, u64)> {
        let mut found: Vec<_> =
            crate::probes::allocators(&self.module).iter().map(|found| (found.entry, found.argument)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Whether it has a `malloc`.
    pub fn has_allocator(&self) -> bool {
        *self.has_allocator.get_or_init(|| !self.allocators().is_empty())
    }

    /// Whether it is an agent, of this version or another.
    pub fn is_agent(&self) -> bool {
        *self.is_agent.get_or_init(|| self.module.mentions("slowcall_agent_execute_v"))
    }

    /// Whether it is a program rather than a library.
    pub(crate) fn is_program(&self) -> bool {
        self.module.soname().is_none() && !self.module.name().contains(".so")
    }
}

impl std::fmt::Debug for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.module.fmt(formatter)
    }
}
