//! The loaded modules, from the loader's own list. Hooks read the table without a lock.

use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};
use slowcall_intercept::{sys, unwind_table};

use crate::process::Control;
use crate::{chunk, start};

const MOST_MODULES: usize = 4096;

/// The public start of the loader's `link_map`.
#[repr(C)]
pub struct LinkMap {
    bias: usize,
    pub name: *const c_char,
    dynamic: *const [usize; 2],
    next: *mut LinkMap,
}

/// The loader's `r_debug_extended`, one for each namespace. `next` is there from version 2.
#[repr(C)]
struct Namespace {
    version: i32,
    first: *mut LinkMap,
    unused: [usize; 3],
    next: *const Namespace,
}

unsafe extern "C" {
    static _r_debug: Namespace;
}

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
    let module = loaded().find(|module| module.span().contains(&address))?;
    let table = module.unwind_table.load(Acquire);
    // SAFETY: the table is that of the module, which can't be unloaded while its code is on the stack.
    Some(table != 0 && unsafe { unwind_table::covers(table, address) })
}

impl Module {
    fn span(&self) -> Range<usize> {
        self.start.load(Acquire)..self.end.load(Acquire)
    }
}

/// Every module of every namespace. The loader's lock must be held.
fn link_maps() -> impl Iterator<Item = *mut LinkMap> {
    // SAFETY: the loader keeps these lists whole while its lock is held.
    let namespaces = core::iter::successors(Some(&raw const _r_debug), |&namespace| unsafe {
        ((*namespace).version >= 2).then(|| (*namespace).next).filter(|next| !next.is_null())
    });
    let present = |map: *mut LinkMap| (!map.is_null()).then_some(map);
    // SAFETY: as above.
    namespaces.flat_map(move |namespace| unsafe {
        core::iter::successors(present((*namespace).first), move |&map| present((*map).next))
    })
}

/// The agent's own entry in the loader's list.
pub fn own_link_map() -> Option<*mut LinkMap> {
    let own = loaded().find(|module| module.span().contains(&(&raw const TABLE as usize)))?;
    // SAFETY: see `link_maps`.
    link_maps().find(|&map| unsafe { (*map).dynamic } as usize == own.dynamic.load(Acquire))
}

/// Brings the table up to date, and reports each change but the agent's own loading. The loader's lock must be held.
pub fn rescan(control: &Control, mut report: impl FnMut(Change)) {
    // SAFETY: see `link_maps`.
    let maps = || link_maps().map(|map| unsafe { &*map });
    let known = |map: &LinkMap| loaded().find(|module| module.dynamic.load(Acquire) == map.dynamic as usize);
    loaded().for_each(|module| module.is_listed.store(false, Release));
    maps().filter_map(known).for_each(|module| module.is_listed.store(true, Release));
    for module in loaded().filter(|module| !module.is_listed.load(Acquire)) {
        let span = module.span();
        module.end.store(0, Release);
        chunk::forget(control, &(span.start as u64..span.end as u64));
        report(Change::Unloaded { bias: module.bias.load(Acquire) as u64 });
    }
    for map in maps().filter(|map| known(map).is_none()) {
        let Some(span) = add(map) else { continue };
        if span.contains(&start::vdso()) {
            find_vdso_clock(map);
        } else if !span.contains(&(&raw const TABLE as usize)) {
            // SAFETY: the loader gives every module a name, if only an empty one.
            report(Change::Loaded { bias: map.bias as u64, path: unsafe { CStr::from_ptr(map.name) } });
        }
    }
}

fn add(map: &LinkMap) -> Option<Range<usize>> {
    let is_its_own = |headers: &&[Elf64_Phdr]| {
        let is_dynamic = |header: &Elf64_Phdr| header.p_type == libc::PT_DYNAMIC;
        headers.iter().any(|h| is_dynamic(h) && map.bias.wrapping_add(h.p_vaddr as usize) == map.dynamic as usize)
    };
    let headers =
        Some(start::program_headers()).filter(is_its_own).or_else(|| headers_at(map.bias).filter(is_its_own))?;
    let of_kind = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let start = map.bias + of_kind(libc::PT_LOAD).map(|header| header.p_vaddr).min()? as usize;
    let end = map.bias + of_kind(libc::PT_LOAD).map(|header| header.p_vaddr + header.p_memsz).max()? as usize;
    let table = of_kind(libc::PT_GNU_EH_FRAME).next().map_or(0, |header| map.bias + header.p_vaddr as usize);
    let (index, module) = TABLE.iter().enumerate().find(|(_, module)| module.end.load(Acquire) == 0)?;
    module.start.store(start, Release);
    module.bias.store(map.bias, Release);
    module.dynamic.store(map.dynamic as usize, Release);
    module.unwind_table.store(table, Release);
    module.end.store(end, Release);
    USED.fetch_max(index + 1, Release);
    Some(start..end)
}

/// The program headers of a library that is linked at address zero, as libraries are.
fn headers_at(base: usize) -> Option<&'static [Elf64_Phdr]> {
    // SAFETY: the page is readable, and a bias is aligned to a page.
    let header = sys::is_readable(base).then(|| unsafe { &*(base as *const Elf64_Ehdr) })?;
    let (first, count) = (base.checked_add(header.e_phoff as usize)?, usize::from(header.e_phnum));
    let is_whole = || sys::is_readable(first) && sys::is_readable(first + count * size_of::<Elf64_Phdr>() - 1);
    (header.e_ident.starts_with(b"\x7fELF") && first.is_multiple_of(8) && (1..64).contains(&count) && is_whole())
        // SAFETY: they are aligned and shorter than a page, and both ends are readable.
        .then(|| unsafe { core::slice::from_raw_parts(first as *const Elf64_Phdr, count) })
}

fn find_vdso_clock(vdso: &LinkMap) -> Option<()> {
    const HASH: usize = 4;
    const STRINGS: usize = 5;
    const SYMBOLS: usize = 6;
    // SAFETY: the vDSO is well formed. Its dynamic section is read-only, so the loader has not relocated it.
    unsafe {
        let entries = || (0..).map(|index| *vdso.dynamic.add(index)).take_while(|&[tag, _]| tag != 0);
        let table = |wanted| entries().find(|&[tag, _]| tag == wanted).map(|[_, address]| vdso.bias + address);
        let (strings, count) = (table(STRINGS)?, *(table(HASH)? as *const u32).add(1));
        let symbols = core::slice::from_raw_parts(table(SYMBOLS)? as *const Elf64_Sym, count as usize);
        let name = |symbol: &Elf64_Sym| CStr::from_ptr((strings + symbol.st_name as usize) as *const c_char);
        let clock = symbols.iter().find(|symbol| name(symbol) == c"__vdso_clock_gettime")?;
        crate::clock::use_vdso_clock(vdso.bias + clock.st_value as usize);
    }
    Some(())
}
