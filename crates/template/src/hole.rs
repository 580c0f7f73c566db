//! Parses a `{VALUE:TYPE|TRANSFORM}` hole, and checks that its parts suit each other.

use crate::cursor::Cursor;
use crate::read::low_bytes;
use crate::value::{self, Expression, RETURN, Root};
use crate::{Base, Format, Step, TemplateError, Transform, Value};

const TYPES: &str = "The types are i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, bool, hex, str, str(LENGTH), text, text(LENGTH) and bytes(LENGTH).";
pub(crate) const TRANSFORMS: &str =
    "`digits` is for a text, as in {arg0:str|digits}, and `pow2` for an integer, as in {arg1:u64|pow2}.";

/// Arguments from this one on are on the stack, where floating-point ones may be too.
const FIRST_STACK_ARG: u8 = 6;

/// A hole as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hole {
    /// With its braces, for messages.
    pub text: String,
    pub value: Expression,
    pub kind: Option<Type>,
    pub length: Option<Expression>,
    pub transform: Option<Transform>,
}

/// A TYPE.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub format: Format,
    /// How wide the outermost load is.
    pub bytes: u8,
}

impl Type {
    pub const LENGTH: Self = Self { format: Format::Signed, bytes: 4 };

    fn named(name: &str) -> Option<Self> {
        let (format, bytes) = match name {
            "i8" => (Format::Signed, 1),
            "i16" => (Format::Signed, 2),
            "i32" => (Format::Signed, 4),
            "i64" => (Format::Signed, 8),
            "u8" => (Format::Unsigned, 1),
            "u16" => (Format::Unsigned, 2),
            "u32" => (Format::Unsigned, 4),
            "u64" => (Format::Unsigned, 8),
            "f32" => (Format::Float, 4),
            "f64" => (Format::Float, 8),
            "bool" => (Format::Bool, 1),
            "hex" => (Format::Hex, 8),
            "str" => (Format::Str, 8),
            "text" => (Format::Unquoted, 8),
            "bytes" => (Format::Bytes, 8),
            _ => return None,
        };
        Some(Self { format, bytes })
    }

    pub fn mask(&self) -> u64 {
        low_bytes(self.bytes)
    }

    /// Makes `value` one of this type: narrows its outermost load, and takes a float from the right register.
    pub fn fit(&self, mut value: Value) -> Value {
        if value == Value::new(Base::Return) && self.format == Format::Float {
            value.base = Base::FloatReturn;
        }
        if let Some(outermost) = value.steps.iter_mut().rfind(|step| matches!(step, Step::Load { .. })) {
            *outermost = Step::Load { bytes: self.bytes };
        }
        value
    }
}

impl Transform {
    pub(crate) fn suits(self, format: &Format) -> bool {
        match self {
            Self::Digits => format.is_text(),
            Self::Pow2 => format.is_count(),
        }
    }
}

/// Parses from just after the opening brace, which is at `opening`, to just after the closing one.
pub(crate) fn parse(cursor: &mut Cursor, opening: usize) -> Result<Hole, TemplateError> {
    let start = cursor.skip_spaces();
    let mut value = value::parse(cursor)?;
    let (mut kind, mut length) = (None, None);
    if cursor.rest().starts_with(['}', '|']) {
        match (&value.root, &value.steps[..]) {
            (Root::Name { address_of: false, .. }, []) => {}
            (Root::Base(Base::Return), []) => value.root = Root::Name { path: vec![RETURN.into()], address_of: false },
            _ => {
                let help = format!("Write {{VALUE:TYPE}}, as in {{arg0:i32}}. {TYPES}");
                return Err(cursor.error(cursor.offset(), "the value has no type", help));
            }
        }
    } else {
        cursor.expect(":", "A hole is {VALUE:TYPE}, as in {[arg0+8]:str}. Write {{ for a literal brace.")?;
        let kind = kind.insert(word(cursor, "type", TYPES, Type::named)?);
        if kind.format.is_text() {
            length = parse_length(cursor)?;
        }
        if kind.format == Format::Bytes && length.is_none() {
            let help = "Give one, as in bytes(16) or bytes(arg2).";
            return Err(cursor.error(cursor.offset(), "`bytes` has no length", help));
        }
    }
    let transform = parse_transform(cursor, kind.as_ref())?;
    cursor.expect("}", "Close the hole after its type, as in {arg0:i32}.")?;
    if let Some(kind) = &kind {
        check_pairing(cursor, start, &value, kind)?;
    }
    Ok(Hole { text: cursor.since(opening).to_owned(), value, kind, length, transform })
}

fn word<T>(cursor: &mut Cursor, what: &str, help: &str, named: fn(&str) -> Option<T>) -> Result<T, TemplateError> {
    let start = cursor.skip_spaces();
    let name = cursor.take_while(|character| character.is_alphanumeric() || character == '_');
    named(name).ok_or_else(|| {
        let problem = if name.is_empty() { format!("expected a {what}") } else { format!("unknown {what} `{name}`") };
        cursor.error(start, problem, help)
    })
}

fn parse_transform(cursor: &mut Cursor, kind: Option<&Type>) -> Result<Option<Transform>, TemplateError> {
    let start = cursor.skip_spaces();
    if !cursor.eat("|") {
        return Ok(None);
    }
    let transform = word(cursor, "transform", TRANSFORMS, |name| match name {
        "digits" => Some(Transform::Digits),
        "pow2" => Some(Transform::Pow2),
        _ => None,
    })?;
    if kind.is_some_and(|kind| !transform.suits(&kind.format)) {
        return Err(cursor.error(start, "the transform does not suit the type", TRANSFORMS));
    }
    Ok(Some(transform))
}

fn parse_length(cursor: &mut Cursor) -> Result<Option<Expression>, TemplateError> {
    cursor.skip_spaces();
    if !cursor.eat("(") {
        return Ok(None);
    }
    let start = cursor.skip_spaces();
    let length = value::parse(cursor)?;
    cursor.expect(")", "Close the length, as in {arg1:str(arg2)}.")?;
    if let (Root::Base(Base::Constant(constant)), []) = (&length.root, &length.steps[..])
        && i32::try_from(constant.cast_signed()).is_err()
    {
        return Err(cursor.error(start, "the length is too large", "A length is a signed 32-bit number."));
    }
    check_pairing(cursor, start, &length, &Type::LENGTH)?;
    Ok(Some(length))
}

/// Refuses a pairing that could only print a meaningless number.
fn check_pairing(cursor: &Cursor, start: usize, value: &Expression, kind: &Type) -> Result<(), TemplateError> {
    let float = kind.format == Format::Float;
    match (&value.root, &value.steps[..]) {
        (Root::Base(Base::FloatArg(_)), []) if float || kind.format == Format::Hex => Ok(()),
        (Root::Base(Base::FloatArg(_)), _) => {
            let help = "Show it as f32, f64 or hex, with no offset. Integers and pointers are arg0, arg1, ...";
            Err(cursor.error(start, "a floating-point argument is not an integer or a pointer", help))
        }
        (Root::Base(Base::Return | Base::Arg(FIRST_STACK_ARG..)) | Root::Name { address_of: false, .. }, [])
        | (_, [.., Step::Load { .. }]) => Ok(()),
        _ if float => {
            let help = "Floating-point arguments are farg0, farg1, ..., counted apart from the others. \
                        One in memory is written {[arg0+8]:f64}.";
            Err(cursor.error(start, "this value is an integer, not a floating-point number", help))
        }
        (Root::Base(Base::Errno), _) if kind.format.is_text() => {
            Err(cursor.error(start, "`errno` is a number, not a pointer", "Write {errno:i32}."))
        }
        _ => Ok(()),
    }
}
