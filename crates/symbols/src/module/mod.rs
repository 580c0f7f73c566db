//! [`Module`]: an executable or shared library, with its symbols, its functions' extents and what they refer to.
//!
//! The folders above this one add their own questions to it.

mod decoded;
mod extents;
mod lookup;
mod memo;
mod references;
mod symbol_index;
mod vdso;

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use object::elf::{DF_TEXTREL, DT_FLAGS, DT_SONAME, DT_TEXTREL, PT_GNU_EH_FRAME};
use object::read::elf::SectionHeader;

use crate::arch;
use crate::elf::{self, Elf, Error, FdeIndex, Relocations, Segment};
use crate::files::{self, ModuleFiles, Root};
use crate::pattern::{Pattern, is_loader_name};
use decoded::Decoded;
pub(crate) use decoded::PlainFrame;
pub(crate) use lookup::Effort;
pub use memo::Memo;
pub use references::Target;

const GO_BUILD_ID_NOTE: u32 = 4;

/// A mapped executable or shared library. Opening one reads only its headers.
pub struct Module {
    pub(crate) files: ModuleFiles,
    name: String,
    soname: Option<String>,
    /// The executable sections, sorted and disjoint.
    code: Vec<Range<u64>>,
    /// The sections of PLT stubs.
    stubs: Vec<Range<u64>>,
    fdes: OnceLock<FdeIndex>,
    function_ranges: OnceLock<Vec<Range<u64>>>,
    relocations: OnceLock<Relocations>,
    symbol_index: OnceLock<Vec<symbol_index::Indexed>>,
    decoded: Decoded,
    exports: Memo<Vec<String>, Vec<(usize, u64)>>,
    raw_functions: Memo<Vec<String>, Vec<(usize, u64)>>,
}

impl Module {
    /// Opens the file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_file(elf::open(path.as_ref())?, path.as_ref())
    }

    /// Maps a file that was loaded as `path`, and closes the descriptor.
    pub fn from_file(file: File, path: &Path) -> Result<Self, Error> {
        Self::from_file_in(None, file, path)
    }

    /// The same for a process that may have another root, in which its debug files are then looked for first.
    pub fn from_file_in(root: Option<&'static Root>, file: File, path: &Path) -> Result<Self, Error> {
        let elf = Elf::map(&file)?;
        if !elf.segments_are_whole() {
            return Err(Error::Corrupt("segments"));
        }
        Ok(Self::new(ModuleFiles::new(elf, root, files::real_path(root, &file, path)), path))
    }

    /// The module that `builder` describes, as if loaded as `libshop.so`.
    #[cfg(test)]
    pub(crate) fn built(builder: elf::fixture::Builder) -> Self {
        let path = Path::new("libshop.so");
        Self::new(ModuleFiles::new(Elf::parse(builder.bytes()).unwrap(), None, path.into()), path)
    }

    fn new(files: ModuleFiles, path: &Path) -> Self {
        let elf = &files.elf;
        let soname = elf.dynamic_strings(DT_SONAME).next();
        Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            soname,
            code: elf.code_ranges(),
            stubs: elf.stub_ranges(),
            files,
            fdes: OnceLock::new(),
            function_ranges: OnceLock::new(),
            relocations: OnceLock::new(),
            symbol_index: OnceLock::new(),
            decoded: Decoded::default(),
            exports: Memo::default(),
            raw_functions: Memo::default(),
        }
    }

    /// Its own file.
    #[inline]
    pub(crate) fn elf(&self) -> &Elf {
        &self.files.elf
    }

    /// The file name that it was loaded as.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The root of the process that loaded it, if that is not ours.
    pub fn root(&self) -> Option<&'static Root> {
        self.files.root
    }

    /// The name that other modules know it by, if it has one.
    pub fn soname(&self) -> Option<&str> {
        self.soname.as_deref()
    }

    /// The address of its `.eh_frame_hdr`.
    pub fn unwind_table(&self) -> Option<u64> {
        self.elf().segment(PT_GNU_EH_FRAME).map(|segment| segment.address)
    }

    /// Whether this is glibc's dynamic loader.
    pub fn is_loader(&self) -> bool {
        self.soname.as_deref().is_some_and(is_loader_name)
    }

    /// Whether the loader writes to its code, so that the bytes in memory differ from those in the file.
    pub fn has_text_relocations(&self) -> bool {
        self.elf().dynamic(DT_TEXTREL).next().is_some()
            || self.elf().dynamic(DT_FLAGS).any(|flags| flags & DF_TEXTREL.0 != 0)
    }

    /// Whether it holds the Go runtime.
    pub fn is_go(&self) -> bool {
        self.elf().section(".go.buildinfo").is_some() || self.elf().note(b"Go", GO_BUILD_ID_NOTE).is_some()
    }

    /// Its loadable segments.
    pub fn segments(&self) -> Vec<Segment<'_>> {
        self.elf().segments().collect()
    }

    /// What the file holds from an address to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        self.elf().bytes_from(address)
    }

    /// The address at which the page at this offset in the file is loaded as code.
    pub fn address_of_code_at(&self, offset: u64) -> Option<u64> {
        self.elf().segments().filter(|segment| segment.executable).find_map(|segment| {
            let start = (segment.bytes.as_ptr() as u64).wrapping_sub(self.elf().bytes().as_ptr() as u64);
            let pages = start - start % arch::PAGE_SIZE..start + segment.bytes.len() as u64;
            pages.contains(&offset).then(|| segment.address.wrapping_sub(start).wrapping_add(offset))
        })
    }

    /// Its executable sections in order of address, or its executable segments if it has no section headers.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        self.code.clone()
    }

    /// Whether `pattern` can match anything here, by the name it was loaded as, its real file name or its soname.
    pub fn is_matched_by(&self, pattern: &Pattern) -> bool {
        self.is_admitted_by(pattern) && (pattern.names_loader || !self.is_loader())
    }

    /// Says why a separate debug file was found and ignored, if no better one was found.
    pub fn debug_file_problem(&self) -> Option<String> {
        self.files.debug_file_problem().map(str::to_owned)
    }

    /// The address and the bytes of a section.
    pub fn section(&self, name: &str) -> Option<(u64, &[u8])> {
        Some((self.elf().section(name)?.sh_addr(elf::LE), self.elf().section_bytes(name)?))
    }

    /// Where these bytes first are in its code, from `start` on.
    pub fn find_code(&self, bytes: &[u8], start: u64) -> Option<u64> {
        self.code.iter().filter(|range| start < range.end).find_map(|range| {
            let start = start.max(range.start);
            Some(start + memchr::memmem::find(self.elf().bytes_at(start, range.end - start)?, bytes)? as u64)
        })
    }

    /// Whether this text is among its constants.
    pub fn holds_text(&self, text: &str) -> bool {
        self.elf().segments().any(|segment| memchr::memmem::find(segment.bytes, text.as_bytes()).is_some())
    }

    /// Like `is_matched_by`, for patterns that act on what is already selected, and so need not name the loader.
    pub(crate) fn is_admitted_by(&self, pattern: &Pattern) -> bool {
        let real_name = self.files.real_path.file_name().and_then(|name| name.to_str());
        let mut names = [Some(self.name()), real_name, self.soname.as_deref()].into_iter().flatten();
        names.any(|name| pattern.admits_file(name))
    }

    #[inline]
    pub(crate) fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stubs| stubs.contains(&address))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Module").field(&self.files.real_path).finish()
    }
}
