//! Gives the names in a hole their meaning for one function.

use crate::hole::{Hole, TRANSFORMS, Type};
use crate::value::{Expression, Root};
use crate::{Format, MAX_STEPS, Read, Shape, Step, Value};

/// What debug information knows of the arguments at one entry.
pub trait Parameters {
    /// Looks up the parameter `name`, or `ret`, and follows `fields` from it, through pointers too.
    ///
    /// `None` means that there is no such parameter. An error says what is wrong and gives the way out.
    fn find(&self, name: &str, fields: &[String]) -> Option<Result<Found, String>>;

    /// The names of the parameters, in order.
    fn names(&self) -> Vec<&str>;
}

/// A parameter or a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// How it appears when no type is asked for.
    pub shown: Shown,
    /// Where it is, if it is in memory.
    pub address: Option<Value>,
}

/// What stands in a hole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shown {
    /// Something that is captured from each call.
    Read(Read, Format),
    /// The same text for every call.
    Text(String),
}

impl Hole {
    pub fn has_names(&self) -> bool {
        std::iter::once(&self.value).chain(&self.length).any(|value| matches!(value.root, Root::Name { .. }))
    }

    pub fn bind(&self, parameters: Option<&dyn Parameters>) -> Result<Shown, String> {
        let mut shown = match &self.kind {
            Some(kind) => {
                let (mut read, format) = typed(&self.value, kind, parameters)?;
                if let Some(length) = &self.length {
                    let length = bind_length(length, parameters)?;
                    let is_binary = kind.format == Format::Bytes;
                    read.shape = if is_binary { Shape::Bytes { length } } else { Shape::Text { length: Some(length) } };
                }
                Shown::Read(read, format)
            }
            None => find(&self.value, parameters)?.ok_or_else(|| no_parameter(&self.value, parameters))?.shown,
        };
        match &mut shown {
            Shown::Read(read, _) if read.values().any(|value| value.steps.len() > MAX_STEPS) => {
                Err(format!("it takes more than {MAX_STEPS} loads and offsets; start nearer to the data"))
            }
            Shown::Read(read, format) if self.transform.is_none_or(|transform| transform.suits(format)) => {
                read.transform = self.transform;
                Ok(shown)
            }
            Shown::Text(_) if self.transform.is_none() => Ok(shown),
            _ => Err(format!("the transform does not suit its type: {}", TRANSFORMS.trim_end_matches('.'))),
        }
    }
}

fn find(value: &Expression, parameters: Option<&dyn Parameters>) -> Result<Option<Found>, String> {
    let Root::Name { path, .. } = &value.root else { return Ok(None) };
    parameters.and_then(|parameters| parameters.find(&path[0], &path[1..])).transpose()
}

fn no_parameter(value: &Expression, parameters: Option<&dyn Parameters>) -> String {
    let global = match value.without_parameters() {
        Some(_) => "; a global needs a type, as in {name:i32}",
        None => "",
    };
    match parameters.map(Parameters::names) {
        None => format!("there is no debug information; build with -g, or write it as in {{[arg0+8]:str}}{global}"),
        Some(names) if names.is_empty() => format!("the function has no named parameters{global}"),
        Some(names) => format!("the function has no such parameter, only {}{global}", names.join(", ")),
    }
}

fn bind_length(length: &Expression, parameters: Option<&dyn Parameters>) -> Result<Value, String> {
    let (read, _) = typed(length, &Type::LENGTH, parameters)?;
    if read.mask & 1 == 0 || read.mask.count_ones() % 8 != 0 {
        return Err("its length is packed among other fields, where it can't be read; give a fixed length".into());
    }
    Ok(read.value)
}

fn typed(value: &Expression, kind: &Type, parameters: Option<&dyn Parameters>) -> Result<(Read, Format), String> {
    let raw = |value| {
        let shape = if kind.format.is_text() { Shape::Text { length: None } } else { Shape::Scalar };
        (Read { mask: kind.mask(), ..Read::new(value, shape) }, kind.format.clone())
    };
    let Some(found) = find(value, parameters)? else {
        return Ok(raw(kind.fit(value.without_parameters().ok_or_else(|| no_parameter(value, parameters))?)));
    };
    let root = match (&value.root, found.shown) {
        (Root::Name { address_of: true, .. }, _) => {
            found.address.ok_or("it is passed in a register or on the stack, and has no address; leave out the `&`")?
        }
        (_, Shown::Read(read, format)) if value.steps.is_empty() => return converted(read, format, kind),
        (_, Shown::Read(read, format))
            if read.mask == u64::MAX && !matches!(format, Format::Float | Format::Length) =>
        {
            read.value
        }
        (_, Shown::Read(..)) => return Err("only a pointer or a 64-bit integer takes offsets and loads".into()),
        (_, Shown::Text(_)) => return Err("it is not a number, a pointer or a text; name one of its fields".into()),
    };
    // The loads that lead to a parameter's field keep their own widths.
    let loads = value.steps.iter().any(|step| matches!(step, Step::Load { .. }));
    Ok(raw(if loads { kind.fit(value.starting_from(root)) } else { value.starting_from(root) }))
}

/// Shows a parameter or a field as another type, but never with more bits than it has.
fn converted(mut read: Read, natural: Format, kind: &Type) -> Result<(Read, Format), String> {
    let (width, asked) = (read.mask.count_ones(), kind.mask().count_ones());
    let format = match (&natural, &kind.format) {
        (Format::Float, Format::Float) | (Format::CharArray(_), Format::Str) => return Ok((read, natural)),
        (_, Format::Hex) => Format::Hex,
        (Format::Float, _) => return Err("it is a floating-point number; leave the type out".into()),
        (_, Format::Float) => return Err("it is not a floating-point number; leave the type out".into()),
        (_, Format::Str | Format::Unquoted | Format::Bytes) if natural.is_text() => {
            return Ok((read, kind.format.clone()));
        }
        (Format::Hex | Format::Signed | Format::Unsigned, Format::Str | Format::Unquoted | Format::Bytes)
            if width == 64 =>
        {
            return Ok((Read::new(read.value, Shape::Text { length: None }), kind.format.clone()));
        }
        (_, Format::Str | Format::Unquoted | Format::Bytes) => {
            return Err("it is not a pointer; leave the type out".into());
        }
        (_, Format::Bool) => Format::Bool,
        (Format::Signed | Format::Enum { signed: true, .. }, _) if width < asked => Format::Signed,
        _ if width < asked => Format::Unsigned,
        (_, format) => {
            read.mask &= kind.mask() << read.mask.trailing_zeros();
            format.clone()
        }
    };
    Ok((Read { shape: Shape::Scalar, ..read }, format))
}
