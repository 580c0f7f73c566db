//! Parses a `{VALUE:TYPE}` hole, and checks that the value suits the type.

use crate::cursor::Cursor;
use crate::{Base, Read, Shape, Step, TemplateError, Value, value};

const TYPES: &str =
    "The types are i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, bool, hex, str, str(LENGTH) and bytes(LENGTH).";

/// Arguments from this one on are on the stack, where floating-point ones may be too.
const FIRST_STACK_ARG: u8 = 6;

/// How a captured value is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Signed { bytes: u8 },
    Unsigned { bytes: u8 },
    F32,
    F64,
    Bool,
    Hex,
    Str,
    Bytes,
}

impl Type {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "i8" => Self::Signed { bytes: 1 },
            "i16" => Self::Signed { bytes: 2 },
            "i32" => Self::Signed { bytes: 4 },
            "i64" => Self::Signed { bytes: 8 },
            "u8" => Self::Unsigned { bytes: 1 },
            "u16" => Self::Unsigned { bytes: 2 },
            "u32" => Self::Unsigned { bytes: 4 },
            "u64" => Self::Unsigned { bytes: 8 },
            "f32" => Self::F32,
            "f64" => Self::F64,
            "bool" => Self::Bool,
            "hex" => Self::Hex,
            "str" => Self::Str,
            "bytes" => Self::Bytes,
            _ => return None,
        })
    }

    /// How wide the outermost load is.
    fn width(self) -> u8 {
        match self {
            Self::Signed { bytes } | Self::Unsigned { bytes } => bytes,
            Self::Bool => 1,
            Self::F32 => 4,
            Self::F64 | Self::Hex | Self::Str | Self::Bytes => 8,
        }
    }
}

/// Parses from just after the opening brace to just after the closing one.
pub(crate) fn parse(cursor: &mut Cursor) -> Result<(Read, Type), TemplateError> {
    let start = cursor.skip_spaces();
    let value = value::parse(cursor)?;
    if cursor.rest().starts_with('}') {
        let help = format!("Write {{VALUE:TYPE}}, as in {{arg0:i32}}. {TYPES}");
        return Err(cursor.error(cursor.offset(), "the value has no type", help));
    }
    cursor.expect(":", "A hole is {VALUE:TYPE}, as in {[arg0+8]:str}. Write {{ for a literal brace.")?;

    let type_start = cursor.skip_spaces();
    let name = cursor.take_while(|character| character.is_alphanumeric() || character == '_');
    let Some(kind) = Type::named(name) else {
        let problem = if name.is_empty() { "expected a type".to_owned() } else { format!("unknown type `{name}`") };
        return Err(cursor.error(type_start, problem, TYPES));
    };
    let shape = match kind {
        Type::Str => Shape::Text { length: length(cursor)? },
        Type::Bytes => Shape::Bytes {
            length: length(cursor)?.ok_or_else(|| {
                cursor.error(cursor.offset(), "`bytes` has no length", "Give one, as in bytes(16) or bytes(arg2).")
            })?,
        },
        _ => Shape::Scalar,
    };
    cursor.expect("}", "Close the hole after its type, as in {arg0:i32}.")?;
    Ok((Read { value: typed(cursor, start, value, kind)?, shape }, kind))
}

fn length(cursor: &mut Cursor) -> Result<Option<Value>, TemplateError> {
    cursor.skip_spaces();
    if !cursor.eat("(") {
        return Ok(None);
    }
    let start = cursor.skip_spaces();
    let length = value::parse(cursor)?;
    cursor.expect(")", "Close the length, as in {arg1:str(arg2)}.")?;
    if let (Base::Constant(constant), []) = (&length.base, &length.steps[..])
        && i32::try_from(constant.cast_signed()).is_err()
    {
        return Err(cursor.error(start, "the length is too large", "A length is a signed 32-bit number."));
    }
    typed(cursor, start, length, Type::Signed { bytes: 4 }).map(Some)
}

/// Narrows the outermost load to the type. Refuses a pairing that could only print a meaningless number.
fn typed(cursor: &Cursor, start: usize, mut value: Value, kind: Type) -> Result<Value, TemplateError> {
    let float = matches!(kind, Type::F32 | Type::F64);
    match (&value.base, &value.steps[..]) {
        (Base::FloatArg(_), []) if float || kind == Type::Hex => {}
        (Base::FloatArg(_), _) => {
            let help = "Show it as f32, f64 or hex, with no offset. Integers and pointers are arg0, arg1, ...";
            return Err(cursor.error(start, "a floating-point argument is not an integer or a pointer", help));
        }
        (Base::Return, []) if float => value.base = Base::FloatReturn,
        (Base::Arg(FIRST_STACK_ARG..), []) | (_, [.., Step::Load { .. }]) => {}
        _ if float => {
            let help = "Floating-point arguments are farg0, farg1, ..., counted apart from the others. \
                        One in memory is written {[arg0+8]:f64}.";
            return Err(cursor.error(start, "this value is an integer, not a floating-point number", help));
        }
        (Base::Errno, _) if matches!(kind, Type::Str | Type::Bytes) => {
            return Err(cursor.error(start, "`errno` is a number, not a pointer", "Write {errno:i32}."));
        }
        _ => {}
    }
    if let Some(outermost) = value.steps.iter_mut().rfind(|step| matches!(step, Step::Load { .. })) {
        *outermost = Step::Load { bytes: kind.width() };
    }
    Ok(value)
}
