//! Parses a VALUE.
//!
//! ```text
//! value = (base | "[" value "]") {("+" | "-") number}
//! base  = "arg" digits | "farg" digits | "ret" | "errno" | ["&"] name | ["-"] number
//! ```

use crate::cursor::Cursor;
use crate::{Base, MAX_ARGS, MAX_FLOAT_ARGS, MAX_STEPS, Step, TemplateError, Value};

const POINTER_LOAD: Step = Step::Load { bytes: 8 };

/// Parses a value whose loads are all as wide as a pointer.
pub(crate) fn parse(cursor: &mut Cursor) -> Result<Value, TemplateError> {
    let start = cursor.skip_spaces();
    let mut brackets = 0;
    while cursor.eat("[") {
        brackets += 1;
        cursor.skip_spaces();
    }
    let mut value = base(cursor)?;
    offsets(cursor, &mut value)?;
    for _ in 0..brackets {
        cursor.expect("]", "Close each `[`, as in {[[arg0+80]+8]:str}.")?;
        value.steps.push(POINTER_LOAD);
        offsets(cursor, &mut value)?;
    }
    if value.steps.len() > MAX_STEPS {
        let problem = format!("more than {MAX_STEPS} loads and offsets in one value");
        return Err(cursor.error(start, problem, "Start from an argument or a global that is nearer to the data."));
    }
    Ok(value)
}

fn base(cursor: &mut Cursor) -> Result<Value, TemplateError> {
    let start = cursor.offset();
    let plain = |base| Ok(Value { base, steps: Vec::new() });
    if cursor.eat("-") {
        return plain(Base::Constant(number(cursor)?.wrapping_neg()));
    }
    if cursor.rest().starts_with(|character: char| character.is_ascii_digit()) {
        return plain(Base::Constant(number(cursor)?));
    }
    let address_of = cursor.eat("&");
    let name = name(cursor)?;
    match (register(name).map_err(|help| cursor.error(start, format!("there is no `{name}`"), help))?, address_of) {
        (Some(_), true) => {
            Err(cursor.error(start, format!("`{name}` has no address"), "`&` is for global variables. Leave it out."))
        }
        (Some(base), false) => plain(base),
        (None, true) => plain(Base::GlobalAddress(name.to_owned())),
        (None, false) => Ok(Value { base: Base::GlobalAddress(name.to_owned()), steps: vec![POINTER_LOAD] }),
    }
}

/// The base that a reserved name stands for. The error is the way out, for an argument past the last.
fn register(name: &str) -> Result<Option<Base>, String> {
    let numbered = |prefix: &str, limit: u8| {
        let digits = name.strip_prefix(prefix).filter(|digits| !digits.is_empty())?;
        digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| {
            let index = digits.parse().ok().filter(|&index: &u8| index < limit);
            index.ok_or_else(|| format!("Use {prefix}0 to {prefix}{}.", limit - 1))
        })
    };
    Ok(match name {
        "ret" => Some(Base::Return),
        "errno" => Some(Base::Errno),
        _ => (numbered("arg", MAX_ARGS).transpose()?.map(Base::Arg))
            .or(numbered("farg", MAX_FLOAT_ARGS).transpose()?.map(Base::FloatArg)),
    })
}

/// A name such as `total`, `shop::TOTAL` or `total.0`, which is what gcc calls a function's static variable.
fn name<'a>(cursor: &mut Cursor<'a>) -> Result<&'a str, TemplateError> {
    let start = cursor.offset();
    loop {
        if cursor.take_while(|character| character.is_alphanumeric() || "_$".contains(character)).is_empty() {
            let help = "A value is arg0, farg0, ret, errno, a global's name, &name, a number or [VALUE+OFFSET]. \
                        Write {{ for a literal brace.";
            return Err(cursor.error(cursor.offset(), "expected a value", help));
        }
        let numbered = matches!(cursor.rest().as_bytes(), [b'.', b'0'..=b'9', ..]);
        if !cursor.eat(if numbered { "." } else { "::" }) {
            return Ok(cursor.since(start));
        }
    }
}

fn offsets(cursor: &mut Cursor, value: &mut Value) -> Result<(), TemplateError> {
    let mut sum = 0i64;
    loop {
        let start = cursor.skip_spaces();
        refuse_field(cursor)?;
        let apply = if cursor.eat("+") {
            i64::checked_add_unsigned
        } else if cursor.eat("-") {
            i64::checked_sub_unsigned
        } else {
            break;
        };
        sum = apply(sum, number(cursor)?)
            .ok_or_else(|| cursor.error(start, "the offset is too large", "An offset is a signed 64-bit number."))?;
    }
    if sum != 0 {
        value.steps.push(Step::Add(sum));
    }
    Ok(())
}

fn refuse_field(cursor: &Cursor) -> Result<(), TemplateError> {
    if !cursor.rest().starts_with("->") && !cursor.rest().starts_with('.') {
        return Ok(());
    }
    let help = "Give the field's offset instead: {[arg0+8]:str} is the string field 8 bytes into what the first \
                argument points at, and {[&name+8]:i32} is a field of a global. `ptype /o TYPE` in gdb prints offsets.";
    Err(cursor.error(cursor.offset(), "a field can't be given by name", help))
}

fn number(cursor: &mut Cursor) -> Result<u64, TemplateError> {
    let start = cursor.skip_spaces();
    let radix = if cursor.eat("0x") || cursor.eat("0X") { 16 } else { 10 };
    u64::from_str_radix(cursor.take_while(char::is_alphanumeric), radix).map_err(|_| {
        cursor.error(start, "expected a number", "Write it in decimal or hex, as in 248 or 0xf8, within 64 bits.")
    })
}
