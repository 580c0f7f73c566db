//! An executable or shared library, and where its symbols come from.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use object::elf::{DF_TEXTREL, DT_FLAGS, DT_SONAME, DT_TEXTREL, PT_GNU_EH_FRAME};

use object::read::elf::SectionHeader;

use crate::debug_file::{self, Search};
use crate::dwarf::Companions;
use crate::elf::{self, Elf, Error, Segment};
use crate::pattern::{Pattern, is_loader_name};
use crate::references::Pointer;
use crate::table::{Kind, Symbol, Table};
use crate::unwind::Frame;

const GO_BUILD_ID_NOTE: u32 = 4;

/// A mapped x86-64 executable or shared library. Opening one reads only its headers.
pub struct Module {
    pub(crate) elf: Elf,
    name: String,
    /// With symbolic links resolved.
    pub(crate) real_path: PathBuf,
    soname: Option<String>,
    pub(crate) code: Vec<Range<u64>>,
    stubs: Vec<Range<u64>>,
    debug_file: OnceLock<Search>,
    pub(crate) companions: Companions,
    mini_debug_info: OnceLock<Option<Elf>>,
    pub(crate) frames: OnceLock<Vec<Frame>>,
    pub(crate) function_ranges: OnceLock<Vec<Range<u64>>>,
    pub(crate) pointers: OnceLock<Vec<Pointer>>,
}

impl Module {
    /// Opens the file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_file(elf::open(path.as_ref())?, path.as_ref())
    }

    /// Maps a file that was loaded as `path`, and closes the descriptor.
    pub fn from_file(file: File, path: &Path) -> Result<Self, Error> {
        let elf = Elf::map(&file)?;
        if !elf.segments_are_whole() {
            return Err(Error::Corrupt("segments"));
        }
        let real_path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).or_else(|_| path.canonicalize());
        let soname = elf.dynamic_strings(DT_SONAME).next();
        Ok(Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            real_path: real_path.unwrap_or_else(|_| path.into()),
            soname,
            code: elf.code_ranges(),
            stubs: elf.stub_ranges(),
            elf,
            companions: Companions::default(),
            debug_file: OnceLock::new(),
            mini_debug_info: OnceLock::new(),
            frames: OnceLock::new(),
            function_ranges: OnceLock::new(),
            pointers: OnceLock::new(),
        })
    }

    /// The file name that it was loaded as.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that other modules know it by, if it has one.
    pub fn soname(&self) -> Option<&str> {
        self.soname.as_deref()
    }

    /// The address of its `.eh_frame_hdr`.
    pub fn unwind_table(&self) -> Option<u64> {
        self.elf.segment(PT_GNU_EH_FRAME).map(|segment| segment.address)
    }

    /// Whether this is glibc's dynamic loader.
    pub fn is_loader(&self) -> bool {
        self.soname.as_deref().is_some_and(is_loader_name)
    }

    /// Whether the loader writes to its code, so that the bytes in memory differ from those in the file.
    pub fn has_text_relocations(&self) -> bool {
        self.elf.dynamic(DT_TEXTREL).next().is_some()
            || self.elf.dynamic(DT_FLAGS).any(|flags| flags & DF_TEXTREL.0 != 0)
    }

    /// Whether it holds the Go runtime.
    pub fn is_go(&self) -> bool {
        self.elf.section(".go.buildinfo").is_some() || self.elf.note(b"Go", GO_BUILD_ID_NOTE).is_some()
    }

    /// Whether neither it nor a separate debug file has a full symbol table.
    pub fn is_stripped(&self) -> bool {
        Table::symtab(&self.elf).or_else(|| Table::symtab(self.debug_file()?)).is_none()
    }

    /// Its loadable segments.
    pub fn segments(&self) -> Vec<Segment<'_>> {
        self.elf.segments().collect()
    }

    /// The address at which the page at this offset in the file is loaded as code.
    pub fn address_of_code_at(&self, offset: u64) -> Option<u64> {
        self.elf.segments().filter(|segment| segment.executable).find_map(|segment| {
            let start = (segment.bytes.as_ptr() as u64).wrapping_sub(self.elf.bytes().as_ptr() as u64);
            let pages = start & !0xfff..start + segment.bytes.len() as u64;
            pages.contains(&offset).then(|| segment.address.wrapping_sub(start).wrapping_add(offset))
        })
    }

    /// Its executable sections in order of address, or its executable segments if it has no section headers.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        self.code.clone()
    }

    /// Whether `pattern` can match anything here, by the name it was loaded as, its real file name or its soname.
    pub fn is_matched_by(&self, pattern: &Pattern) -> bool {
        self.is_admitted_by(pattern) && pattern.admits_loader(self.is_loader())
    }

    /// Says why a separate debug file was found and ignored, if no better one was found.
    pub fn debug_file_problem(&self) -> Option<String> {
        self.debug_search().problem.clone()
    }

    /// Every function with one of these raw names in the file's own tables, as sorted pairs of an index into `names`
    /// and an address. For an IFUNC that is the address of its resolver.
    pub fn raw_functions(&self, names: &[&str]) -> Vec<(usize, u64)> {
        // Two bytes reject nearly every symbol, the mangled ones above all, before its length is known.
        let bucket = |name: &[u8]| match name {
            [first, second, ..] if *second != b'@' => usize::from(first.wrapping_mul(31) ^ second),
            [first, ..] => usize::from(first.wrapping_mul(31)),
            [] => 0,
        };
        let mut occupied = [false; 256];
        names.iter().for_each(|name| occupied[bucket(name.as_bytes())] = true);
        let mut found = Vec::new();
        for symbol in self.own_tables().flat_map(Table::symbols) {
            if occupied[bucket(symbol.name_onwards())] && self.is_function(&symbol) {
                let raw = symbol.name();
                let indices = (0..names.len()).filter(|&index| raw == Some(names[index]));
                found.extend(indices.map(|index| (index, symbol.address)));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Those of these functions that other object files could call, so that their compiler could not see every caller.
    pub fn global_functions(&self, addresses: &[u64]) -> HashSet<u64> {
        let wanted: HashSet<u64> = addresses.iter().copied().collect();
        let symbols = self.tables(false).into_iter().flat_map(Table::symbols);
        symbols
            .filter(|symbol| !symbol.local && wanted.contains(&symbol.address))
            .map(|symbol| symbol.address)
            .collect()
    }

    /// Whether this text is in the name of one of its dynamic symbols.
    pub fn mentions(&self, text: &str) -> bool {
        Table::dynsym(&self.elf).is_some_and(|table| memchr::memmem::find(table.strings, text.as_bytes()).is_some())
    }

    /// The address and the bytes of a section.
    pub fn section(&self, name: &str) -> Option<(u64, &[u8])> {
        Some((self.elf.section(name)?.sh_addr(elf::LE), self.elf.section_bytes(name)?))
    }

    /// Where these bytes first are in its code, from `start` on.
    pub fn find_code(&self, bytes: &[u8], start: u64) -> Option<u64> {
        self.code.iter().filter(|range| start < range.end).find_map(|range| {
            let start = start.max(range.start);
            Some(start + memchr::memmem::find(self.elf.bytes_at(start, range.end - start)?, bytes)? as u64)
        })
    }

    /// Whether this text is among its constants.
    pub fn holds_text(&self, text: &str) -> bool {
        self.elf.segments().any(|segment| memchr::memmem::find(segment.bytes, text.as_bytes()).is_some())
    }

    /// Like `is_matched_by`, for patterns that act on what is already selected, and so need not name the loader.
    pub(crate) fn is_admitted_by(&self, pattern: &Pattern) -> bool {
        let real_name = self.real_path.file_name().and_then(|name| name.to_str());
        let mut names = [Some(self.name()), real_name, self.soname.as_deref()].into_iter().flatten();
        names.any(|name| pattern.admits_file(name))
    }

    /// mold gives PLT stubs symbols, but a stub is no function of this module.
    #[inline]
    pub(crate) fn is_function(&self, symbol: &Symbol) -> bool {
        matches!(symbol.kind, Kind::Function | Kind::Indirect | Kind::Label)
            && self.code_at(symbol.address).is_some()
            && !self.is_stub(symbol.address)
    }

    #[inline]
    pub(crate) fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stubs| stubs.contains(&address))
    }

    #[inline]
    pub(crate) fn code_at(&self, address: u64) -> Option<&Range<u64>> {
        range_at(&self.code, address)
    }

    fn own_tables(&self) -> impl Iterator<Item = Table<'_>> {
        Table::dynsym(&self.elf).into_iter().chain(Table::symtab(&self.elf))
    }

    /// Every symbol table, `.dynsym` first. MiniDebugInfo takes milliseconds to inflate, and some distributions put it
    /// in every library, so a library's is read only when a pattern has `named` that library.
    pub(crate) fn tables(&self, named: bool) -> Vec<Table<'_>> {
        let mut tables: Vec<_> = self.own_tables().chain(self.debug_file().and_then(Table::symtab)).collect();
        let is_program = self.soname.is_none() && self.elf.interpreter().is_some();
        if (named || is_program) && self.is_stripped() {
            let mini = self.mini_debug_info.get_or_init(|| debug_file::mini_debug_info(&self.elf));
            tables.extend(mini.as_ref().and_then(Table::symtab));
        }
        tables
    }

    pub(crate) fn debug_file(&self) -> Option<&Elf> {
        self.debug_search().found.as_ref().map(|(file, _)| file)
    }

    pub(crate) fn debug_search(&self) -> &Search {
        self.debug_file.get_or_init(|| debug_file::search(&self.elf, &self.real_path))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Module").field(&self.real_path).finish()
    }
}

/// The one of these sorted, disjoint ranges that holds `address`.
#[inline]
pub(crate) fn range_at(ranges: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    ranges.get(ranges.partition_point(|range| range.end <= address)).filter(|range| range.start <= address)
}
