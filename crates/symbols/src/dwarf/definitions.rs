//! Finds the definition of a C++ class that a unit only declares.
//!
//! To save room, a compiler describes a class only in the units that have its constructor or its virtual table. The
//! language gives one name one definition, so any unit's will do.

use std::collections::{HashMap, HashSet};

use gimli::{AttributeValue, constants as dw};

use super::info::{DebugInfo, Die, DieKey};
use super::language::{Language, language_of};

/// Searching more of `.debug_info` would delay the start. A unit that has a declaration is searched wherever it lies.
const MOST_BYTES_SEARCHED: usize = 32 << 20;

const TEMPLATE_PARAMETERS: [gimli::DwTag; 3] =
    [dw::DW_TAG_template_type_parameter, dw::DW_TAG_template_value_parameter, dw::DW_TAG_GNU_template_parameter_pack];

/// The classes of the units that have been searched. Names are qualified.
#[derive(Default)]
pub(super) struct Definitions {
    /// By the keys of their roots.
    searched_units: HashSet<DieKey>,
    has_searched_module: bool,
    /// With `-gsimple-template-names`, all instances of a template have one name, which so proves nothing.
    are_names_ambiguous: bool,
    declared: HashMap<DieKey, String>,
    defined: HashMap<String, Die>,
}

impl DebugInfo {
    /// The definition of a declared class, or with a `suffix` such as `::node`, of a class inside it.
    pub(super) fn definition_of(&mut self, declaration: &Die, suffix: &str) -> Option<Die> {
        self.search_unit(&declaration.root());
        let name = format!("{}{suffix}", self.definitions.declared.get(&declaration.key())?);
        if !self.definitions.defined.contains_key(&name) && !self.definitions.has_searched_module {
            self.definitions.has_searched_module = true;
            for unit in self.first_units(MOST_BYTES_SEARCHED) {
                self.search_unit(&unit);
            }
        }
        self.definitions.defined.get(&name).filter(|_| !self.definitions.are_names_ambiguous).cloned()
    }

    fn search_unit(&mut self, root: &Die) {
        let Some(AttributeValue::Language(code)) = root.attribute(dw::DW_AT_language) else { return };
        if language_of(code) == Language::Cpp && self.definitions.searched_units.insert(root.key()) {
            // A damaged unit gives what it can.
            self.note_classes(root).ok();
        }
    }

    fn note_classes(&mut self, root: &Die) -> gimli::Result<()> {
        let mut cursor = root.unit.entries_raw(None)?;
        // The qualified name of the innermost scope, and the length that it had outside each open one.
        let mut name = String::new();
        let mut scopes = Vec::new();
        while !cursor.is_empty() {
            let depth = cursor.next_depth();
            let offset = cursor.next_offset();
            let Some(abbreviation) = cursor.read_abbreviation()? else { continue };
            cursor.skip_attributes(abbreviation.attributes())?;
            // What is in a function or in an anonymous scope is deeper than the named scopes, and belongs to its unit.
            let Some(outer) = usize::try_from(depth - 1).ok().filter(|&outer| outer <= scopes.len()) else { continue };
            name.truncate(scopes.get(outer).copied().unwrap_or(name.len()));
            scopes.truncate(outer);
            self.definitions.are_names_ambiguous |=
                TEMPLATE_PARAMETERS.contains(&abbreviation.tag()) && !name.ends_with('>');
            let is_class =
                matches!(abbreviation.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type);
            if !is_class && abbreviation.tag() != dw::DW_TAG_namespace {
                continue;
            }
            let die = Die { offset, ..root.clone() };
            let Some(own_name) = self.text(&die, dw::DW_AT_name) else { continue };
            scopes.push(name.len());
            name.extend(["::", &own_name]);
            let has_size = abbreviation.attributes().iter().any(|attribute| attribute.name() == dw::DW_AT_byte_size);
            if is_class && !has_size {
                self.definitions.declared.insert(die.key(), name.clone());
            } else if is_class && !self.definitions.defined.contains_key(&name) {
                self.definitions.defined.insert(name.clone(), die);
            }
        }
        Ok(())
    }
}
