//! Finds the entries at whose return the result's register may hold something else than the result.
//!
//! A compiler that sees every caller of a function stops computing a result that none of them needs. gcc does that only
//! in a clone. LLVM does it in any local function, and often leaves no mark.

use std::collections::HashSet;

use slowcall_symbols::Module;

use crate::modules::Object;
use crate::select::TimedEntry;

/// An entry whose result is to be shown.
pub(super) struct WantedResult<'a> {
    pub timed: &'a TimedEntry,
    pub is_float: bool,
    /// Whether its compiler may drop a result without making a clone.
    pub may_drop_unmarked: bool,
}

impl WantedResult<'_> {
    fn address(&self) -> u64 {
        self.timed.entry.address
    }

    /// A thunk is reshaped too, but has no suffix, and gives what its function does.
    fn is_clone(&self) -> bool {
        self.timed.entry.reshaped && self.timed.selected.function.symbols.iter().any(|symbol| symbol.contains('.'))
    }
}

/// The addresses of those whose result may have been dropped, and whose code does not prove otherwise.
pub(super) fn dropped(object: &'static Object, wanted: &[WantedResult]) -> HashSet<u64> {
    // The code that an IFUNC chooses is local, but has callers that its compiler never saw.
    let is_suspect = |result: &&WantedResult| result.may_drop_unmarked && !result.timed.entry.indirect;
    let mut local: HashSet<_> = wanted.iter().filter(is_suspect).map(WantedResult::address).collect();
    if !local.is_empty() {
        local = &local - &object.module.global_functions(&Vec::from_iter(local.iter().copied()));
    }
    let doubtful: Vec<_> =
        wanted.iter().filter(|result| result.is_clone() || local.contains(&result.address())).collect();
    if doubtful.is_empty() {
        return HashSet::new();
    }
    let delivered = object.study(|planner| {
        // A part may return anything that its function's head needs. And gcc lets a caller keep a value of its own in
        // a register that a clone leaves alone, so the caller's reading it proves nothing.
        let is_provable = |result: &&&WantedResult| {
            !result.is_clone()
                || !result.timed.entry.part && planner.writes_result_register(result.address(), result.is_float)
        };
        let provable = doubtful.iter().filter(is_provable).map(|result| (result.address(), result.is_float));
        planner.delivered_results(&provable.collect::<Vec<_>>())
    });
    doubtful.into_iter().map(WantedResult::address).filter(|address| !delivered.contains(address)).collect()
}

/// Whether any of a module's compilers may drop a result without making a clone.
pub(super) fn may_drop_unmarked(module: &Module) -> bool {
    module.section(".comment").is_none_or(|(_, tools)| !is_all_by_gcc(tools))
}

/// `tools` has the name of each compiler and of some linkers, with a NUL after each.
fn is_all_by_gcc(tools: &[u8]) -> bool {
    let is_linker = |name: &[u8]| name.starts_with(b"Linker: ") || name.starts_with(b"mold ");
    let mut compilers = tools.split(|&byte| byte == 0).filter(|name| !name.is_empty() && !is_linker(name)).peekable();
    compilers.peek().is_some() && compilers.all(|name| name.starts_with(b"GCC: "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linker_is_no_compiler() {
        assert!(is_all_by_gcc(b"GCC: (Debian 12.2.0-14) 12.2.0\0\0Linker: LLD 14.0.6\0"));
    }

    #[test]
    fn start_up_files_by_gcc_do_not_speak_for_a_program_by_clang() {
        assert!(!is_all_by_gcc(b"GCC: (Debian 12.2.0-14) 12.2.0\0Debian clang version 14.0.6\0"));
    }

    #[test]
    fn a_module_that_names_no_compiler_may_be_by_any() {
        assert!(!is_all_by_gcc(b"Linker: LLD 14.0.6\0"));
    }
}
