//! Finds the functions by which the agent learns of jumps, throws, children and new libraries.

use slowcall_protocol::{Probe, REMAPPERS};
use slowcall_symbols::Module;

use crate::policy::LOOK_AT_CALLER;

const LONG_JUMPS: [&str; 4] = ["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"];
const SYSTEM_CALLS: [(&str, i64); 2] = [("prctl", libc::SYS_prctl), ("sigaltstack", libc::SYS_sigaltstack)];
const IN_LIBC: [(&str, Probe); 14] = [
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

/// A probe in a module.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found {
    pub name: &'static str,
    pub entry: u64,
    pub probe: Probe,
    pub argument: u64,
}

impl Found {
    /// Its argument in a process, where an address is moved by the bias.
    pub fn argument_at(&self, bias: u64) -> u64 {
        if matches!(self.probe, Probe::LandingPad | Probe::LongJump) {
            self.argument.wrapping_add(bias)
        } else {
            self.argument
        }
    }
}

/// The probes that every hooked process needs.
pub(crate) fn always_needed(module: &Module) -> Vec<Found> {
    let is_glibc = |soname: &str| ["libc.so.6", "libpthread.so.0", "libdl.so.2"].contains(&soname);
    let mut wanted = Vec::new();
    if module.soname().is_some_and(is_glibc) {
        wanted.extend(IN_LIBC.map(|(name, probe)| (name, probe, 0)));
        wanted.extend(LOOK_AT_CALLER.map(|name| (name, Probe::LooksAtCaller, 0)));
        wanted.extend(SYSTEM_CALLS.map(|(name, number)| (name, Probe::SystemCall, number as u64)));
        if let [(_, setjmp), ..] = module.raw_functions(&["_setjmp"])[..] {
            wanted.extend(LONG_JUMPS.map(|name| (name, Probe::LongJump, setjmp)));
        }
    } else if module.is_loader() {
        wanted.push(("_dl_debug_state", Probe::ModulesChanged, 0));
    } else if let [(0, entry), (1, argument)] = module.raw_functions(&["_Unwind_SetIP", "_Unwind_GetCFA"])[..] {
        return vec![Found { name: "_Unwind_SetIP", entry, probe: Probe::LandingPad, argument }];
    }
    find(module, &wanted)
}

/// The functions that can make a page unreadable, if the module is the C library.
pub(crate) fn remappers(module: &Module) -> Vec<Found> {
    let wanted = REMAPPERS.into_iter().zip(0..).map(|(name, index)| (name, Probe::Remap, index));
    if module.soname() == Some("libc.so.6") { find(module, &wanted.collect::<Vec<_>>()) } else { Vec::new() }
}

/// The allocation functions, if the module has a `malloc`.
pub(crate) fn allocators(module: &Module) -> Vec<Found> {
    let found = if module.is_loader() { Vec::new() } else { find(module, &ALLOCATORS) };
    if found.iter().any(|found| found.name == "malloc") { found } else { Vec::new() }
}

fn find(module: &Module, wanted: &[(&'static str, Probe, u64)]) -> Vec<Found> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let names: Vec<_> = wanted.iter().map(|&(name, ..)| name).collect();
    let found = |(index, entry): (usize, u64)| {
        let (name, probe, argument) = wanted[index];
        Found { name, entry, probe, argument }
    };
    module.raw_functions(&names).into_iter().map(found).collect()
}
