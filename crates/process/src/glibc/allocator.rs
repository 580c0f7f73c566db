//! Tells an allocator's code from the rest of the module that it is linked into, with or without symbols.

use std::collections::{BTreeSet, HashMap};
use std::sync::{LazyLock, Mutex, PoisonError};

use slowcall_control::Object;
use slowcall_symbols::Target;

/// The C functions, the common `operator new` and `operator delete`, and jemalloc's own.
const ENTRIES: [&str; 21] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "valloc",
    "pvalloc",
    "malloc_trim",
    "_Znwm",
    "_Znam",
    "_ZdlPv",
    "_ZdaPv",
    "_ZdlPvm",
    "_ZdaPvm",
    "mallocx",
    "rallocx",
    "dallocx",
    "sdallocx",
    "mallctl",
];
/// Parts of the names of an allocator's functions.
const WORDS: [&str; 9] = ["malloc", "calloc", "realloc", "free", "arena", "tcache", "je_", "mi_", "__sanitizer"];

/// Whether the module has a `malloc` that the loader could call.
pub fn is_in(object: &Object) -> bool {
    object.has_allocator() && !object.module.exported(&["malloc"]).is_empty()
}

/// Whether the function at `address` has a name like an allocator's.
pub fn is_named_at(object: &Object, address: u64) -> bool {
    object.module.symbol_at(address).is_some_and(|name| WORDS.iter().any(|word| name.contains(word)))
}

/// Whether the allocator's entries lead, by direct calls and jumps, to the function at `address`.
pub fn reaches(object: &'static Object, address: u64) -> bool {
    static KNOWN: LazyLock<Mutex<HashMap<usize, BTreeSet<u64>>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let reached = known.entry(std::ptr::from_ref(object) as usize).or_insert_with(|| reached_functions(object));
    function_at(object, address).is_some_and(|start| reached.contains(&start))
}

fn function_at(object: &Object, address: u64) -> Option<u64> {
    let ranges = object.module.function_ranges();
    let range = ranges.get(ranges.partition_point(|range| range.end <= address))?;
    range.contains(&address).then_some(range.start)
}

fn reached_functions(object: &'static Object) -> BTreeSet<u64> {
    let module = &object.module;
    let mut pending: Vec<u64> = module.raw_functions(&ENTRIES).into_iter().map(|(_, address)| address).collect();
    let mut reached = BTreeSet::new();
    while let Some(address) = pending.pop() {
        if !function_at(object, address).is_some_and(|start| reached.insert(start)) {
            continue;
        }
        let callees = object.study(|planner| planner.callees(address));
        let direct = callees.calls.iter().chain(&callees.jumps).filter_map(|&target| module.call_target(target));
        let through_slots = callees.slots.iter().filter_map(|&slot| module.slot_target(slot));
        for reference in direct.chain(through_slots) {
            if let Target::Address(callee) = reference {
                pending.push(callee);
            }
        }
    }
    reached
}
