//! Loads a file's DWARF sections, and opens the units in them.

use std::convert::Infallible;

use gimli::{Dwarf, LittleEndian, SectionId, Unit, UnitHeader, UnitType};

use crate::elf::{Elf, Reader};

/// The units of `.debug_info`, as far as they can be read.
pub(crate) fn headers<'a>(dwarf: &Dwarf<Reader<'a>>) -> impl Iterator<Item = UnitHeader<Reader<'a>>> + use<'a> {
    let mut units = dwarf.units();
    std::iter::from_fn(move || units.next().ok()?)
}

/// Like `Dwarf::unit`, which would also need and parse the line table.
pub(crate) fn open_unit<'a>(dwarf: &Dwarf<Reader<'a>>, header: UnitHeader<Reader<'a>>) -> Option<Unit<Reader<'a>>> {
    use gimli::{AttributeValue, DebugLocListsBase, DebugRngListsBase, DebugStrOffsetsBase};
    let encoding = header.encoding();
    let mut unit = Unit {
        abbreviations: dwarf.abbreviations(&header).ok()?,
        header,
        name: None,
        comp_dir: None,
        low_pc: 0,
        str_offsets_base: DebugStrOffsetsBase::default_for_encoding_and_file(encoding, dwarf.file_type),
        addr_base: gimli::DebugAddrBase(0),
        loclists_base: DebugLocListsBase::default_for_encoding_and_file(encoding, dwarf.file_type),
        rnglists_base: DebugRngListsBase::default_for_encoding_and_file(encoding, dwarf.file_type),
        line_program: None,
        dwo_id: match header.type_() {
            UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
            _ => None,
        },
    };
    let root = unit.entry(header.root_offset()).ok()?;
    for attribute in root.attrs() {
        match attribute.value() {
            AttributeValue::DebugStrOffsetsBase(base) => unit.str_offsets_base = base,
            AttributeValue::DebugAddrBase(base) => unit.addr_base = base,
            AttributeValue::DebugLocListsBase(base) => unit.loclists_base = base,
            AttributeValue::DebugRngListsBase(base) => unit.rnglists_base = base,
            AttributeValue::DwoId(id) => unit.dwo_id = Some(id),
            _ => {}
        }
    }
    let low_pc = root.attr_value(gimli::DW_AT_low_pc);
    unit.low_pc = low_pc.and_then(|value| first_address(dwarf, &unit, value)).unwrap_or(0);
    unit.comp_dir = root.attr_value(gimli::DW_AT_comp_dir).and_then(|value| dwarf.attr_string(&unit, value).ok());
    Some(unit)
}

/// Where the code that `DW_AT_low_pc` or `DW_AT_ranges` describes is entered.
pub(crate) fn first_address<'a>(
    dwarf: &Dwarf<Reader<'a>>,
    unit: &Unit<Reader<'a>>,
    value: gimli::AttributeValue<Reader<'a>>,
) -> Option<u64> {
    match dwarf.attr_ranges(unit, value).ok()? {
        Some(mut ranges) => Some(ranges.next().ok()??.begin),
        None => dwarf.attr_address(unit, value).ok()?,
    }
}

/// The sections of `file` to which `name_of` gives a name.
pub(super) fn load(file: &Elf, name_of: impl Fn(SectionId) -> Option<&'static str>) -> Dwarf<Reader<'_>> {
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(section(file, name_of(id))));
    dwarf
}

pub(super) fn section<'a>(file: &'a Elf, name: Option<&str>) -> Reader<'a> {
    Reader::new(name.map_or(&[], |name| file.debug_bytes(name)), LittleEndian)
}
