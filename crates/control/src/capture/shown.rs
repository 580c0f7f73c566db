//! How a parameter of each type is shown, and how a template reaches its fields.

use slowcall_symbols::{Field, Type, TypeId};
use slowcall_template::{Format, Found, Parameters, Read, Shape, Shown, Value};

use super::Signature;
use super::place::Place;

/// Bounds the search through base classes and wrappers, which corrupt information can make circular.
pub(super) const DEEPEST: usize = 8;
const MOST_FIELDS_SEARCHED: usize = 10_000;
const MOST_FIELDS_LISTED: usize = 12;
pub(super) const RECORD: &str = "{...}";

/// A value of some type in some place.
#[derive(Clone)]
pub(super) struct Typed {
    pub kind: TypeId,
    pub place: Place,
    /// The first bit and the width of a bit-field.
    pub bits: Option<(u64, u64)>,
}

impl Typed {
    pub fn new(kind: TypeId, place: Place) -> Self {
        Self { kind, place, bits: None }
    }

    /// A field that starts this many bits into it.
    pub fn part(&self, field: &Field, start: u64) -> Self {
        let bits = field.bits.map(|width| (start % 8, width));
        Self { kind: field.kind, place: self.place.offset(start / 8), bits }
    }

    /// It as a number of this many bytes, or of its own width if it is a bit-field.
    fn number(&self, size: u64, format: Format) -> Option<Shown> {
        let (value, mask) = match self.bits {
            None => self.place.scalar(size)?,
            Some((first, width)) => {
                let size = first.checked_add(width)?.div_ceil(8).checked_next_power_of_two()?;
                let (value, bytes) = self.place.scalar(size)?;
                (value, u64::MAX.checked_shr(64 - width as u32)? << first << bytes.trailing_zeros())
            }
        };
        Some(Shown::Read(Read { mask, ..Read::new(value, Shape::Scalar) }, format))
    }
}

/// Which fields of a record are searched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Its own, and those of its base classes and anonymous members.
    Members,
    /// Also the fields of its fields.
    Nested,
}

impl Signature {
    /// How a value is shown, if it can be read. Up to `depth` references are followed.
    pub(super) fn show(&self, value: &Typed, depth: usize) -> Option<Shown> {
        match &self.types[value.kind] {
            Type::Opaque => None,
            &Type::Integer { size, signed: true } => value.number(size, Format::Signed),
            &Type::Integer { size, signed: false } => value.number(size, Format::Unsigned),
            Type::Bool => value.number(1, Format::Bool),
            &Type::Char(size) => value.number(size, Format::Char),
            &Type::Float(size) => value.number(size, Format::Float).filter(|_| size >= 4),
            &Type::Enum { size, signed, ref names } => {
                value.number(size, Format::Enum { signed, names: names.clone() })
            }
            &Type::Pointer { to, is_reference: false } if self.types[to] == Type::Char(1) => {
                Some(text(value.place.as_word()?, None))
            }
            Type::Pointer { is_reference: false, .. } => value.number(8, Format::Hex),
            &Type::Pointer { to, is_reference: true } => {
                let referent = Typed::new(to, value.place.pointee());
                let shown = depth.checked_sub(1).and_then(|depth| self.show(&referent, depth));
                shown.filter(|shown| matches!(shown, Shown::Read(..))).or_else(|| value.number(8, Format::Hex))
            }
            &Type::Array { of, len } => match (&self.types[of], value.place.offset(0)) {
                (Type::Char(1), Place::Memory(address)) => {
                    let format = len.filter(|&len| len > 0).map_or(Format::Str, |len| Format::CharArray(len as usize));
                    Some(Shown::Read(Read::new(address, Shape::Text { length: None }), format))
                }
                _ => Some(Shown::Text(RECORD.into())),
            },
            Type::Record { name, .. } => self.show_container(name, value),
        }
    }

    pub(super) fn fields(&self, kind: TypeId) -> Option<&[Field]> {
        if let Type::Record { fields, .. } = &self.types[kind] { fields.as_deref() } else { None }
    }

    /// The nearest field that passes a test.
    pub(super) fn search(&self, record: &Typed, reach: Reach, test: &dyn Fn(&Field) -> bool) -> Option<Typed> {
        let mut level = vec![(record.kind, 0u64)];
        for _ in 0..DEEPEST {
            let members = level.iter().flat_map(|&(kind, start)| {
                self.fields(kind).unwrap_or_default().iter().map(move |field| (field, start + field.bit_offset))
            });
            let members: Vec<_> = members.take(MOST_FIELDS_SEARCHED).collect();
            if let Some(&(field, start)) = members.iter().find(|(field, _)| test(field)) {
                return Some(record.part(field, start));
            }
            let nested = members.into_iter().filter(|(field, _)| reach == Reach::Nested || field.name.is_empty());
            level = nested.map(|(field, start)| (field.kind, start)).collect();
        }
        None
    }

    fn member(&self, mut value: Typed, name: &str) -> Result<Typed, String> {
        for _ in 0..DEEPEST {
            let Type::Pointer { to, .. } = self.types[value.kind] else { break };
            value = Typed::new(to, value.place.pointee());
        }
        self.search(&value, Reach::Members, &|field| field.name == name).ok_or_else(|| match self.fields(value.kind) {
            Some(fields) => {
                let names: Vec<_> = fields
                    .iter()
                    .map(|field| field.name.as_str())
                    .filter(|name| !name.is_empty())
                    .take(MOST_FIELDS_LISTED)
                    .collect();
                format!("there is no field `{name}`, but there are {}", names.join(", "))
            }
            None => format!(
                "the debug information has no fields for what comes before `{name}`; use an offset, as in [arg0+8]"
            ),
        })
    }

    fn follow(&self, mut value: Typed, fields: &[String]) -> Result<Found, String> {
        for name in fields {
            value = self.member(value, name)?;
        }
        let shown =
            self.show(&value, DEEPEST).ok_or("its place at entry is not known; the optimiser may have removed it")?;
        let address = if let Place::Memory(address) = value.place { Some(address) } else { None };
        Ok(Found { shown, address })
    }
}

pub(super) fn text(pointer: Value, length: Option<Value>) -> Shown {
    Shown::Read(Read::new(pointer, Shape::Text { length }), Format::Str)
}

impl Parameters for Signature {
    fn find(&self, name: &str, fields: &[String]) -> Option<Result<Found, String>> {
        let (kind, place) = match self.parameters.iter().find(|parameter| parameter.name == name) {
            Some(parameter) => (parameter.kind, parameter.place.clone()),
            None if name == "ret" => self.result.clone()?,
            None => return None,
        };
        Some(self.follow(Typed::new(kind, place), fields))
    }

    fn names(&self) -> Vec<&str> {
        self.parameters.iter().map(|parameter| parameter.name.as_str()).filter(|name| !name.is_empty()).collect()
    }
}
