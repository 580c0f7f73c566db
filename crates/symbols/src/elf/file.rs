//! One ELF file's headers, with every offset checked against the file's length.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::OnceLock;

use memmap2::Mmap;
use object::elf::{self, Dyn64, DynamicTag, FileHeader64, ProgramHeader64, ProgramType, SectionHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{LittleEndian, Pod};

use super::error::Error;
use crate::arch;

pub(crate) const LE: LittleEndian = LittleEndian;

pub(crate) type Header = FileHeader64<LittleEndian>;
pub(crate) type Section = SectionHeader64<LittleEndian>;

/// A loadable segment.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    /// Where it starts.
    pub address: u64,
    /// What the file holds of it; zero-filled memory is left out.
    pub bytes: &'a [u8],
    /// Whether it is mapped executable.
    pub executable: bool,
    /// Whether it is mapped writable.
    pub writable: bool,
}

/// The bytes of an ELF file for the supported CPU.
pub(crate) struct Elf {
    data: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    pub header: Header,
    program_headers: Vec<ProgramHeader64<LittleEndian>>,
    /// The debug sections that had to be inflated or joined, by their indices.
    pub(super) assembled: OnceLock<Vec<OnceLock<Vec<u8>>>>,
}

/// Opens a file for reading without waiting on it, should it be a FIFO.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub(crate) fn require_regular(file: &File) -> io::Result<std::fs::Metadata> {
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok(metadata) } else { Err(io::Error::other("it is not a regular file")) }
}

/// The bytes before the first NUL, if there is one.
pub(crate) fn c_string(bytes: &[u8]) -> Option<&[u8]> {
    memchr::memchr(0, bytes).map(|end| &bytes[..end])
}

/// As many whole records as `bytes` holds.
pub(crate) fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

impl Elf {
    pub fn map(file: &File) -> Result<Self, Error> {
        require_regular(file)?;
        // SAFETY: the mapping is only read, with every offset checked. Like the dynamic loader, we rely on programs
        // and libraries being replaced rather than rewritten in place while they are in use.
        Self::parse(unsafe { Mmap::map(file) }?)
    }

    pub fn parse(data: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Result<Self, Error> {
        match *data {
            [0x7f, b'E', b'L', b'F', 1, ..] => return Err(Error::Bits32),
            [0x7f, b'E', b'L', b'F', ..] => {}
            _ => return Err(Error::NotElf),
        }
        let header = *Header::parse(&*data).map_err(|_| Error::Corrupt("ELF header"))?;
        let machine = header.e_machine(LE);
        if header.is_big_endian() || machine != arch::MACHINE {
            return Err(Error::OtherCpu(if header.is_big_endian() { machine.0.swap_bytes() } else { machine.0 }));
        }
        let program_headers = header.program_headers(LE, &*data).map_err(|_| Error::Corrupt("program headers"))?;
        Ok(Self { program_headers: program_headers.to_vec(), header, data: Box::new(data), assembled: OnceLock::new() })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    fn headers_of(&self, kind: ProgramType) -> impl Iterator<Item = &ProgramHeader64<LittleEndian>> {
        self.program_headers.iter().filter(move |header| header.p_type(LE) == kind)
    }

    /// The first segment of this kind.
    pub fn segment(&self, kind: ProgramType) -> Option<Segment<'_>> {
        self.read_segment(self.headers_of(kind).next()?)
    }

    pub fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        self.headers_of(elf::PT_LOAD).filter_map(|header| self.read_segment(header))
    }

    /// Whether the file holds all of each segment that the loader needs.
    pub fn segments_are_whole(&self) -> bool {
        let mut vital = [elf::PT_LOAD, elf::PT_DYNAMIC, elf::PT_INTERP].into_iter().flat_map(|k| self.headers_of(k));
        vital.all(|header| self.read_segment(header).is_some())
    }

    fn read_segment(&self, header: &ProgramHeader64<LittleEndian>) -> Option<Segment<'_>> {
        let address = header.p_vaddr(LE);
        let flags = header.p_flags(LE).0;
        address.checked_add(header.p_filesz(LE))?;
        Some(Segment {
            address,
            bytes: header.data(LE, self.bytes()).ok()?,
            executable: flags & elf::PF_X.0 != 0,
            writable: flags & elf::PF_W.0 != 0,
        })
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        self.segments().find_map(|segment| {
            let offset = usize::try_from(address.checked_sub(segment.address)?).ok()?;
            segment.bytes.get(offset..).filter(|bytes| !bytes.is_empty())
        })
    }

    pub fn bytes_at(&self, address: u64, size: u64) -> Option<&[u8]> {
        self.bytes_from(address)?.get(..usize::try_from(size).ok()?)
    }

    /// The executable sections: sorted, disjoint, and within the executable segments.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        let segments = self.segments().filter(|segment| segment.executable);
        let segments: Vec<_> = segments.map(|code| code.address..code.address + code.bytes.len() as u64).collect();
        let mut ranges: Vec<_> = (self.sections().iter())
            .filter(|section| section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 != 0)
            .map(addresses_of)
            .filter(|range| segments.iter().any(|segment| segment.start <= range.start && range.end <= segment.end))
            .collect();
        if ranges.is_empty() {
            ranges = segments;
        }
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| next.start < kept.end);
        ranges
    }

    /// The sections of PLT stubs.
    pub fn stub_ranges(&self) -> Vec<Range<u64>> {
        let sections = [".plt", ".plt.got", ".plt.sec", ".iplt"].into_iter().filter_map(|name| self.section(name));
        sections.map(addresses_of).collect()
    }

    /// Empty when the section headers are absent or damaged: the loader does without them, and so can we.
    pub fn sections(&self) -> SectionTable<'_, Header> {
        self.header.sections(LE, self.bytes()).unwrap_or_default()
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        let (_, section) = self.sections().section_by_name(LE, name.as_bytes())?;
        (section.sh_type(LE) != elf::SHT_NOBITS).then_some(section)
    }

    pub fn section_bytes(&self, name: &str) -> Option<&[u8]> {
        self.section(name)?.data(LE, self.bytes()).ok()
    }

    /// The values of the dynamic entries with this tag, in order.
    pub fn dynamic(&self, tag: DynamicTag) -> impl Iterator<Item = u64> {
        let entries = records::<Dyn64<LittleEndian>>(self.segment(elf::PT_DYNAMIC).map_or(&[], |found| found.bytes));
        let entries = entries.iter().take_while(|entry| entry.d_tag(LE) != elf::DT_NULL);
        entries.filter(move |entry| entry.d_tag(LE) == tag).map(|entry| entry.d_val(LE))
    }

    /// The table whose address and size are given by two dynamic entries.
    pub fn dynamic_table(&self, address: DynamicTag, size: DynamicTag) -> Option<&[u8]> {
        self.bytes_at(self.dynamic(address).next()?, self.dynamic(size).next()?)
    }

    pub fn dynamic_strings(&self, tag: DynamicTag) -> impl Iterator<Item = String> {
        let strings = self.dynamic_table(elf::DT_STRTAB, elf::DT_STRSZ).unwrap_or_default();
        let names = self.dynamic(tag).filter_map(|offset| c_string(strings.get(usize::try_from(offset).ok()?..)?));
        names.map(|name| String::from_utf8_lossy(name).into_owned())
    }

    pub fn interpreter(&self) -> Option<&[u8]> {
        c_string(self.segment(elf::PT_INTERP)?.bytes)
    }

    pub fn note(&self, owner: &[u8], kind: u32) -> Option<&[u8]> {
        let in_sections = self.sections().iter().filter_map(|section| section.notes(LE, self.bytes()).ok()?);
        let in_segments = self.program_headers.iter().filter_map(|header| header.notes(LE, self.bytes()).ok()?);
        let mut notes = in_sections.chain(in_segments).flat_map(|notes| notes.map_while(Result::ok));
        notes.find(|note| note.name() == owner && note.n_type(LE).0 == kind).map(|note| note.desc())
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.note(b"GNU", elf::NT_GNU_BUILD_ID.0).filter(|id| !id.is_empty())
    }
}

fn addresses_of(section: &Section) -> Range<u64> {
    let start = section.sh_addr(LE);
    start..start.saturating_add(section.sh_size(LE))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::elf::fixture::Builder;

    #[test]
    fn a_script_is_not_elf() {
        assert!(matches!(Elf::parse(&b"#!/bin/sh\n"[..]), Err(Error::NotElf)));
    }

    #[test]
    fn a_file_for_another_cpu_is_refused_with_its_machine() {
        let mut bytes = Builder::default().bytes();
        bytes[18] = 243;
        assert!(matches!(Elf::parse(bytes), Err(Error::OtherCpu(243))));
    }
}
