//! Symbol tables, read in place.

use object::elf::{self, Sym64};
use object::read::elf::{GnuHashTable, HashTable, SectionHeader, Sym};
use object::{LittleEndian, U16};

use super::file::{Elf, Header, LE, records};

/// Longer names are ignored, which bounds the work on a string table that has lost its terminators.
const LONGEST_NAME: usize = 1 << 16;
const HIDDEN_VERSION: u16 = 0x8000;

#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    entries: &'a [Sym64<LittleEndian>],
    pub strings: &'a [u8],
    versions: &'a [U16<LittleEndian>],
    dynamic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Function,
    /// An IFUNC: the address is that of its resolver.
    Indirect,
    /// A global label without a type, which is a function if it lies in code: assembly often omits `.type`.
    Label,
    Data,
    ThreadLocal,
}

/// A defined symbol. Its name is looked up only on demand, as most passes reject most symbols without it.
#[derive(Clone, Copy)]
pub(crate) struct Symbol<'a> {
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    pub exported: bool,
    pub local: bool,
    pub weak: bool,
    /// A version that is kept for old programs, and is not the default.
    pub superseded: bool,
    pub name_offset: usize,
    strings: &'a [u8],
}

impl<'a> Table<'a> {
    pub fn symtab(file: &'a Elf) -> Option<Self> {
        let sections = file.sections();
        let section = sections.iter().find(|section| section.sh_type(LE) == elf::SHT_SYMTAB)?;
        let strings = sections.section(section.link(LE)).ok()?.data(LE, file.bytes()).ok()?;
        Some(Self { entries: records(section.data(LE, file.bytes()).ok()?), strings, versions: &[], dynamic: false })
    }

    /// Found as the loader finds it, so that section headers are not needed.
    pub fn dynsym(file: &'a Elf) -> Option<Self> {
        let table = |tag| file.bytes_from(file.dynamic(tag).next()?);
        let by_section = || {
            let section = file.sections().iter().find(|section| section.sh_type(LE) == elf::SHT_DYNSYM)?;
            Some(section.sh_size(LE) as usize / size_of::<Sym64<LittleEndian>>())
        };
        let by_hash = || Some(HashTable::<Header>::parse(LE, table(elf::DT_HASH)?).ok()?.symbol_table_length());
        let by_gnu_hash = || GnuHashTable::<Header>::parse(LE, table(elf::DT_GNU_HASH)?).ok()?.symbol_table_length(LE);
        let count = by_section().or_else(|| by_hash().or_else(by_gnu_hash).map(|count| count as usize))?;
        Some(Self {
            entries: records(table(elf::DT_SYMTAB)?).get(..count)?,
            strings: file.dynamic_table(elf::DT_STRTAB, elf::DT_STRSZ)?,
            versions: records(table(elf::DT_VERSYM).unwrap_or_default()),
            dynamic: true,
        })
    }

    pub fn symbols(self) -> impl Iterator<Item = Symbol<'a>> {
        (0..self.entries.len()).filter_map(move |index| self.symbol(index))
    }

    /// Each with its index.
    pub fn numbered_symbols(self) -> impl Iterator<Item = (usize, Symbol<'a>)> {
        (0..self.entries.len()).filter_map(move |index| Some((index, self.symbol(index)?)))
    }

    #[inline]
    pub fn symbol(&self, index: usize) -> Option<Symbol<'a>> {
        let entry = self.entries.get(index)?;
        if matches!(entry.st_shndx(LE), elf::SHN_UNDEF | elf::SHN_ABS) {
            return None;
        }
        let local = entry.st_bind() == elf::STB_LOCAL;
        let kind = match entry.st_type() {
            elf::STT_FUNC => Kind::Function,
            elf::STT_GNU_IFUNC => Kind::Indirect,
            elf::STT_NOTYPE if !local => Kind::Label,
            elf::STT_OBJECT | elf::STT_COMMON => Kind::Data,
            elf::STT_TLS => Kind::ThreadLocal,
            _ => return None,
        };
        Some(Symbol {
            address: entry.st_value(LE),
            size: entry.st_size(LE),
            kind,
            exported: self.dynamic && !local,
            local,
            weak: entry.st_bind() == elf::STB_WEAK,
            superseded: self.versions.get(index).is_some_and(|version| version.get(LE) & HIDDEN_VERSION != 0),
            name_offset: entry.st_name(LE) as usize,
            strings: self.strings,
        })
    }

    /// The name of any entry, defined or not.
    pub fn name(&self, index: usize) -> Option<&'a str> {
        name_at(self.strings, self.entries.get(index)?.st_name(LE) as usize)
    }
}

impl<'a> Symbol<'a> {
    /// The raw name, without its version.
    pub fn name(&self) -> Option<&'a str> {
        name_at(self.strings, self.name_offset)
    }

    /// Whether that is its raw name. It is quick to say no.
    #[inline]
    pub fn is_named(&self, name: &str) -> bool {
        matches!(self.name_onwards().get(name.len()), Some(0 | b'@')) && self.name() == Some(name)
    }

    /// Whether `address` is among its bytes. A symbol without a size covers its own address.
    pub fn covers(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size.max(1)
    }

    /// The string table from the start of the name on.
    pub fn name_onwards(&self) -> &'a [u8] {
        self.strings.get(self.name_offset..).unwrap_or_default()
    }
}

fn name_at(strings: &[u8], offset: usize) -> Option<&str> {
    let rest = strings.get(offset..)?;
    let end = memchr::memchr2(0, b'@', &rest[..rest.len().min(LONGEST_NAME)])?;
    str::from_utf8(&rest[..end]).ok().filter(|name| !name.is_empty())
}
