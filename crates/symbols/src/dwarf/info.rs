//! A module's DWARF, opened for questions about single addresses.

use std::borrow::Cow;
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugInfoOffset, Dwarf, EndianSlice, LittleEndian, UnitHeader, UnitOffset, constants as dw,
};

use crate::debug_file;
use crate::elf::Elf;
use crate::module::Module;
use crate::names::Name;

pub(super) type Reader = EndianSlice<'static, LittleEndian>;
type Unit = gimli::Unit<Reader>;

/// Bounds the chains of references, which a corrupt file can make circular.
pub(super) const LONGEST_CHAIN: usize = 32;

/// The debug information of a module that is never closed.
pub struct DebugInfo {
    pub(super) context: addr2line::Context<Reader>,
    pub(super) dwarf: Arc<Dwarf<Reader>>,
    /// Of the file itself and of its supplement, in order of offset.
    headers: [Vec<UnitHeader<Reader>>; 2],
    units: HashMap<(bool, usize), Arc<Unit>>,
}

/// A function and a place in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// Its readable name.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
}

/// An entry, with all that it takes to read it.
#[derive(Clone)]
pub(super) struct Die {
    pub unit: Arc<Unit>,
    pub in_supplement: bool,
    pub offset: UnitOffset,
}

impl Module {
    /// Opens its DWARF. Sections that have to be inflated are never freed, so ask once.
    pub fn debug_info(&'static self) -> Option<DebugInfo> {
        let load = |file: &'static Elf| {
            let Ok(dwarf) = Dwarf::load(|id| {
                let bytes = match file.inflate_debug_section(id.name()) {
                    Cow::Borrowed(bytes) => bytes,
                    Cow::Owned(bytes) => bytes.leak(),
                };
                Ok::<_, Infallible>(EndianSlice::new(bytes, LittleEndian))
            });
            dwarf
        };
        let (file, path) = self.dwarf_file()?;
        let mut dwarf = load(file);
        if let Some(supplement) = debug_file::supplement(file, path) {
            dwarf.set_sup(load(Box::leak(Box::new(supplement))));
        }
        let headers_of = |dwarf: &Dwarf<Reader>| {
            let mut units = dwarf.units();
            std::iter::from_fn(|| units.next().ok()?).collect()
        };
        let headers = [headers_of(&dwarf), dwarf.sup().map(headers_of).unwrap_or_default()];
        let dwarf = Arc::new(dwarf);
        let context = addr2line::Context::from_arc_dwarf(Arc::clone(&dwarf)).ok()?;
        Some(DebugInfo { context, dwarf, headers, units: HashMap::new() })
    }
}

impl DebugInfo {
    /// The functions that the code at `address` belongs to: those that were inlined, innermost first, then the real one.
    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        let Ok(mut frames) = self.context.find_frames(address).skip_all_loads() else { return Vec::new() };
        let next = || {
            let frame = frames.next().ok()??;
            let raw = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            Some(SourceFrame {
                function: raw.map(|raw| Name::new(&raw).readable.into_owned()),
                file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
                line: frame.location.and_then(|location| location.line),
            })
        };
        std::iter::from_fn(next).take(LONGEST_CHAIN).collect()
    }

    /// The entry at an offset in `.debug_info`.
    pub(super) fn die_at(&mut self, in_supplement: bool, offset: DebugInfoOffset) -> Option<Die> {
        let headers = &self.headers[usize::from(in_supplement)];
        let header = *headers[..headers.partition_point(|header| header.offset().0 <= offset.0)].last()?;
        let key = (in_supplement, header.offset().0);
        if !self.units.contains_key(&key) {
            self.units.insert(key, Arc::new(self.file(in_supplement)?.unit(header).ok()?));
        }
        let offset = UnitOffset(offset.0 - header.offset().0);
        Some(Die { unit: Arc::clone(&self.units[&key]), in_supplement, offset })
    }

    pub(super) fn file(&self, in_supplement: bool) -> Option<&Dwarf<Reader>> {
        if in_supplement { self.dwarf.sup() } else { Some(&self.dwarf) }
    }

    /// The entry that an attribute of `die` refers to.
    pub(super) fn follow(&mut self, die: &Die, name: gimli::DwAt) -> Option<Die> {
        match die.attribute(name)? {
            AttributeValue::UnitRef(offset) => Some(Die { offset, ..die.clone() }),
            AttributeValue::DebugInfoRef(offset) => self.die_at(die.in_supplement, offset),
            AttributeValue::DebugInfoRefSup(offset) => self.die_at(true, offset),
            _ => None,
        }
    }

    /// The first of an entry, its abstract instance and its declaration that has an attribute.
    pub(super) fn holder_of(&mut self, die: &Die, name: gimli::DwAt) -> Option<Die> {
        let mut die = die.clone();
        for _ in 0..LONGEST_CHAIN {
            if die.attribute(name).is_some() {
                return Some(die);
            }
            die =
                self.follow(&die, dw::DW_AT_abstract_origin).or_else(|| self.follow(&die, dw::DW_AT_specification))?;
        }
        None
    }

    pub(super) fn name_of(&mut self, die: &Die) -> Option<String> {
        let die = self.holder_of(die, dw::DW_AT_name)?;
        let name = self.file(die.in_supplement)?.attr_string(&die.unit, die.attribute(dw::DW_AT_name)?).ok()?;
        Some(name.to_string_lossy().into_owned())
    }

    pub(super) fn type_of(&mut self, die: &Die) -> Option<Die> {
        let holder = self.holder_of(die, dw::DW_AT_type)?;
        self.follow(&holder, dw::DW_AT_type)
    }
}

impl Die {
    pub fn key(&self) -> (bool, usize) {
        (self.in_supplement, self.unit.header.offset().0.wrapping_add(self.offset.0))
    }

    pub fn tag(&self) -> Option<gimli::DwTag> {
        self.unit.entry(self.offset).ok().map(|entry| entry.tag())
    }

    pub fn attribute(&self, name: gimli::DwAt) -> Option<AttributeValue<Reader>> {
        self.unit.entry(self.offset).ok()?.attr_value(name)
    }

    /// A constant, with a negative one in two's complement.
    pub fn number(&self, name: gimli::DwAt) -> Option<u64> {
        match self.attribute(name)? {
            AttributeValue::Sdata(number) => Some(number.cast_unsigned()),
            value => value.udata_value(),
        }
    }

    pub fn children(&self, limit: usize) -> Vec<Self> {
        let mut found = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.offset))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let (Ok(Some(child)), true) = (children.next(), found.len() < limit) {
                found.push(Self { offset: child.entry().offset(), ..self.clone() });
            }
        }
        found
    }
}
