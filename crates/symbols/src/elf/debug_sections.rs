//! The `.debug_*` sections, which may be compressed or come in several parts.

use std::borrow::Cow;
use std::sync::OnceLock;

use object::read::elf::SectionHeader;
use object::{CompressedData, CompressionFormat, elf};

use super::file::{Elf, LE, Section};

/// Deflate can't do better than this, and no real DWARF comes close in any format.
const HIGHEST_COMPRESSION_RATIO: u64 = 1032;

impl Elf {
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
        let assembled = self.assembled.get_or_init(|| vec![OnceLock::new(); self.sections().len()]);
        assembled[index].get_or_init(|| {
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

    /// The sections with this name, each with its index. They may be
    /// compressed in either the standard or the older GNU way, as `.zdebug_*`.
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
}

#[cfg(test)]
mod tests {
    use crate::elf::fixture::file_with;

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
