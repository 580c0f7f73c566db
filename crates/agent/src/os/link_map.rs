//! The loader's list of modules, and what each entry leads to.

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use libc::{Elf64_Ehdr, Elf64_Phdr};
use slowcall_intercept::sys::{self, PAGE};

/// Tags in a dynamic section.
pub mod tag {
    pub const HASH: usize = 4;
    pub const STRINGS: usize = 5;
    pub const SYMBOLS: usize = 6;
    pub const INIT: usize = 12;
    pub const DEBUG: usize = 21;
    pub const GNU_HASH: usize = 0x6fff_fef5;
    pub const FLAGS_1: usize = 0x6fff_fffb;
}

/// A tag and its value.
type DynamicEntry = [usize; 2];

/// The start of the loader's `link_map`. The fields up to `previous` are public, and the rest is checked before use.
#[repr(C)]
pub struct LinkMap {
    pub bias: usize,
    name: AtomicPtr<c_char>,
    pub dynamic: *const DynamicEntry,
    next: AtomicPtr<LinkMap>,
    previous: AtomicUsize,
    unused: [AtomicUsize; 3],
    /// For each low tag, the address of its dynamic entry or zero.
    entries: [AtomicUsize; tag::INIT + 1],
}

/// The loader's `r_debug_extended`, one for each namespace. `next` is there from version 2.
#[repr(C)]
struct Namespace {
    version: i32,
    first: *const LinkMap,
    unused: [usize; 3],
    next: *const Namespace,
}

unsafe extern "C" {
    static _r_debug: Namespace;
    /// The agent's own dynamic section.
    static _DYNAMIC: DynamicEntry;
}

/// Every module of every namespace, in the order of loading.
///
/// # Safety
/// No module may come or go while the results are in use.
pub unsafe fn all<'a>() -> impl Iterator<Item = &'a LinkMap> {
    // A program that names `_r_debug` has only a copy of its first fields. Its dynamic section leads to the original.
    // SAFETY: by the caller's promise the lists stay whole.
    let program = unsafe { _r_debug.first.as_ref() };
    let original = program.and_then(|program| program.value_of(tag::DEBUG)).filter(|&address| address != 0);
    let first = original.map_or(&raw const _r_debug, |address| address as *const Namespace);
    // SAFETY: as above. `next` is read only in the loader's own structures, and where their version has it.
    let namespaces = core::iter::successors(Some(first), move |&namespace| unsafe {
        (original.is_some() && (*namespace).version >= 2).then(|| (*namespace).next).filter(|next| !next.is_null())
    });
    // SAFETY: as above.
    namespaces.flat_map(|namespace| unsafe {
        core::iter::successors((*namespace).first.as_ref(), |map| map.next.load(Relaxed).as_ref())
    })
}

impl LinkMap {
    pub fn is_agent(&self) -> bool {
        self.dynamic == &raw const _DYNAMIC
    }

    /// Its path, which is empty for the program.
    pub fn name(&self) -> &CStr {
        // SAFETY: the loader gives every module a name.
        unsafe { CStr::from_ptr(self.name.load(Relaxed)) }
    }

    /// Gives the agent's own entry a name that lasts. The loader never frees it, since the agent is never unloaded.
    pub fn rename(&self, name: *const c_char) {
        self.name.store(name.cast_mut(), Relaxed);
    }

    fn dynamic_entries(&self) -> impl Iterator<Item = &DynamicEntry> {
        // SAFETY: a dynamic section ends with a tag of zero, past which nothing is read.
        let entries = (0..).map_while(|index| unsafe { self.dynamic.wrapping_add(index).as_ref() });
        entries.take_while(|&&[tag, _]| tag != 0)
    }

    pub fn value_of(&self, wanted: usize) -> Option<usize> {
        self.dynamic_entries().find(|&&[tag, _]| tag == wanted).map(|&[_, value]| value)
    }

    /// Where the loader keeps its pointer to the dynamic entry with this tag, if its layout is the known one.
    pub fn loader_entry(&self, wanted: usize) -> Option<&AtomicUsize> {
        let is_in_place = |wanted: usize| {
            let entry = self.dynamic_entries().find(|&&[tag, _]| tag == wanted);
            let address = entry.map_or(0, |entry| entry.as_ptr() as usize);
            self.entries.get(wanted).is_some_and(|place| place.load(Relaxed) == address)
        };
        self.entries.get(wanted).filter(|_| [tag::STRINGS, tag::SYMBOLS, wanted].into_iter().all(is_in_place))
    }

    pub fn has_headers(&self, headers: &[Elf64_Phdr]) -> bool {
        let mut dynamic = headers.iter().filter(|header| header.p_type == libc::PT_DYNAMIC);
        dynamic.any(|header| self.bias.wrapping_add(header.p_vaddr as usize) == self.dynamic as usize)
    }

    /// A library's program headers. Unless it `may_test_pages`, only a page that is sure to be mapped is looked at.
    ///
    /// The ELF header in its first page leads to them. That page is at its bias, unless it was linked for another
    /// address. Then it is found by going down from the symbol tables, which linkers put soon after.
    pub fn find_headers(&self, may_test_pages: bool) -> Option<&[Elf64_Phdr]> {
        let tables = [tag::HASH, tag::GNU_HASH, tag::SYMBOLS].into_iter().filter_map(|tag| self.value_of(tag));
        let lowest = tables.min()?;
        // The loader has added the bias, unless the dynamic section is read-only.
        let dynamic = self.dynamic as usize;
        let lowest = [lowest, lowest.wrapping_add(self.bias)].into_iter().min_by_key(|at| at.abs_diff(dynamic))?;
        let table_page = lowest & !(PAGE - 1);
        // SAFETY: each page is that of a table which the loader reads, or has been found readable.
        let in_page =
            |page: usize| unsafe { headers_of(page, may_test_pages) }.filter(|headers| self.has_headers(headers));
        if !may_test_pages {
            return in_page(table_page);
        }
        let downwards = (0..=table_page).rev().step_by(PAGE).take_while(|&page| sys::is_readable(page));
        Some(self.bias).filter(|&page| sys::is_readable(page)).into_iter().chain(downwards).find_map(in_page)
    }
}

/// The program headers, if the page starts with an ELF header. Tools that rewrite a file may move them to a later page.
///
/// # Safety
/// The page must be readable, and stay so.
unsafe fn headers_of<'a>(page: usize, may_test_pages: bool) -> Option<&'a [Elf64_Phdr]> {
    // SAFETY: the caller's promise; any bytes are a valid header.
    let header = page.is_multiple_of(PAGE).then(|| unsafe { &*(page as *const Elf64_Ehdr) })?;
    let count = usize::from(header.e_phnum);
    let size = Some(count * size_of::<Elf64_Phdr>()).filter(|size| (1..=PAGE).contains(size))?;
    let first = page.checked_add(header.e_phoff as usize)?;
    let last = first.checked_add(size - 1)?;
    let is_readable = |address: usize| address - page < PAGE || (may_test_pages && sys::is_readable(address));
    (header.e_ident.starts_with(b"\x7fELF") && first.is_multiple_of(8) && is_readable(first) && is_readable(last))
        // SAFETY: they are aligned and no longer than a page, and both ends are readable.
        .then(|| unsafe { core::slice::from_raw_parts(first as *const Elf64_Phdr, count) })
}

#[cfg(test)]
mod tests {
    use super::{LinkMap, all, tag};

    fn libc_map() -> &'static LinkMap {
        // SAFETY: no test loads or unloads a module.
        unsafe { all() }.find(|map| map.name().to_bytes().ends_with(b"/libc.so.6")).unwrap()
    }

    #[test]
    fn a_library_s_headers_are_found() {
        assert!(libc_map().find_headers(true).unwrap().iter().any(|header| header.p_type == libc::PT_GNU_EH_FRAME));
    }

    #[test]
    fn this_loader_keeps_its_dynamic_entries_where_they_are_expected() {
        assert!(libc_map().loader_entry(tag::INIT).is_some());
    }
}
