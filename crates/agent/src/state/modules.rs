//! The loaded modules, from the loader's own list. Hooks read the table without a lock.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use libc::Elf64_Sym;
use slowcall_intercept::{sys, unwind_table};

use super::chunks;
use crate::os::link_map::{self, LinkMap, tag};
use crate::os::process::{self, ControlLock};
use crate::os::{clock, program};

const MOST_MODULES: usize = 4096;

#[derive(Default)]
struct Module {
    /// Zero in a free place.
    end: AtomicUsize,
    start: AtomicUsize,
    bias: AtomicUsize,
    dynamic: AtomicUsize,
    unwind_table: AtomicUsize,
    is_listed: AtomicBool,
}

// SAFETY: the table holds only atomics, for which zero is a valid value.
static TABLE: [Module; MOST_MODULES] = unsafe { core::mem::zeroed() };
static USED: AtomicUsize = AtomicUsize::new(0);

pub enum Change<'a> {
    Loaded { bias: u64, path: &'a CStr },
    Unloaded { bias: u64 },
}

fn loaded() -> impl Iterator<Item = &'static Module> {
    TABLE.iter().take(USED.load(Acquire)).filter(|module| module.end.load(Acquire) != 0)
}

pub fn is_loaded(bias: u64, span: &Range<u64>) -> bool {
    loaded().any(|module| {
        module.bias.load(Acquire) as u64 == bias
            && module.span().start as u64 == span.start
            && span.end <= module.span().end as u64
    })
}

/// Whether the code at `address`, which is running, has an unwind entry. `None` if it is in no module.
pub fn has_unwind_entry(address: usize) -> Option<bool> {
    // One module can lie in a gap between the segments of another.
    let around = loaded().filter(|module| module.span().contains(&address));
    let module = around.max_by_key(|module| module.span().start)?;
    let table = module.unwind_table.load(Acquire);
    // SAFETY: the table is that of the module, which can't be unloaded while its code is on the stack.
    Some(table != 0 && unsafe { unwind_table::covers(table, address) })
}

impl Module {
    fn span(&self) -> Range<usize> {
        self.start.load(Acquire)..self.end.load(Acquire)
    }
}

/// Brings the table up to date, and reports each change but the agent's own loading. The loader's lock must be held.
pub fn rescan(control: &ControlLock, mut report: impl FnMut(Change)) {
    // SAFETY: the caller holds the loader's lock.
    let maps = || unsafe { link_map::all() };
    let known = |map: &LinkMap| loaded().find(|module| module.dynamic.load(Acquire) == map.dynamic as usize);
    loaded().for_each(|module| module.is_listed.store(false, Release));
    maps().filter_map(known).for_each(|module| module.is_listed.store(true, Release));
    for module in loaded().filter(|module| !module.is_listed.load(Acquire)) {
        let span = module.span();
        module.end.store(0, Release);
        chunks::forget(control, &(span.start as u64..span.end as u64));
        report(Change::Unloaded { bias: module.bias.load(Acquire) as u64 });
    }
    for map in maps().filter(|map| known(map).is_none()) {
        let Some(span) = add(map) else { continue };
        if span.start == program::vdso() {
            find_vdso_clock(map);
        } else if !map.is_agent() {
            report(Change::Loaded { bias: map.bias as u64, path: map.name() });
        }
    }
}

fn add(map: &LinkMap) -> Option<Range<usize>> {
    let of_program = Some(program::program_headers()).filter(|headers| map.has_headers(headers));
    let headers = of_program.or_else(|| map.find_headers(!process::avoids_syscalls() && sys::can_test_pages()))?;
    let of_kind = |kind| headers.iter().filter(move |header| header.p_type == kind);
    // A library that could not have the address it was linked for may lie below it.
    let in_memory = |address: u64| map.bias.wrapping_add(address as usize);
    let start = in_memory(of_kind(libc::PT_LOAD).map(|header| header.p_vaddr).min()?);
    let end = in_memory(of_kind(libc::PT_LOAD).map(|header| header.p_vaddr + header.p_memsz).max()?);
    let table = of_kind(libc::PT_GNU_EH_FRAME).next().map_or(0, |header| in_memory(header.p_vaddr));
    let (index, module) = TABLE.iter().enumerate().find(|(_, module)| module.end.load(Acquire) == 0)?;
    module.start.store(start, Release);
    module.bias.store(map.bias, Release);
    module.dynamic.store(map.dynamic as usize, Release);
    module.unwind_table.store(table, Release);
    module.end.store(end, Release);
    USED.fetch_max(index + 1, Release);
    Some(start..end)
}

fn find_vdso_clock(vdso: &LinkMap) -> Option<()> {
    const NAMES: [&CStr; 2] = [c"__vdso_clock_gettime", c"__kernel_clock_gettime"];
    // SAFETY: the vDSO is well formed. Its dynamic section is read-only, so the loader has not relocated it.
    unsafe {
        let table = |tag| vdso.value_of(tag).map(|address| vdso.bias.wrapping_add(address));
        let strings = table(tag::STRINGS)?;
        let first = table(tag::SYMBOLS)?;
        let count = match table(tag::HASH) {
            Some(hash) => *(hash as *const u32).add(1) as usize,
            // Some kernels have only GNU's hash table, which has no count. The strings follow the symbols.
            None => strings.checked_sub(first)? / size_of::<Elf64_Sym>(),
        };
        let symbols = core::slice::from_raw_parts(first as *const Elf64_Sym, count);
        let name = |symbol: &Elf64_Sym| CStr::from_ptr((strings + symbol.st_name as usize) as *const c_char);
        let clock = symbols.iter().find(|symbol| NAMES.contains(&name(symbol)))?;
        clock::use_vdso_clock(vdso.bias + clock.st_value as usize);
    }
    Some(())
}
