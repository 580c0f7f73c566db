//! Finds the functions by which the agent learns of jumps, children, new libraries, remapped pages and allocations.

use slowcall_protocol::{Probe, REMAPPERS};
use slowcall_symbols::Module;

use super::{GlibcLibrary, USE_CALLERS_SCOPE};

const LONG_JUMPS: [&str; 4] = ["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"];
const SYSTEM_CALLS: [(&str, i64); 2] = [("prctl", libc::SYS_prctl), ("sigaltstack", libc::SYS_sigaltstack)];
const WITHOUT_ARGUMENT: [(&str, Probe); 14] = [
    ("swapcontext", Probe::SwapContext),
    ("setcontext", Probe::SetContext),
    ("pthread_exit", Probe::ThreadExit),
    ("__call_tls_dtors", Probe::ThreadEnd),
    ("_exit", Probe::ProcessExit),
    ("vfork", Probe::Spawn),
    ("posix_spawn", Probe::Spawn),
    ("posix_spawnp", Probe::Spawn),
    ("pidfd_spawn", Probe::Spawn),
    ("pidfd_spawnp", Probe::Spawn),
    ("clone", Probe::Clone),
    ("execve", Probe::Exec),
    ("execveat", Probe::ExecAt),
    ("fexecve", Probe::ExecDescriptor),
];

/// Each with a mask of the arguments whose product is the size.
const ALLOCATORS: [(&str, Probe, u64); 8] = [
    ("malloc", Probe::Allocate, 0b001),
    ("calloc", Probe::Allocate, 0b011),
    ("realloc", Probe::Reallocate, 0b010),
    ("memalign", Probe::Allocate, 0b010),
    ("aligned_alloc", Probe::Allocate, 0b010),
    ("posix_memalign", Probe::Allocate, 0b100),
    ("valloc", Probe::Allocate, 0b001),
    ("pvalloc", Probe::Allocate, 0b001),
];

/// A function whose calls tell the agent of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProbePoint {
    pub name: &'static str,
    /// Its address in the file.
    pub entry: u64,
    pub probe: Probe,
    pub argument: ProbeArgument,
}

/// What a probe needs. [`Probe`] says what that is for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProbeArgument {
    Number(u64),
    /// The address of another function in the same file.
    Function(u64),
}

type Sought = (&'static str, Probe, ProbeArgument);

/// The probes that every hooked process needs in this part of glibc.
pub(crate) fn probes(library: GlibcLibrary, module: &Module) -> Vec<ProbePoint> {
    const NONE: ProbeArgument = ProbeArgument::Number(0);
    if library == GlibcLibrary::Loader {
        return find(module, &[("_dl_debug_state", Probe::ModulesChanged, NONE)]);
    }
    let mut sought: Vec<Sought> = Vec::new();
    sought.extend(WITHOUT_ARGUMENT.map(|(name, probe)| (name, probe, NONE)));
    sought.extend(USE_CALLERS_SCOPE.iter().map(|&name| (name, Probe::LooksAtCaller, NONE)));
    sought.extend(SYSTEM_CALLS.map(|(name, number)| (name, Probe::SystemCall, ProbeArgument::Number(number as u64))));
    if let [(_, setjmp), ..] = module.raw_functions(&["_setjmp"])[..] {
        sought.extend(LONG_JUMPS.map(|name| (name, Probe::LongJump, ProbeArgument::Function(setjmp))));
    }
    find(module, &sought)
}

/// The functions that can make a page unreadable, if the module is the C library.
pub(crate) fn remappers(module: &Module) -> Vec<ProbePoint> {
    if !GlibcLibrary::C.is(module) {
        return Vec::new();
    }
    let sought = REMAPPERS.into_iter().zip(0..).map(|(name, index)| (name, Probe::Remap, ProbeArgument::Number(index)));
    find(module, &sought.collect::<Vec<_>>())
}

/// The allocation functions, if the module has a `malloc`: glibc's own, or one that replaces it.
pub(crate) fn allocators(module: &Module) -> Vec<ProbePoint> {
    if GlibcLibrary::Loader.is(module) {
        return Vec::new();
    }
    let found = find(module, &ALLOCATORS.map(|(name, probe, mask)| (name, probe, ProbeArgument::Number(mask))));
    if found.iter().any(|point| point.name == "malloc") { found } else { Vec::new() }
}

fn find(module: &Module, sought: &[Sought]) -> Vec<ProbePoint> {
    let names: Vec<_> = sought.iter().map(|&(name, ..)| name).collect();
    let point = |(index, entry): (usize, u64)| {
        let (name, probe, argument) = sought[index];
        ProbePoint { name, entry, probe, argument }
    };
    module.raw_functions(&names).into_iter().map(point).collect()
}
