//! A function's parameters, their types, and where DWARF says that they are.

use std::collections::HashMap;

use gimli::{AttributeValue, UnitOffset, constants as dw};

use super::info::{DebugInfo, Die, DieKey};
use super::location::{FrameBase, Piece, Validity, frame_base};
use super::types::{OPAQUE, Type, TypeId, TypeReader};
use crate::files::units::first_address;

const MOST_CHILDREN: usize = 1024;

/// What one entry of a function takes and gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// In the order of the source.
    pub parameters: Vec<Parameter>,
    /// The type of its result, unless it has none or the compiler says that it changed the calling convention.
    pub result: Option<TypeId>,
    /// Whether its compiler may stop computing a local function's result and leave no mark. gcc renames the function.
    pub may_drop_result: bool,
    /// Whether it returns a Rust future: that of an `async fn` or an `async` block, or a boxed one.
    pub returns_future: bool,
    /// What its frame's offsets are from.
    pub frame_base: Option<FrameBase>,
    /// The types that the rest refers to.
    pub types: Vec<Type>,
}

/// One parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Empty if it has no name.
    pub name: String,
    /// Its type.
    pub kind: TypeId,
    /// Its earliest known place.
    pub location: Option<(Validity, Vec<Piece>)>,
}

impl DebugInfo {
    /// The signatures of the functions that start at these addresses, where there is one.
    pub fn signatures(&mut self, entries: &[u64]) -> HashMap<u64, Signature> {
        let mut by_unit = HashMap::<DieKey, (Die, Vec<u64>)>::new();
        for &entry in entries {
            if let Some(unit) = self.unit_at(entry) {
                by_unit.entry(unit.key()).or_insert((unit, Vec::new())).1.push(entry);
            }
        }
        let mut signatures = HashMap::new();
        for (unit, entries) in by_unit.into_values() {
            // An assembler describes its functions as if they took nothing.
            if unit.attribute(dw::DW_AT_language) == Some(AttributeValue::Language(dw::DW_LANG_Mips_Assembler)) {
                continue;
            }
            for (entry, offsets) in self.functions_in(&unit, &entries) {
                // A linker that folds identical functions leaves several at one address, and any could be meant.
                let mut all = offsets.into_iter().map(|offset| self.signature(&Die { offset, ..unit.clone() }, entry));
                let first = all.next().filter(|first| all.all(|other| other == *first)).flatten();
                signatures.extend(first.map(|signature| (entry, signature)));
            }
        }
        signatures
    }

    fn functions_in(&self, unit: &Die, entries: &[u64]) -> HashMap<u64, Vec<UnitOffset>> {
        let mut found = HashMap::<_, Vec<_>>::new();
        let mut scan = || -> gimli::Result<()> {
            let mut cursor = unit.unit.entries_raw(None)?;
            while !cursor.is_empty() {
                let offset = cursor.next_offset();
                let Some(abbreviation) = cursor.read_abbreviation()? else { continue };
                if abbreviation.tag() != dw::DW_TAG_subprogram {
                    cursor.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
                for specification in abbreviation.attributes() {
                    let attribute = cursor.read_attribute(*specification)?;
                    if matches!(attribute.name(), dw::DW_AT_low_pc | dw::DW_AT_ranges)
                        && let Some(entry) = first_address(self.dwarf_of(unit), &unit.unit, attribute.value())
                        && entries.contains(&entry)
                    {
                        found.entry(entry).or_default().push(offset);
                    }
                }
            }
            Ok(())
        };
        // A damaged unit gives what it can.
        scan().ok();
        found
    }

    /// Whether the unit that declares `function` was built with more than line tables, which name no parameters.
    fn is_fully_described(&mut self, function: &Die) -> bool {
        if self.holder_of(function, dw::DW_AT_prototyped).is_some() || self.type_of(function).is_some() {
            return true;
        }
        let unit = self.holder_of(function, dw::DW_AT_name).unwrap_or_else(|| function.clone()).root();
        *self.typed_units.entry(unit.key()).or_insert_with(|| mentions_types(&unit))
    }

    /// A clone lists its `concrete` parameters in an order of its own, and may leave some out. Its origin has them all.
    fn in_source_order(&mut self, function: &Die, concrete: Vec<Die>) -> Vec<Die> {
        let mut origins = Vec::new();
        for parameter in &concrete {
            let Some(origin) = self.follow(parameter, dw::DW_AT_abstract_origin) else { return concrete };
            origins.push(origin.key());
        }
        let Some(origin) = self.follow(function, dw::DW_AT_abstract_origin) else { return concrete };
        let mut declared = parameters_of(&origin);
        if declared.is_empty() {
            return concrete;
        }
        for parameter in &mut declared {
            if let Some(index) = origins.iter().position(|&origin| origin == parameter.key()) {
                *parameter = concrete[index].clone();
            }
        }
        declared
    }

    fn signature(&mut self, function: &Die, entry: u64) -> Option<Signature> {
        let mut types = TypeReader::new();
        let concrete = parameters_of(function);
        if concrete.is_empty() && !self.is_fully_described(function) {
            return None;
        }
        let all = self.in_source_order(function, concrete);
        let parameter = |die: &Die| Parameter {
            name: self.name_of(die).unwrap_or_default(),
            kind: types.type_of(self, die),
            location: self.location_of(die, entry),
        };
        let parameters = all.iter().map(parameter).collect();
        let convention = self.holder_of(function, dw::DW_AT_calling_convention);
        let is_rewritten = convention.and_then(|die| die.attribute(dw::DW_AT_calling_convention))
            == Some(AttributeValue::CallingConvention(dw::DW_CC_nocall));
        let result = Some(types.type_of(self, function)).filter(|&kind| kind != OPAQUE && !is_rewritten);
        let result_name = self.type_of(function).and_then(|kind| self.name_of(&kind));
        let producer = self.text(&function.root(), dw::DW_AT_producer).unwrap_or_default();
        Some(Signature {
            parameters,
            result,
            may_drop_result: !producer.starts_with("GNU "),
            returns_future: result_name.is_some_and(|name| is_future(&name)),
            frame_base: frame_base(function),
            types: types.finish(self),
        })
    }
}

fn is_future(type_name: &str) -> bool {
    // rustc puts `dyn Future + Send` in parentheses.
    let inner = type_name.trim_start_matches("Pin<alloc::boxed::Box<").trim_start_matches('(');
    ["{async_fn_env#", "{async_block_env#", "dyn core::future::future::Future<"]
        .iter()
        .any(|start| inner.starts_with(start))
}

fn mentions_types(unit: &Die) -> bool {
    let mut entries = unit.unit.entries();
    while let Ok(Some(entry)) = entries.next_dfs() {
        if entry.attr_value(dw::DW_AT_type).is_some() {
            return true;
        }
    }
    false
}

fn parameters_of(function: &Die) -> Vec<Die> {
    let unpack = |die: Die| match die.tag() {
        Some(dw::DW_TAG_formal_parameter) => vec![die],
        Some(dw::DW_TAG_GNU_formal_parameter_pack) => die.children(MOST_CHILDREN),
        _ => Vec::new(),
    };
    function.children(MOST_CHILDREN).into_iter().flat_map(unpack).collect()
}

#[cfg(test)]
mod tests {
    use super::is_future;

    #[test]
    fn a_boxed_future_is_one() {
        assert!(is_future(
            "Pin<alloc::boxed::Box<(dyn core::future::future::Future<Output=()> + core::marker::Send)>>"
        ));
    }

    #[test]
    fn a_handle_to_a_running_future_is_none() {
        assert!(!is_future("JoinHandle<shop::login::{async_fn_env#0}>"));
    }
}
