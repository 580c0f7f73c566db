//! How a parameter of each type is shown, and how a template reaches its fields.

use slowcall_symbols::{Field, Type, TypeId};
use slowcall_template::{Format, Found, Parameters, Read, Shape, Shown, Template};

use crate::signature::{Place, Signature};

/// Bounds the search through base classes and wrappers, which corrupt information can make circular.
const DEEPEST: usize = 8;
const MOST_FIELDS_SEARCHED: usize = 10_000;
const UNKNOWN: &str = "?";
const RECORD: &str = "{...}";

/// A value of some type in some place. `bits` are the first bit and the width of a bit-field.
#[derive(Clone)]
struct Typed {
    kind: TypeId,
    place: Place,
    bits: Option<(u64, u64)>,
}

impl Signature {
    /// The description of a call that has no template: `parse(path="a.csv", rows=3) = -1`.
    pub fn template(&self, function: &str, with_result: bool) -> Template {
        let name = function.rsplit("::").next().unwrap_or(function);
        let mut pieces = vec![Shown::Text(format!("{name}("))];
        for (index, (name, kind, place)) in self.parameters.iter().enumerate() {
            let (comma, equals) = (if index == 0 { "" } else { ", " }, if name.is_empty() { "" } else { "=" });
            pieces.push(Shown::Text(format!("{comma}{name}{equals}")));
            pieces.push(self.show(&Typed { kind: *kind, place: place.clone(), bits: None }));
        }
        pieces.push(Shown::Text(")".into()));
        if let Some((kind, place)) = self.result.as_ref().filter(|_| with_result) {
            pieces.extend([
                Shown::Text(" = ".into()),
                self.show(&Typed { kind: *kind, place: place.clone(), bits: None }),
            ]);
        }
        pieces.into_iter().collect()
    }

    fn show(&self, value: &Typed) -> Shown {
        self.try_show(value, DEEPEST).unwrap_or_else(|| Shown::Text(UNKNOWN.into()))
    }

    fn try_show(&self, value: &Typed, depth: usize) -> Option<Shown> {
        let number = |size: u64, format: Format| {
            let Some((first, width)) = value.bits else {
                let (value, mask) = value.place.scalar(size)?;
                return Some(Shown::Read(Read { mask, ..Read::new(value, Shape::Scalar) }, format));
            };
            let (value, mask) =
                value.place.scalar(first.checked_add(width)?.div_ceil(8).checked_next_power_of_two()?)?;
            let mask = u64::MAX.checked_shr(64 - width as u32)? << first << mask.trailing_zeros();
            Some(Shown::Read(Read { mask, ..Read::new(value, Shape::Scalar) }, format))
        };
        match &self.types[value.kind] {
            Type::Opaque => None,
            &Type::Integer { size, signed } => number(size, if signed { Format::Signed } else { Format::Unsigned }),
            Type::Bool => number(1, Format::Bool),
            &Type::Char(size) => number(size, Format::Char),
            &Type::Float(size) => number(size, Format::Float).filter(|_| size >= 4),
            Type::Enum { size, signed, names } => number(*size, Format::Enum { signed: *signed, names: names.clone() }),
            &Type::Pointer { to, is_reference: false } if self.types[to] == Type::Char(1) => text(&value.place, None),
            &Type::Pointer { to, is_reference } => {
                let target = Typed { kind: to, place: value.place.target(), bits: None };
                let shown = is_reference.then(|| self.try_show(&target, depth.checked_sub(1)?)).flatten();
                shown.filter(|shown| matches!(shown, Shown::Read(..))).or_else(|| number(8, Format::Hex))
            }
            &Type::Array { of, len } => match (&self.types[of], value.place.offset(0)) {
                (Type::Char(1), Place::Memory(address)) => {
                    let format = len.filter(|&len| len > 0).map_or(Format::Str, |len| Format::CharArray(len as usize));
                    Some(Shown::Read(Read::new(address, Shape::Text { length: None }), format))
                }
                _ => Some(Shown::Text(RECORD.into())),
            },
            Type::Record { name, .. } => self.show_record(name, value),
        }
    }

    /// The strings and slices of libstdc++ and of Rust are known by their names.
    fn show_record(&self, name: &str, value: &Typed) -> Option<Shown> {
        let field = |names: &[&str]| {
            self.search(value, true, &|field| names.contains(&field.name.as_str())).map(|field| field.place)
        };
        let is_pointer = |field: &Field| matches!(self.types[field.kind], Type::Pointer { .. });
        let pointer = || self.search(value, true, &is_pointer).map(|field| field.place);
        let length = || field(&["length", "len", "_M_string_length", "_M_len", "__size_", "__size"]);
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_string = ["&str", "&mut str", "&std::path::Path"].contains(&name)
            || starts(&["basic_string_view<char,", "alloc::boxed::Box<str,"])
            || (name == "String" && field(&["vec"]).is_some());
        if is_string {
            text(&pointer()?, Some(&length()?))
        } else if let Some(length) = field(&["_M_string_length"]).filter(|_| starts(&["basic_string<char,"])) {
            // clang may only declare the type of the field that holds the pointer.
            text(&field(&["_M_dataplus"])?, Some(&length))
        } else if starts(&["&[", "&mut [", "alloc::boxed::Box<["]) || (starts(&["Vec<"]) && field(&["buf"]).is_some()) {
            Some(Shown::Read(Read::new(length()?.scalar(8)?.0, Shape::Scalar), Format::Length))
        } else if starts(&["basic_string<char,"]) && self.fields(value.kind).is_none() && self.uses_libstdcxx_strings {
            text(&value.place, Some(&value.place.offset(8)))
        } else {
            Some(Shown::Text(RECORD.into()))
        }
    }

    fn fields(&self, kind: TypeId) -> Option<&[Field]> {
        if let Type::Record { fields, .. } = &self.types[kind] { fields.as_deref() } else { None }
    }

    /// The nearest field that passes a test, among a record's own, those it inherits, and with `is_deep` theirs.
    fn search(&self, record: &Typed, is_deep: bool, test: &dyn Fn(&Field) -> bool) -> Option<Typed> {
        let mut level = vec![(record.kind, 0u64)];
        for _ in 0..DEEPEST {
            let members = level.iter().flat_map(|&(kind, start)| {
                self.fields(kind).unwrap_or_default().iter().map(move |field| (field, start + field.bit_offset))
            });
            let members: Vec<_> = members.take(MOST_FIELDS_SEARCHED).collect();
            if let Some(&(field, start)) = members.iter().find(|(field, _)| test(field)) {
                let bits = field.bits.map(|width| (start % 8, width));
                return Some(Typed { kind: field.kind, place: record.place.offset(start / 8), bits });
            }
            let nested = members.into_iter().filter(|(field, _)| is_deep || field.name.is_empty());
            level = nested.map(|(field, start)| (field.kind, start)).collect();
        }
        None
    }

    fn member(&self, mut value: Typed, name: &str) -> Result<Typed, String> {
        for _ in 0..DEEPEST {
            let Type::Pointer { to, .. } = self.types[value.kind] else { break };
            value = Typed { kind: to, place: value.place.target(), bits: None };
        }
        self.search(&value, false, &|field| field.name == name).ok_or_else(|| match self.fields(value.kind) {
            Some(fields) => {
                let names: Vec<_> =
                    fields.iter().map(|field| field.name.as_str()).filter(|name| !name.is_empty()).take(12).collect();
                format!("there is no field `{name}`, but there are {}", names.join(", "))
            }
            None => format!(
                "the debug information has no fields for what comes before `{name}`; use an offset, as in [arg0+8]"
            ),
        })
    }
}

fn text(pointer: &Place, length: Option<&Place>) -> Option<Shown> {
    let length = match length {
        Some(length) => Some(length.scalar(8)?.0),
        None => None,
    };
    Some(Shown::Read(Read::new(pointer.scalar(8)?.0, Shape::Text { length }), Format::Str))
}

impl Parameters for Signature {
    fn find(&self, name: &str, fields: &[String]) -> Option<Result<Found, String>> {
        let parameter =
            self.parameters.iter().find(|(known, ..)| known == name).map(|(_, kind, place)| (*kind, place.clone()));
        let (kind, place) = parameter.or_else(|| self.result.clone().filter(|_| name == "ret"))?;
        let value = fields.iter().try_fold(Typed { kind, place, bits: None }, |value, name| self.member(value, name));
        Some(value.and_then(|value| {
            let shown = self
                .try_show(&value, DEEPEST)
                .ok_or("its place at entry is not known; the optimiser may have removed it")?;
            Ok(Found { shown, address: if let Place::Memory(address) = value.place { Some(address) } else { None } })
        }))
    }

    fn names(&self) -> Vec<&str> {
        self.parameters.iter().map(|(name, ..)| name.as_str()).filter(|name| !name.is_empty()).collect()
    }
}
