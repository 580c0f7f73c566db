//! A module's DWARF, opened for questions about single addresses.

use std::collections::HashMap;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use gimli::{
    AttributeValue, DebugInfoOffset, DebugTypeSignature, Dwarf, DwoId, Section, SectionId, UnitHeader, UnitOffset,
    UnitType, constants as dw,
};

use super::definitions::Definitions;
use super::nesting::{self, NestingGuard};
use crate::files::SplitUnit;
use crate::files::units::{headers, open_unit};
use crate::module::Module;

pub(super) type Reader = crate::elf::Reader<'static>;
type Unit = gimli::Unit<Reader>;

/// Bounds the chains of references, which a corrupt file can make circular.
pub(super) const LONGEST_CHAIN: usize = 32;

/// An index into [`DebugInfo::files`].
pub(super) type FileId = usize;
const MAIN: FileId = 0;
const SUPPLEMENT: FileId = 1;

/// Tells an entry from all others: its file, its section and its offset there.
pub(super) type DieKey = (FileId, SectionId, usize);

/// The debug information of a module that is never closed.
pub struct DebugInfo {
    module: &'static Module,
    context: addr2line::Context<Reader>,
    nesting: NestingGuard<'static>,
    /// The main file, its supplement, and then each split unit that has been needed.
    files: Vec<File>,
    units: HashMap<DieKey, Arc<Unit>>,
    split_units: HashMap<DwoId, Option<Die>>,
    packaged_types: HashMap<DebugTypeSignature, FileId>,
    /// Whether a unit describes any types, by the key of its root.
    pub(super) typed_units: HashMap<DieKey, bool>,
    pub(super) definitions: Definitions,
}

/// A set of sections within which offsets are valid.
struct File {
    dwarf: Arc<Dwarf<Reader>>,
    /// Of `.debug_info`, in order of offset.
    headers: Vec<UnitHeader<Reader>>,
    type_units: HashMap<DebugTypeSignature, (UnitHeader<Reader>, UnitOffset)>,
}

/// An entry, with all that it takes to read it.
#[derive(Clone)]
pub(super) struct Die {
    pub unit: Arc<Unit>,
    pub file: FileId,
    pub offset: UnitOffset,
}

impl Module {
    /// Opens its DWARF.
    pub fn debug_info(&'static self) -> Option<DebugInfo> {
        let mut main = self.files.load_dwarf(|_| true)?;
        // Both addr2line and the guard open every unit.
        main.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::All);
        let main = Arc::new(main);
        let supplement = main.sup.clone().unwrap_or_default();
        Some(DebugInfo {
            module: self,
            context: addr2line::Context::from_arc_dwarf(Arc::clone(&main)).ok()?,
            nesting: NestingGuard::new(&main),
            files: vec![File::new(main), File::new(supplement)],
            units: HashMap::new(),
            split_units: HashMap::new(),
            packaged_types: HashMap::new(),
            typed_units: HashMap::new(),
            definitions: Definitions::default(),
        })
    }
}

impl File {
    fn new(dwarf: Arc<Dwarf<Reader>>) -> Self {
        let headers: Vec<_> = headers(&dwarf).collect();
        // DWARF 4 has a section for type units, and DWARF 5 puts them among the others.
        let mut apart = dwarf.type_units();
        let mut type_units = HashMap::new();
        for header in std::iter::from_fn(|| apart.next().ok()?).chain(headers.iter().copied()) {
            if let UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } = header.type_()
            {
                type_units.insert(type_signature, (header, type_offset));
            }
        }
        Self { dwarf, headers, type_units }
    }
}

impl DebugInfo {
    /// The functions and lines at `address`, as addr2line finds them.
    pub(super) fn find_frames(&self, address: u64) -> Option<addr2line::FrameIter<'_, Reader>> {
        self.look_up(address, |context| context.find_frames(address))?.ok()
    }

    /// Runs a lookup of `address` if that is safe, and gives it the split units that it asks for.
    fn look_up<'a, L: LookupContinuation<Buf = Reader>>(
        &'a self,
        address: u64,
        start: impl FnOnce(&'a addr2line::Context<Reader>) -> LookupResult<L>,
    ) -> Option<L::Output> {
        if !self.nesting.admits(&self.files[MAIN].dwarf, address) {
            return None;
        }
        let mut lookup = start(&self.context);
        loop {
            match lookup {
                LookupResult::Output(output) => return Some(output),
                LookupResult::Load { load, continuation } => {
                    let unit = self.module.files.split_unit(&load.parent, load.dwo_id);
                    let unit = unit.filter(|unit| nesting::is_shallow(&unit.dwarf, unit.header));
                    lookup = continuation.resume(unit.map(starting_with_unit).map(Arc::new));
                }
            }
        }
    }

    /// The root of the unit that describes the code at `address`.
    pub(super) fn unit_at(&mut self, address: u64) -> Option<Die> {
        let found = self.look_up(address, |context| context.find_dwarf_and_unit(address))??;
        let header = found.header;
        let Some(id) = found.dwo_id else { return self.root_of(MAIN, header) };
        if let Some(known) = self.split_units.get(&id) {
            return known.clone();
        }
        // `found` has the skeleton's base addresses.
        let split = self.module.files.split_unit(&self.files[MAIN].dwarf, id)?;
        let unit = split.open(found.unit).map(Arc::new);
        let file = self.add_file(split.dwarf);
        let root = unit.map(|unit| Die { offset: unit.header.root_offset(), unit, file });
        if let Some(root) = &root {
            self.units.insert(unit_key(file, &root.unit.header), Arc::clone(&root.unit));
        }
        self.split_units.insert(id, root.clone());
        root
    }

    /// The roots of the main file's units that start within its first `bytes`.
    pub(super) fn first_units(&mut self, bytes: usize) -> Vec<Die> {
        let headers = self.files[MAIN].headers.clone();
        let first = headers.into_iter().take_while(|header| header.offset().0 < bytes);
        first.filter_map(|header| self.root_of(MAIN, header)).collect()
    }

    fn add_file(&mut self, dwarf: Dwarf<Reader>) -> FileId {
        self.files.push(File::new(Arc::new(dwarf)));
        self.files.len() - 1
    }

    fn root_of(&mut self, file: FileId, header: UnitHeader<Reader>) -> Option<Die> {
        let key = unit_key(file, &header);
        if !self.units.contains_key(&key) {
            self.units.insert(key, Arc::new(open_unit(&self.files[file].dwarf, header)?));
        }
        Some(Die { unit: Arc::clone(&self.units[&key]), file, offset: header.root_offset() })
    }

    /// The entry at an offset in `.debug_info`.
    fn die_at(&mut self, file: FileId, offset: DebugInfoOffset) -> Option<Die> {
        let headers = &self.files[file].headers;
        let header = *headers[..headers.partition_point(|header| header.offset().0 <= offset.0)].last()?;
        Some(Die { offset: UnitOffset(offset.0 - header.offset().0), ..self.root_of(file, header)? })
    }

    /// The type that a type unit defines. It is in the file that refers to it, or has its own part of the package.
    fn type_with(&mut self, signature: DebugTypeSignature, referrer: FileId) -> Option<Die> {
        let is_near = self.files[referrer].type_units.contains_key(&signature);
        let file = if is_near { referrer } else { self.packaged_type(signature)? };
        let &(header, offset) = self.files[file].type_units.get(&signature)?;
        Some(Die { offset, ..self.root_of(file, header)? })
    }

    fn packaged_type(&mut self, signature: DebugTypeSignature) -> Option<FileId> {
        if let Some(&file) = self.packaged_types.get(&signature) {
            return Some(file);
        }
        let dwarf = self.module.files.package()?.find_tu(signature, &self.files[MAIN].dwarf).ok()??;
        let file = self.add_file(dwarf);
        self.packaged_types.insert(signature, file);
        Some(file)
    }

    /// The sections that an entry's attributes point into.
    pub(super) fn dwarf_of(&self, die: &Die) -> &Dwarf<Reader> {
        &self.files[die.file].dwarf
    }

    /// The entry that an attribute of `die` refers to.
    pub(super) fn follow(&mut self, die: &Die, name: gimli::DwAt) -> Option<Die> {
        match die.attribute(name)? {
            AttributeValue::UnitRef(offset) => Some(Die { offset, ..die.clone() }),
            AttributeValue::DebugInfoRef(offset) => self.die_at(die.file, offset),
            AttributeValue::DebugInfoRefSup(offset) => self.die_at(SUPPLEMENT, offset),
            AttributeValue::DebugTypesRef(signature) => self.type_with(signature, die.file),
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
        self.text(&die, dw::DW_AT_name)
    }

    pub(super) fn text(&self, die: &Die, name: gimli::DwAt) -> Option<String> {
        let text = self.dwarf_of(die).attr_string(&die.unit, die.attribute(name)?).ok()?;
        Some(text.to_string_lossy().into_owned())
    }

    pub(super) fn type_of(&mut self, die: &Die) -> Option<Die> {
        let holder = self.holder_of(die, dw::DW_AT_type)?;
        let kind = self.follow(&holder, dw::DW_AT_type)?;
        // A type that has a unit of its own leaves a stub in the units that use it.
        self.follow(&kind, dw::DW_AT_signature).or(Some(kind))
    }
}

fn unit_key(file: FileId, header: &UnitHeader<Reader>) -> DieKey {
    (file, header.section(), header.offset().0)
}

/// addr2line takes the first unit that it is given for the split one.
fn starting_with_unit(SplitUnit { mut dwarf, header }: SplitUnit<'static>) -> Dwarf<Reader> {
    dwarf.debug_info = dwarf.debug_info.reader().range_from(header.offset().0..).into();
    dwarf
}

impl Die {
    pub fn key(&self) -> DieKey {
        let (file, section, start) = unit_key(self.file, &self.unit.header);
        (file, section, start.wrapping_add(self.offset.0))
    }

    /// The entry of its whole unit.
    pub fn root(&self) -> Self {
        Self { offset: self.unit.header.root_offset(), ..self.clone() }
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

    /// The entry that it is directly inside. Entries have no link to that, so it is found from the root down.
    pub fn parent(&self) -> Option<Self> {
        let mut outer = self.root();
        for _ in 0..LONGEST_CHAIN {
            let inner = outer.children(usize::MAX).into_iter().rfind(|child| child.offset <= self.offset)?;
            if inner.offset == self.offset {
                return Some(outer);
            }
            outer = inner;
        }
        None
    }

    pub fn children(&self, limit: usize) -> Vec<Self> {
        let mut found = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.offset))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while found.len() < limit
                && let Ok(Some(child)) = children.next()
            {
                found.push(Self { offset: child.entry().offset(), ..self.clone() });
            }
        }
        found
    }
}
