//! Finds the functions by which the agent learns of jumps, children, new libraries, remapped pages and allocations.

use slowcall_protocol::{AllocatorKind, Probe, REMAPPERS, WaitCall};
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

/// `malloc` aligns to 16 bytes by itself.
const WEAK_ALIGNMENTS: u8 = 17;
const NULL: u8 = 1;
const NEVER: u8 = 0;

/// Each with its [`AllocatorKind::size_arguments`] and [`AllocatorKind::relays_below`].
const ALLOCATORS: [(&str, u8, u8); AllocatorKind::MOST] = [
    ("malloc", 0b001, NEVER),
    ("calloc", 0b011, NEVER),
    ("realloc", 0b010, NULL),
    ("memalign", 0b010, WEAK_ALIGNMENTS),
    ("aligned_alloc", 0b010, WEAK_ALIGNMENTS),
    ("posix_memalign", 0b100, NEVER),
    ("valloc", 0b001, NEVER),
    ("pvalloc", 0b001, NEVER),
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
    Allocator(AllocatorKind),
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

/// The functions that wake the waiters of a lock that names no owner.
pub(crate) fn wakers(module: &Module) -> Vec<ProbePoint> {
    const WAKERS: [(&str, Probe); 4] = [
        ("pthread_cond_signal", Probe::SignalCondvar),
        ("pthread_cond_broadcast", Probe::SignalCondvar),
        ("sem_post", Probe::PostSemaphore),
        ("pthread_rwlock_unlock", Probe::UnlockRwlock),
    ];
    if !GlibcLibrary::of(module).is_some_and(GlibcLibrary::has_waits) {
        return Vec::new();
    }
    find(module, &WAKERS.map(|(name, probe)| (name, probe, ProbeArgument::Number(0))))
}

/// The functions that show a thread's idle waits: glibc's, or those of a copy of liburing in any other module.
pub(crate) fn waits(module: &Module) -> Vec<ProbePoint> {
    let functions: &[_] = match GlibcLibrary::of(module) {
        Some(library) if library.has_waits() => &WaitCall::OF_LIBC,
        Some(_) => &[],
        None => &WaitCall::OF_LIBURING,
    };
    let sought = functions.iter().map(|&(name, call)| (name, Probe::Wait, ProbeArgument::Number(call as u64)));
    find(module, &sought.collect::<Vec<_>>())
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
    let found = module.raw_functions(&ALLOCATORS.map(|(name, ..)| name));
    if !found.iter().any(|&(index, _)| ALLOCATORS[index].0 == "malloc") {
        return Vec::new();
    }
    let point = |(index, entry): (usize, u64)| {
        let (name, size_arguments, relays_below) = ALLOCATORS[index];
        let kind =
            AllocatorKind { index: index as u8, size_arguments, relays_below, code_len: code_len(module, entry) };
        ProbePoint { name, entry, probe: Probe::Allocate, argument: ProbeArgument::Allocator(kind) }
    };
    found.into_iter().map(point).collect()
}

/// Zero if it is not known.
fn code_len(module: &Module, entry: u64) -> u32 {
    let ranges = module.function_ranges();
    let own = ranges.get(ranges.partition_point(|range| range.end <= entry)).filter(|range| range.start == entry);
    own.and_then(|range| u32::try_from(range.end - entry).ok()).unwrap_or(0)
}

fn find(module: &Module, sought: &[Sought]) -> Vec<ProbePoint> {
    let names: Vec<_> = sought.iter().map(|&(name, ..)| name).collect();
    let point = |(index, entry): (usize, u64)| {
        let (name, probe, argument) = sought[index];
        ProbePoint { name, entry, probe, argument }
    };
    module.raw_functions(&names).into_iter().map(point).collect()
}
