//! One ELF file's headers, with every offset checked against the file's length.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::OnceLock;

use memmap2::Mmap;
use object::elf::{self, Dyn64, DynamicTag, FileHeader64, ProgramHeader64, ProgramType, SectionHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{CompressedData, CompressionFormat, LittleEndian, Pod};

pub(crate) const LE: LittleEndian = LittleEndian;
/// Deflate can't do better than this, and no real DWARF comes close in any format.
const HIGHEST_COMPRESSION_RATIO: u64 = 1032;

pub(crate) type Header = FileHeader64<LittleEndian>;
pub(crate) type Section = SectionHeader64<LittleEndian>;

/// Why a file cannot be read as a module. The message is a predicate, to follow the file's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file cannot be opened or mapped.
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    /// It does not start with the ELF magic number.
    #[error("is not an ELF file")]
    NotElf,
    /// It is a 32-bit ELF file.
    #[error("is a 32-bit file, and only x86-64 is supported")]
    Bits32,
    /// It is for the CPU with this `e_machine`.
    #[error("is built for another CPU (ELF machine {0}), and only x86-64 is supported")]
    OtherCpu(u16),
    /// The named part is cut off or makes no sense.
    #[error("is truncated or corrupt (in its {0}); rebuild or reinstall it")]
    Corrupt(&'static str),
}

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

pub(crate) struct Elf {
    data: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    pub header: Header,
    program_headers: Vec<ProgramHeader64<LittleEndian>>,
    /// The debug sections that had to be inflated or joined, by their indices.
    assembled: OnceLock<Vec<OnceLock<Vec<u8>>>>,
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
        if header.is_big_endian() || machine != elf::EM_X86_64 {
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

    pub fn segments_are_whole(&self) -> bool {
        let mut vital = [elf::PT_LOAD, elf::PT_DYNAMIC, elf::PT_INTERP].into_iter().flat_map(|k| self.headers_of(k));
        vital.all(|header| self.read_segment(header).is_some())
    }

    fn read_segment(&self, header: &ProgramHeader64<LittleEndian>) -> Option<Segment<'_>> {
        let (address, flags) = (header.p_vaddr(LE), header.p_flags(LE).0);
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

    /// Sorted, disjoint, and within the executable segments.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        let segments = self.segments().filter(|segment| segment.executable);
        let segments: Vec<_> = segments.map(|code| code.address..code.address + code.bytes.len() as u64).collect();
        let mut ranges: Vec<_> = (self.sections().iter())
            .filter(|section| section.sh_flags(LE).0 & elf::SHF_EXECINSTR.0 != 0)
            .map(|section| section.sh_addr(LE)..section.sh_addr(LE).saturating_add(section.sh_size(LE)))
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
        sections.map(|section| section.sh_addr(LE)..section.sh_addr(LE).saturating_add(section.sh_size(LE))).collect()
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

    /// The first `.debug_*` section with this name, as it is stored.
    pub fn debug_section(&self, name: &str) -> Option<CompressedData<'_>> {
        self.debug_sections(name).next().map(|(_, stored)| stored)
    }

    /// The contents of the `.debug_*` sections with this name; empty if there is none, or if one is damaged.
    ///
    /// No linker has joined the sections of a `.dwo` file, where gcc gives each type unit its own.
    pub fn debug_bytes(&self, name: &str) -> &[u8] {
        let mut parts = self.debug_sections(name).peekable();
        let Some((index, first)) = parts.next() else { return &[] };
        if first.format == CompressionFormat::None && parts.peek().is_none() {
            return first.data;
        }
        let slots = self.assembled.get_or_init(|| vec![OnceLock::new(); self.sections().len()]);
        slots[index].get_or_init(|| {
            let parts: Vec<_> = [first].into_iter().chain(parts.map(|(_, part)| part)).collect();
            self.join(&parts).unwrap_or_default()
        })
    }

    fn join(&self, parts: &[CompressedData]) -> Option<Vec<u8>> {
        let stored_size = parts.iter().try_fold(0_usize, |sum, part| sum.checked_add(part.data.len()))?;
        if stored_size > self.bytes().len() {
            return None;
        }
        let mut joined = Vec::new();
        for part in parts {
            if part.uncompressed_size / HIGHEST_COMPRESSION_RATIO > part.data.len() as u64 {
                return None;
            }
            match part.decompress().ok()? {
                Cow::Owned(bytes) if joined.is_empty() => joined = bytes,
                bytes => joined.extend_from_slice(&bytes),
            }
        }
        Some(joined)
    }

    /// Each with its index. They may be compressed in either the standard or the older GNU way, as `.zdebug_*`.
    fn debug_sections(&self, name: &str) -> impl Iterator<Item = (usize, CompressedData<'_>)> {
        let sections = self.sections();
        let stem = name.trim_start_matches('.').as_bytes();
        sections.iter().enumerate().filter_map(move |(index, section)| {
            let stored = match sections.section_name(LE, section).ok()? {
                _ if section.sh_type(LE) == elf::SHT_NOBITS => None,
                [b'.', found @ ..] if found == stem => self.stored_section(section),
                [b'.', b'z', found @ ..] if found == stem => self.stored_gnu_section(section),
                _ => None,
            };
            Some((index, stored?))
        })
    }

    fn stored_gnu_section(&self, section: &Section) -> Option<CompressedData<'_>> {
        let stored = section.data(LE, self.bytes()).ok()?;
        let (size, data) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        Some(CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size: u64::from_be_bytes(*size) })
    }

    fn stored_section(&self, section: &Section) -> Option<CompressedData<'_>> {
        let stored = section.data(LE, self.bytes()).ok()?;
        let Some((header, ..)) = section.compression(LE, self.bytes()).ok()? else {
            return Some(CompressedData::none(stored));
        };
        let format = match header.ch_type.get(LE) {
            elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
            elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
            _ => return None,
        };
        let data = stored.get(size_of_val(header)..)?;
        Some(CompressedData { format, data, uncompressed_size: header.ch_size.get(LE) })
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

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A file that has nothing but these sections.
    pub fn file_with(sections: &[(&str, &[u8])]) -> Elf {
        const HEADER_SIZE: usize = 64;
        let mut names = b"\0".to_vec();
        let mut name_offsets = Vec::new();
        for (name, _) in sections {
            name_offsets.push(names.len() as u32);
            names.extend(name.bytes().chain([0]));
        }
        name_offsets.push(0);
        let mut bytes = vec![0; HEADER_SIZE];
        let mut headers = vec![0; HEADER_SIZE];
        let contents = sections.iter().map(|&(_, content)| content).chain([&names[..]]);
        for (name, content) in name_offsets.into_iter().zip(contents) {
            let mut header = [0; HEADER_SIZE];
            header[..4].copy_from_slice(&name.to_le_bytes());
            header[4..8].copy_from_slice(&elf::SHT_STRTAB.0.to_le_bytes());
            header[24..32].copy_from_slice(&bytes.len().to_le_bytes());
            header[32..40].copy_from_slice(&content.len().to_le_bytes());
            headers.extend(header);
            bytes.extend(content);
        }
        let headers_offset = bytes.len();
        let names_index = sections.len() as u8 + 1;
        bytes[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
        bytes[18..20].copy_from_slice(&elf::EM_X86_64.0.to_le_bytes());
        bytes[40..48].copy_from_slice(&headers_offset.to_le_bytes());
        bytes[58..64].copy_from_slice(&[HEADER_SIZE as u8, 0, names_index + 1, 0, names_index, 0]);
        bytes.extend(headers);
        Elf::parse(bytes).unwrap()
    }

    /// One stored block that holds `a`, claiming to inflate to `size` bytes.
    fn compressed(size: u64) -> Vec<u8> {
        [&b"ZLIB"[..], &size.to_be_bytes(), b"\x78\x01\x01\x01\x00\xfe\xffa\x00\x62\x00\x62"].concat()
    }

    #[test]
    fn debug_sections_of_one_name_are_joined() {
        let file = file_with(&[(".debug_info.dwo", b"ab"), (".debug_str.dwo", b"x"), (".debug_info.dwo", b"cd")]);
        assert_eq!(file.debug_bytes(".debug_info.dwo"), b"abcd");
    }

    #[test]
    fn a_compressed_section_is_inflated() {
        assert_eq!(file_with(&[(".zdebug_str", &compressed(1))]).debug_bytes(".debug_str"), b"a");
    }

    #[test]
    fn a_section_that_lies_about_its_size_is_empty() {
        assert_eq!(file_with(&[(".zdebug_str", &compressed(1 << 40))]).debug_bytes(".debug_str"), b"");
    }
}
