//! A module's file and the plans made for it. Each file is opened once, and is kept for good.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::SystemTime;

use slowcall_cpython::Unreadable;
use slowcall_planner::{self as planner, Planner, Refusal};
use slowcall_protocol::AllocatorKind;
use slowcall_symbols::{DebugInfo, Error, Memo, Module, Root, SourceFrame, Variable, VariableError};

use super::managed_code::ManagedCode;
use super::python::Python;
use crate::arch;
use crate::glibc::{self, GlibcLibrary, ProbeArgument};
use crate::sync::lock;

/// The bytes of a plan, or why there is none.
pub type Planned = Result<Arc<[u8]>, Refusal>;

/// Where a system keeps its libraries.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
/// How the names of compilers' libraries start, which programs often bring copies of.
const RUNTIME_LIBRARIES: [&str; 4] = ["libstdc++.", "libc++", "libgcc_s.", "libstd-"];

static KNOWN: LazyLock<Mutex<HashMap<Identity, &Object>>> = LazyLock::new(Mutex::default);

/// Tells a file from others, and from itself after a change.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    device: u64,
    inode: u64,
    size: u64,
    modified: SystemTime,
    loaded_as: PathBuf,
}

/// A function of the `malloc` family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Allocator {
    /// Its address in the file.
    pub entry: u64,
    /// Which it is.
    pub kind: AllocatorKind,
}

/// A file of code that processes have loaded.
pub struct Object {
    /// Its symbols.
    pub module: Module,
    /// Tells it from every other object.
    pub(crate) id: usize,
    is_in_system_folder: bool,
    plans: Mutex<Option<Plans>>,
    makes_system_calls: OnceLock<bool>,
    has_allocator: OnceLock<bool>,
    is_agent: OnceLock<bool>,
    /// Where the C library's `syscall` starts.
    syscall_function: OnceLock<Option<u64>>,
    managed_code: OnceLock<ManagedCode>,
    variables: Memo<String, Result<Option<Variable>, VariableError>>,
    python: OnceLock<Option<Result<Python, Unreadable>>>,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
    /// The source frames at the addresses that have been asked about.
    source_frames: Mutex<HashMap<u64, Vec<SourceFrame>>>,
}

struct Plans {
    planner: Planner<'static>,
    made: HashMap<u64, Planned>,
}

/// Whether a file is part of Python's standard library or of an installed package.
pub fn is_installed_for_python(path: &str) -> bool {
    slowcall_cpython::LIBRARY_FOLDERS.iter().any(|part| path.contains(part))
}

impl Object {
    /// The object for a file that was loaded as `path`.
    pub fn of(file: File, path: &Path) -> Result<&'static Self, Error> {
        Self::open(file, path, None)
    }

    /// The same for a file of another process, which may be in a container.
    pub fn in_process(pid: u32, file: File, path: &Path) -> Result<&'static Self, Error> {
        Self::open(file, path, Some(pid))
    }

    fn open(file: File, path: &Path, pid: Option<u32>) -> Result<&'static Self, Error> {
        let about = file.metadata()?;
        let identity = Identity {
            device: about.dev(),
            inode: about.ino(),
            size: about.len(),
            modified: about.modified()?,
            loaded_as: path.file_name().unwrap_or_default().into(),
        };
        let mut known = lock(&KNOWN);
        if let Some(object) = known.get(&identity) {
            return Ok(object);
        }
        let root = pid.and_then(|pid| Root::of(pid, path));
        let path = &root.map_or_else(|| path.into(), |root| root.inner_path(path));
        let object = Self::new(Module::from_file_in(root, file, path)?, known.len(), path);
        Ok(*known.entry(identity).or_insert(Box::leak(Box::new(object))))
    }

    /// When the oldest of the modules with this name was written. `None` if there is none.
    pub fn earliest_modified(name: &str) -> Option<SystemTime> {
        let known = lock(&KNOWN);
        known.iter().filter(|(_, object)| object.module.name() == name).map(|(identity, _)| identity.modified).min()
    }

    /// The code that the kernel maps into every process. It is never hooked, but samples land in it.
    pub fn vdso() -> Option<&'static Self> {
        static VDSO: LazyLock<Option<Object>> =
            LazyLock::new(|| Some(Object::new(Module::vdso()?, usize::MAX, Path::new(SYSTEM_FOLDERS[0]))));
        VDSO.as_ref()
    }

    fn new(module: Module, id: usize, path: &Path) -> Self {
        Self {
            module,
            id,
            is_in_system_folder: SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
                || is_installed_for_python(&path.to_string_lossy()),
            plans: Mutex::default(),
            makes_system_calls: OnceLock::new(),
            has_allocator: OnceLock::new(),
            is_agent: OnceLock::new(),
            syscall_function: OnceLock::new(),
            managed_code: OnceLock::new(),
            variables: Memo::default(),
            python: OnceLock::new(),
            debug_info: OnceLock::new(),
            source_frames: Mutex::default(),
        }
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
            for (&entry, plan) in new.iter().zip(planner.plan(&new)) {
                made.insert(entry, plan.map(Arc::from));
            }
            entries.iter().map(|entry| made[entry].clone()).collect()
        })
    }

    /// Does the slow part of [`Self::plans`] beforehand, unless that has been called already.
    pub(crate) fn expect_entries(&'static self, entries: &[u64]) {
        self.with_plans(|Plans { planner, made }| {
            if made.is_empty() {
                planner.expect(entries);
            }
        });
    }

    /// Asks the planner about the code.
    pub fn study<T>(&'static self, question: impl FnOnce(&Planner) -> T) -> T {
        self.with_plans(|plans| question(&plans.planner))
    }

    /// Whether its code can install a seccomp filter without the C library, and so unseen by the agent.
    pub fn installs_seccomp_filter(&'static self) -> bool {
        self.study(|planner| planner.installs_seccomp_filter())
    }

    pub(crate) fn debug_info(&'static self) -> Option<MutexGuard<'static, DebugInfo>> {
        self.debug_info.get_or_init(|| self.module.debug_info().map(Mutex::new)).as_ref().map(lock)
    }

    /// The functions that the code at `address` belongs to: those that were inlined there, then the real one.
    pub(crate) fn source_frames(&'static self, address: u64) -> Vec<SourceFrame> {
        let look_up = || {
            let mut frames = self.debug_info().map(|mut info| info.frames(address)).unwrap_or_default();
            let mut real = frames.pop().unwrap_or_default();
            real.function = self.module.symbol_at(address).or(real.function);
            frames.push(real);
            frames
        };
        lock(&self.source_frames).entry(address).or_insert_with(look_up).clone()
    }

    /// As [`Module::variable`], which it asks once for each name.
    pub(crate) fn variable(&self, name: &str) -> Result<Option<Variable>, VariableError> {
        self.variables.answer(name.to_owned(), || self.module.variable(name))
    }

    /// Why the code at `address` must be left alone, if it belongs to a runtime with a garbage collector.
    pub(crate) fn managed_code_refusal(&self, address: u64) -> Option<&'static str> {
        self.managed_code.get_or_init(|| ManagedCode::of(&self.module)).refusal_at(address)
    }

    pub(crate) fn makes_system_calls(&'static self) -> bool {
        // Most modules lack even the bytes, which spares finding their functions.
        let may_make = || self.module.find_code(arch::SYSTEM_CALL, 0).is_some();
        *self.makes_system_calls.get_or_init(|| may_make() && self.study(|planner| planner.makes_system_calls()))
    }

    /// Its allocation functions, if it has a `malloc`.
    pub fn allocators(&self) -> Vec<Allocator> {
        let mut found = Vec::new();
        for point in glibc::allocators(&self.module) {
            if let ProbeArgument::Allocator(kind) = point.argument {
                found.push(Allocator { entry: point.entry, kind });
            }
        }
        found.sort_unstable();
        found.dedup_by_key(|allocator| allocator.entry);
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

    /// The Python interpreter that it is, if it is one.
    pub fn python(&self) -> Option<&Result<Python, Unreadable>> {
        self.python.get_or_init(|| Python::of(&self.module)).as_ref()
    }

    /// Whether it is CPython, or the program that starts libpython, and nothing else. A program that has CPython linked into it has code of its own too.
    pub fn is_python_alone(&self) -> bool {
        let name = self.module.name();
        let version = name.strip_prefix("lib").unwrap_or(name).strip_prefix("python");
        let is_numbered = |rest: &str| rest.replace(".so", "").chars().all(|next| next == '.' || next.is_ascii_digit());
        version.is_some_and(is_numbered) && self.python().is_none_or(Result::is_ok)
    }

    /// Whether it is a library of the system, of a compiler or of slowcall, and so has none of the program's own code.
    pub(crate) fn is_of_system(&self) -> bool {
        let is_runtime = RUNTIME_LIBRARIES.iter().any(|start| self.module.name().starts_with(start));
        let is_installed_library = self.is_in_system_folder && !self.is_program();
        is_installed_library
            || is_runtime
            || self.is_python_alone()
            || GlibcLibrary::of(&self.module).is_some()
            || self.is_agent()
    }

    /// Whether a futex wait at this address is on one of glibc's own locks, and not made for another library's.
    pub fn is_glibc_lock_at(&self, address: u64) -> bool {
        let is_in_syscall = || {
            let find = || self.module.exported(&["syscall"]).first().map(|&(_, entry)| entry);
            self.syscall_function
                .get_or_init(find)
                .is_some_and(|entry| self.module.function_start(address) == Some(entry))
        };
        GlibcLibrary::of(&self.module).is_some_and(GlibcLibrary::has_waits) && !is_in_syscall()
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
