//! Types, copied out of DWARF as far as a template could reach.

use std::collections::{HashMap, VecDeque};

use gimli::{AttributeValue, constants as dw};

use super::info::{DebugInfo, Die, DieKey, LONGEST_CHAIN};

/// Types are read breadth first, so those that this leaves out are the furthest from any parameter.
const MOST_TYPES: usize = 1500;
const MOST_MEMBERS: usize = 4096;

/// An index into [`Signature::types`](super::Signature::types).
pub type TypeId = usize;
/// The first type of every signature.
pub(super) const OPAQUE: TypeId = 0;

/// A type without its typedefs and qualifiers. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// `void`, a function, or something that was not read.
    Opaque,
    /// An integer.
    Integer {
        /// Its size.
        size: u64,
        /// Whether it can be negative.
        signed: bool,
    },
    /// A boolean of one byte.
    Bool,
    /// A character of this size.
    Char(u64),
    /// A floating-point number of this size.
    Float(u64),
    /// An enumeration without data.
    Enum {
        /// Its size.
        size: u64,
        /// Whether it can be negative.
        signed: bool,
        /// Each enumerator's number and name.
        names: Vec<(u64, String)>,
    },
    /// A pointer.
    Pointer {
        /// What it points at.
        to: TypeId,
        /// Whether it is a reference, which stands for its target.
        is_reference: bool,
    },
    /// An array with one dimension.
    Array {
        /// Its element.
        of: TypeId,
        /// Its length, if that is fixed.
        len: Option<u64>,
    },
    /// A struct, class or union.
    Record {
        /// Its name, without its namespace.
        name: String,
        /// Its fields, or `None` if it is only declared.
        fields: Option<Vec<Field>>,
        /// Its size, if that is known.
        size: Option<u64>,
        /// Whether its fields share their bytes.
        is_union: bool,
    },
}

/// A member of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Empty for a base class or an anonymous member, whose own fields count as the record's.
    pub name: String,
    /// Where it starts, in bits.
    pub bit_offset: u64,
    /// Its width, if it is a bit-field.
    pub bits: Option<u64>,
    /// Its type.
    pub kind: TypeId,
}

/// Numbers the types of one signature, and reads them.
pub(super) struct TypeReader {
    types: Vec<Type>,
    ids: HashMap<DieKey, TypeId>,
    unread: VecDeque<(TypeId, Die)>,
}

impl TypeReader {
    pub fn new() -> Self {
        Self { types: vec![Type::Opaque], ids: HashMap::new(), unread: VecDeque::new() }
    }

    /// The type of an entry, to be read by [`TypeReader::finish`].
    pub fn type_of(&mut self, info: &mut DebugInfo, die: &Die) -> TypeId {
        let is_transparent = |die: &Die| {
            use dw::{
                DW_TAG_atomic_type, DW_TAG_const_type, DW_TAG_restrict_type, DW_TAG_typedef, DW_TAG_volatile_type,
            };
            let tags =
                [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type, DW_TAG_atomic_type];
            die.tag().is_some_and(|tag| tags.contains(&tag))
        };
        let mut chain = std::iter::successors(Some(die.clone()), |die| info.type_of(die)).skip(1).take(LONGEST_CHAIN);
        chain.find(|die| !is_transparent(die)).map_or(OPAQUE, |die| self.id_of(die))
    }

    fn id_of(&mut self, die: Die) -> TypeId {
        *self.ids.entry(die.key()).or_insert_with(|| {
            self.unread.push_back((self.types.len(), die));
            self.types.push(Type::Opaque);
            self.types.len() - 1
        })
    }

    pub fn finish(mut self, info: &mut DebugInfo) -> Vec<Type> {
        while let Some((id, die)) = self.unread.pop_front().filter(|&(id, _)| id < MOST_TYPES) {
            self.types[id] = self.read(info, &die).unwrap_or(Type::Opaque);
        }
        self.types
    }

    fn read(&mut self, info: &mut DebugInfo, die: &Die) -> Option<Type> {
        let size = die.number(dw::DW_AT_byte_size);
        Some(match die.tag()? {
            dw::DW_TAG_base_type => match (encoding(die)?, size?) {
                (dw::DW_ATE_boolean, 1) => Type::Bool,
                (dw::DW_ATE_float, size) => Type::Float(size),
                (dw::DW_ATE_UTF, size) => Type::Char(size),
                // `int8_t` and `uint8_t` are numbers.
                (_, 1) if info.name_of(die).as_deref() == Some("char") => Type::Char(1),
                (dw::DW_ATE_signed | dw::DW_ATE_signed_char, size) => Type::Integer { size, signed: true },
                (dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char, size) => Type::Integer { size, signed: false },
                _ => return None,
            },
            dw::DW_TAG_enumeration_type => {
                let enumerator = |die: &Die| Some((die.number(dw::DW_AT_const_value)?, info.name_of(die)?));
                let names: Vec<_> = die.children(MOST_MEMBERS).iter().filter_map(enumerator).collect();
                let mut bases = std::iter::successors(Some(die.clone()), |die| info.type_of(die)).take(LONGEST_CHAIN);
                let signed =
                    matches!(bases.find_map(|die| encoding(&die)), Some(dw::DW_ATE_signed | dw::DW_ATE_signed_char));
                Type::Enum { size: size?, signed, names }
            }
            dw::DW_TAG_pointer_type => {
                let is_reference = info.name_of(die).is_some_and(|name| name.starts_with('&'));
                Type::Pointer { to: self.type_of(info, die), is_reference }
            }
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                Type::Pointer { to: self.type_of(info, die), is_reference: true }
            }
            dw::DW_TAG_array_type => {
                let [range] = &die.children(2)[..] else { return None };
                let len = range.number(dw::DW_AT_count).or_else(|| range.number(dw::DW_AT_upper_bound)?.checked_add(1));
                Type::Array { of: self.type_of(info, die), len }
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => self.record(info, die),
            _ => return None,
        })
    }

    fn record(&mut self, info: &mut DebugInfo, die: &Die) -> Type {
        let name = info.name_of(die).unwrap_or_default();
        let is_union = die.tag() == Some(dw::DW_TAG_union_type);
        let is_defined = die.attribute(dw::DW_AT_byte_size).is_some();
        let definition = if is_defined { Some(die.clone()) } else { info.definition_of(die, "") };
        let size = definition.as_ref().and_then(|die| die.number(dw::DW_AT_byte_size));
        let fields = match definition {
            Some(die) => {
                Some(die.children(MOST_MEMBERS).iter().filter_map(|member| self.field(info, member)).collect())
            }
            None if name.starts_with("basic_string<") => self.libcxx_string_fields(info, die),
            None => None,
        };
        Type::Record { name, fields, size, is_union }
    }

    /// clang only declares libc++'s string, but defines the type of its first field wherever inline code uses that.
    fn libcxx_string_fields(&mut self, info: &mut DebugInfo, string: &Die) -> Option<Vec<Field>> {
        let kind = self.id_of(info.definition_of(string, "::__rep")?);
        Some(vec![Field { name: "__rep_".into(), bit_offset: 0, bits: None, kind }])
    }

    fn field(&mut self, info: &mut DebugInfo, die: &Die) -> Option<Field> {
        let is_static = die.attribute(dw::DW_AT_declaration).is_some();
        if is_static || !matches!(die.tag()?, dw::DW_TAG_member | dw::DW_TAG_inheritance) {
            return None;
        }
        // A virtual base's place is an expression, and is left out.
        let bytes = die.attribute(dw::DW_AT_data_member_location).map_or(Some(0), |value| value.udata_value())?;
        let bits = die.number(dw::DW_AT_bit_size);
        let within = match die.number(dw::DW_AT_bit_offset) {
            // Before DWARF 5 it is counted from the top of the storage unit.
            Some(from_top) => {
                die.number(dw::DW_AT_byte_size)?.checked_mul(8)?.checked_sub(from_top.checked_add(bits?)?)?
            }
            None => die.number(dw::DW_AT_data_bit_offset).unwrap_or(0),
        };
        let bit_offset = bytes.checked_mul(8)?.checked_add(within).filter(|&offset| offset < 1 << 48)?;
        Some(Field { name: info.name_of(die).unwrap_or_default(), bit_offset, bits, kind: self.type_of(info, die) })
    }
}

fn encoding(die: &Die) -> Option<gimli::DwAte> {
    if let AttributeValue::Encoding(encoding) = die.attribute(dw::DW_AT_encoding)? { Some(encoding) } else { None }
}
