//! The functions that can't be timed like the rest, whatever their code looks like.

use slowcall_planner::SlotUse;
use slowcall_symbols::{EntryKind, Module, UnwindRegisters};

use crate::Object;
use crate::runtimes::ManagedCode;

/// They choose a search path or a scope by their return address.
pub(crate) const LOOK_AT_CALLER: [&str; 4] = ["dlopen", "dlmopen", "dlsym", "dlvsym"];
const ALSO_LOOK_AT_CALLER: [&str; 7] = [
    "__libc_dlopen_mode",
    "dl_iterate_phdr",
    "mcount",
    "_mcount",
    "__fentry__",
    "_dl_mcount_wrapper",
    "_dl_mcount_wrapper_check",
];
/// Prefixes of the names of compiler helpers, which rewrite the top of the stack.
const HELPERS: [&str; 8] = [
    "__x86_indirect_thunk",
    "__x86_return_thunk",
    "__llvm_retpoline",
    "__llvm_external_retpoline",
    "__morestack",
    "_dl_runtime_",
    "__start_context",
    "__push___start_context",
];
/// They return twice, or save their return address for another stack to use.
const SAVE_THEIR_CALLER: [&str; 8] =
    ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "vfork", "getcontext", "swapcontext", "backtrace"];
/// Prefixes of the names of unwinders' own functions, which find their caller by their return address or jump over it.
/// Those that they call are in mid-call when a landing pad is chosen, and would pass for unwound.
const UNWINDERS: [&str; 12] = [
    "_Unwind_",
    "__gxx_personality",
    "__gcc_personality",
    "rust_eh_personality",
    "uw_init_context",
    "uw_install_context",
    "_ZL13unwind_phase2",
    "unw_",
    "__unw_",
    "_Ux86_64_",
    "_ULx86_64_",
    "__libunwind_",
];

const UNWINDER_LIBRARIES: [&str; 2] = ["libgcc_s.", "libunwind"];
/// Dynamic symbols that show a module to hand its return addresses to a tracer or a sanitizer.
const TRACERS: [&str; 4] =
    ["__cyg_profile_func_enter", "__tsan_func_entry", "__interceptor_", "__sanitizer_cov_trace_pc"];

/// What may be done with a function's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Its calls can be timed.
    Time,
    /// Its calls can be counted, but it must keep its return address.
    Count,
    /// It reads its return address, so it is only counted, unless the user says that a gate's will do.
    ReadsReturnAddress,
    /// It must be left alone, for this reason.
    Skip(&'static str),
}

/// The treatment of the code at `address`, which goes by these raw names.
pub fn treatment(object: &'static Object, symbols: &[String], address: u64) -> Treatment {
    let module = &object.module;
    // Sanitizers wrap these functions under a longer name.
    let names = || symbols.iter().map(|name| name.trim_start_matches("__interceptor_"));
    let is_any = |list: &[&str]| names().any(|name| list.contains(&name));
    let starts_as_any = |list: &[&str]| names().any(|name| list.iter().any(|prefix| name.starts_with(prefix)));
    if module.has_text_relocations() {
        Treatment::Skip("the loader rewrites the code of its module; rebuild that with -fPIC")
    } else if let Some(reason) = object.managed_code.get_or_init(|| ManagedCode::of(module)).refusal_at(address) {
        Treatment::Skip(reason)
    } else if is_any(&LOOK_AT_CALLER) || is_any(&ALSO_LOOK_AT_CALLER) {
        Treatment::Skip("it identifies its caller by its return address; hook its caller instead")
    } else if starts_as_any(&HELPERS) || module.entry_kind(address) == EntryKind::NotCalled || is_any(&["_start"]) {
        Treatment::Skip("it is not entered by an ordinary call, so it has no return to time")
    } else if is_any(&SAVE_THEIR_CALLER) || starts_as_any(&UNWINDERS) {
        Treatment::Count
    } else if is_unwinder_library(module) && !starts_as_any(&["__"]) {
        // Its inner functions have no names once it is stripped. Its arithmetic helpers do.
        Treatment::Count
    } else if reads_return_address(object, address) && !only_reports_return_addresses(module) {
        Treatment::ReadsReturnAddress
    } else {
        Treatment::Time
    }
}

fn is_unwinder_library(module: &Module) -> bool {
    module.soname().is_some_and(|name| UNWINDER_LIBRARIES.iter().any(|prefix| name.starts_with(prefix)))
}

/// The C library's functions that depend on their return address are listed above. The rest pass it to debugging hooks,
/// as a sanitizer's wrappers do, and as every function does in a program that was built to be traced.
fn only_reports_return_addresses(module: &Module) -> bool {
    module.soname() == Some("libc.so.6") || TRACERS.iter().any(|name| module.mentions(name))
}

fn reads_return_address(object: &'static Object, entry: u64) -> bool {
    let uses = object.study(|planner| planner.return_slot_uses(entry));
    uses.into_iter().any(|found| !is_contradicted_by_unwind_rules(&object.module, found))
}

fn is_contradicted_by_unwind_rules(module: &Module, found: SlotUse) -> bool {
    const SLOT: u64 = 1 << 40;
    // A stack pointer that is unknown has been lowered by some amount.
    let stack_pointer = SLOT.wrapping_add_signed(found.stack_offset.unwrap_or(-(1 << 20)));
    let frame_pointer = found.frame_offset.map(|offset| SLOT.wrapping_add_signed(offset));
    let frame = UnwindRegisters { return_address: found.address, stack_pointer, frame_pointer };
    // Each word of this stack holds its own address.
    module.unwind(found.address, frame, Some).is_some_and(|caller| caller.return_address != SLOT)
}
