//! One pass over DWARF that notes every function, scope and inlined copy. Names are put together afterwards, since
//! link-time optimisation lets an entry refer to any unit, even a later one.

use std::collections::HashSet;

use gimli::{Abbreviation, AttributeValue, DwLang, Dwarf, EntriesRaw, Unit, UnitType, constants as dw};

use super::language::{Language, language_of};
use crate::elf::Reader;
use crate::files::units::{first_address, headers, open_unit};
use crate::module::Module;
use crate::names::{Name, cpp, rust};

/// An entry's offset in `.debug_info`, plus a multiple of `KEYS_PER_FILE` that tells its file.
pub(super) type Key = u64;
const KEYS_PER_FILE: Key = 1 << 40;
const MAIN: Key = 0;
const SUPPLEMENT: Key = KEYS_PER_FILE;

/// A place in a source file. Zero means unknown.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Position {
    line: u32,
    column: u32,
}

/// Bounds the chains of references, which a corrupt file can make circular.
const LONGEST_CHAIN: usize = 64;
const ASYNC_BODY: &str = "{async_fn#";

/// A function, or a namespace or type that may hold one.
struct Declaration<'a> {
    key: Key,
    scope: Option<Key>,
    /// The abstract instance or the declaration that this one completes.
    origin: Option<Key>,
    name: Option<&'a str>,
    raw: Option<&'a str>,
    position: Position,
    language: Language,
    is_artificial: bool,
}

/// One place where a function was inlined.
pub(super) struct InlinedCopy {
    pub of: Key,
    /// The function in whose source the call is, and where.
    pub caller: Key,
    pub position: Position,
    /// The function in whose code the copy is.
    pub holder: Key,
    pub holder_address: u64,
}

/// What a function's entries say about it, taken together.
pub(super) struct Identity<'a> {
    pub name: String,
    pub raw: Option<&'a str>,
    pub position: Position,
    pub language: Language,
    pub is_async_body: bool,
    pub is_coroutine_body: bool,
    pub is_artificial: bool,
}

#[derive(Default)]
pub(super) struct Index<'a> {
    /// Sorted by key.
    declarations: Vec<Declaration<'a>>,
    pub copies: Vec<InlinedCopy>,
    /// Linkers keep the DWARF of duplicate functions that they drop, and may point it at the copy that they keep.
    holder_addresses: HashSet<u64>,
}

/// What encloses the entry at hand.
#[derive(Clone, Copy, Default)]
struct Context {
    scope: Option<Key>,
    caller: Key,
    holder: Option<(Key, u64)>,
}

impl<'a> Index<'a> {
    /// Reads `dwarf`, which is the module's, and the files that it refers to.
    pub fn scan(module: &'a Module, dwarf: &Dwarf<Reader<'a>>) -> Self {
        let is_code = |address| module.code_at(address).is_some();
        let mut index = Self::default();
        let mut last_file = SUPPLEMENT;
        for (dwarf, file) in [(dwarf, MAIN)].into_iter().chain(dwarf.sup().map(|shared| (shared, SUPPLEMENT))) {
            let with_code = headers(dwarf).filter(|header| !matches!(header.type_(), UnitType::Type { .. }));
            // A damaged unit gives what it can, and the others are still worth reading.
            for unit in with_code.filter_map(|header| open_unit(dwarf, header)) {
                let Some(split) = unit.dwo_id.and_then(|id| module.files.split_unit(dwarf, id)) else {
                    index.scan_unit(&UnitReader { dwarf, unit: &unit, file }, &is_code).ok();
                    continue;
                };
                if let Some(unit) = split.open(&unit) {
                    last_file = last_file.wrapping_add(KEYS_PER_FILE);
                    index.scan_unit(&UnitReader { dwarf: &split.dwarf, unit: &unit, file: last_file }, &is_code).ok();
                }
            }
        }
        index.declarations.sort_by_key(|declaration| declaration.key);
        index
    }

    fn scan_unit(&mut self, reader: &UnitReader<'_, 'a>, is_code: &impl Fn(u64) -> bool) -> gimli::Result<()> {
        let mut language = Language::Other;
        let mut contexts: Vec<Context> = Vec::new();
        let mut entries = reader.unit.entries_raw(None)?;
        while !entries.is_empty() {
            let key = reader.key_of(entries.next_offset());
            let Some(abbreviation) = entries.read_abbreviation()? else {
                contexts.pop();
                continue;
            };
            let mut context = contexts.last().copied().unwrap_or_default();
            if is_of_interest(abbreviation) {
                let mut entry = Declaration::new(key, context.scope, language);
                let address = reader.read_attributes(&mut entries, abbreviation, &mut entry)?;
                match abbreviation.tag() {
                    dw::DW_TAG_compile_unit => language = entry.language,
                    dw::DW_TAG_inlined_subroutine => self.note_copy(&entry, &mut context),
                    _ => {
                        let address =
                            address.filter(|&address| is_code(address) && self.holder_addresses.insert(address));
                        context = Context { scope: Some(key), caller: key, holder: address.map(|at| (key, at)) };
                        self.declarations.push(entry);
                    }
                }
            } else {
                entries.skip_attributes(abbreviation.attributes())?;
            }
            if abbreviation.has_children() {
                contexts.push(context);
            }
        }
        Ok(())
    }

    fn note_copy(&mut self, entry: &Declaration, context: &mut Context) {
        if let (Some(of), Some((holder, holder_address))) = (entry.origin, context.holder) {
            let caller = context.caller;
            let position = entry.position;
            self.copies.push(InlinedCopy { of, caller, position, holder, holder_address });
            context.caller = of;
        }
    }

    pub fn async_bodies(&self) -> impl Iterator<Item = Key> {
        let bodies =
            self.declarations.iter().filter(|entry| entry.name.is_some_and(|name| name.starts_with(ASYNC_BODY)));
        bodies.map(|entry| entry.key)
    }

    /// Names the function at `key`, unless `is_worthwhile` turns down its mangled name.
    pub fn identify(&self, key: Key, is_worthwhile: impl Fn(&str) -> bool) -> Option<Identity<'a>> {
        let raw = self.origins(key).find_map(|entry| entry.raw);
        let named = self.origins(key).find(|entry| entry.name.is_some());
        let is_async_body = named.and_then(|entry| entry.name).is_some_and(|name| name.starts_with(ASYNC_BODY));
        let mangled = raw.filter(|raw| raw.starts_with("_Z") || raw.starts_with("_R"));
        if mangled.is_some_and(|raw| !is_worthwhile(raw)) {
            return None;
        }
        let demangled = mangled.map(Name::new).filter(|name| name.readable != name.origin);
        // Units shared through `dwz` state no language.
        let language = match (named.map_or(Language::Other, |entry| entry.language), &demangled) {
            (Language::Other, Some(name)) if name.is_rust => Language::Rust,
            (Language::Other, Some(_)) => Language::Cpp,
            (stated, _) => stated,
        };
        let is_coroutine_body = demangled.as_ref().is_some_and(|name| name.suffix.resumes);
        let mut name = match demangled {
            Some(name) => name.readable.into_owned(),
            None => self.qualified_name(named?, language),
        };
        if is_async_body && name.ends_with(rust::CLOSURE) {
            name.truncate(name.len() - rust::CLOSURE.len());
        }
        // An entry leaves out the line or the column that it shares with its origin.
        let line = self.origins(key).map(|entry| entry.position.line).find(|&line| line != 0).unwrap_or(0);
        let column = self.origins(key).map(|entry| entry.position.column).find(|&column| column != 0).unwrap_or(0);
        let is_artificial = self.origins(key).any(|entry| entry.is_artificial);
        Some(Identity {
            name,
            raw,
            position: Position { line, column },
            language,
            is_async_body,
            is_coroutine_body,
            is_artificial,
        })
    }

    /// gcc gives no mangled name to a function with internal linkage.
    fn qualified_name(&self, function: &Declaration<'a>, language: Language) -> String {
        let outwards = std::iter::successors(Some(function), |entry| {
            self.origins(entry.scope?).find(|scope| scope.name.is_some() || scope.origin.is_none())
        });
        // Neither C's nested functions nor Rust's `#[no_mangle]` ones have a path in their symbols.
        let depth = if matches!(language, Language::C | Language::Rust) { 1 } else { LONGEST_CHAIN };
        let mut segments: Vec<_> = outwards.take(depth).filter_map(|entry| entry.name).map(cpp::simplify).collect();
        segments.reverse();
        segments.join("::")
    }

    fn origins(&self, key: Key) -> impl Iterator<Item = &Declaration<'a>> {
        let find = |key: Key| Some(&self.declarations[self.declarations.binary_search_by_key(&key, |d| d.key).ok()?]);
        std::iter::successors(find(key), move |entry| find(entry.origin?)).take(LONGEST_CHAIN)
    }
}

impl Declaration<'_> {
    fn new(key: Key, scope: Option<Key>, language: Language) -> Self {
        let position = Position::default();
        Self { key, scope, origin: None, name: None, raw: None, position, language, is_artificial: false }
    }
}

/// Whether entries of this shape are a unit, a function, an inlined copy, or a scope that may hold a function.
fn is_of_interest(abbreviation: &Abbreviation) -> bool {
    match abbreviation.tag() {
        dw::DW_TAG_compile_unit | dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine => true,
        dw::DW_TAG_namespace | dw::DW_TAG_class_type | dw::DW_TAG_structure_type | dw::DW_TAG_union_type => {
            abbreviation.has_children()
        }
        _ => false,
    }
}

/// Reads the entries of one unit.
struct UnitReader<'unit, 'a> {
    dwarf: &'unit Dwarf<Reader<'a>>,
    unit: &'unit Unit<Reader<'a>>,
    /// The first key of the unit's file.
    file: Key,
}

impl<'a> UnitReader<'_, 'a> {
    fn key_of(&self, offset: gimli::UnitOffset) -> Key {
        self.file | self.unit.header.offset().0.wrapping_add(offset.0) as Key
    }

    /// Fills in `entry` from the attributes that come next. Gives the address of its code, if it is a function.
    fn read_attributes(
        &self,
        entries: &mut EntriesRaw<'_, Reader<'a>>,
        abbreviation: &Abbreviation,
        entry: &mut Declaration<'a>,
    ) -> gimli::Result<Option<u64>> {
        let string = |value| str::from_utf8(self.dwarf.attr_string(self.unit, value).ok()?.slice()).ok();
        let mut address = None;
        for specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(*specification)?;
            let number = || attribute.udata_value().unwrap_or(0) as u32;
            match attribute.name() {
                dw::DW_AT_name => entry.name = string(attribute.value()),
                dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => entry.raw = string(attribute.value()),
                dw::DW_AT_decl_line | dw::DW_AT_call_line => entry.position.line = number(),
                dw::DW_AT_decl_column | dw::DW_AT_call_column => entry.position.column = number(),
                dw::DW_AT_artificial => entry.is_artificial = true,
                dw::DW_AT_language => entry.language = language_of(DwLang(number() as u16)),
                dw::DW_AT_abstract_origin | dw::DW_AT_specification => entry.origin = self.referent(attribute.value()),
                dw::DW_AT_low_pc | dw::DW_AT_ranges if abbreviation.tag() == dw::DW_TAG_subprogram => {
                    address = first_address(self.dwarf, self.unit, attribute.value());
                }
                _ => {}
            }
        }
        Ok(address)
    }

    fn referent(&self, reference: AttributeValue<Reader<'a>>) -> Option<Key> {
        match reference {
            AttributeValue::UnitRef(offset) => Some(self.key_of(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(self.file | offset.0 as Key),
            AttributeValue::DebugInfoRefSup(offset) => Some(SUPPLEMENT | offset.0 as Key),
            _ => None,
        }
    }
}
