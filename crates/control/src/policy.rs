//! The functions that can't be timed like the rest, whatever their code looks like.

use slowcall_symbols::{EntryKind, Module};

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
const SAVE_THEIR_CALLER: [&str; 9] = [
    "setjmp",
    "_setjmp",
    "sigsetjmp",
    "__sigsetjmp",
    "vfork",
    "getcontext",
    "swapcontext",
    "backtrace",
    "_Unwind_SetIP",
];
/// Prefixes of the names of unwinders' own functions, which find their caller by their return address or jump over it.
const UNWINDERS: [&str; 11] = [
    "_Unwind_RaiseException",
    "_Unwind_Resume",
    "_Unwind_ForcedUnwind",
    "_Unwind_Backtrace",
    "uw_init_context",
    "uw_install_context",
    "unw_",
    "__unw_",
    "_Ux86_64_",
    "_ULx86_64_",
    "__libunwind_",
];

/// What may be done with a function's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Its calls can be timed.
    Time,
    /// Its calls can be counted, but it must keep its return address.
    Count,
    /// It must be left alone, for this reason.
    Skip(&'static str),
}

/// The treatment of the code at `address`, which goes by these raw names.
pub fn treatment(module: &Module, symbols: &[String], address: u64) -> Treatment {
    // Sanitizers wrap these functions under a longer name.
    let names = || symbols.iter().map(|name| name.trim_start_matches("__interceptor_"));
    let is_any = |list: &[&str]| names().any(|name| list.contains(&name));
    let starts_as_any = |list: &[&str]| names().any(|name| list.iter().any(|prefix| name.starts_with(prefix)));
    if module.has_text_relocations() {
        Treatment::Skip("the loader rewrites the code of its module; rebuild that with -fPIC")
    } else if module.is_go() {
        Treatment::Skip("it is in a Go module, whose stacks move; use Go's pprof or execution tracer")
    } else if is_any(&LOOK_AT_CALLER) || is_any(&ALSO_LOOK_AT_CALLER) {
        Treatment::Skip("it identifies its caller by its return address; hook its caller instead")
    } else if starts_as_any(&HELPERS) || module.entry_kind(address) == EntryKind::NotCalled || is_any(&["_start"]) {
        Treatment::Skip("it is not entered by an ordinary call, so it has no return to time")
    } else if is_any(&SAVE_THEIR_CALLER) || starts_as_any(&UNWINDERS) {
        Treatment::Count
    } else {
        Treatment::Time
    }
}
