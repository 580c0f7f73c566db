//! Parses a VALUE.
//!
//! ```text
//! value = (base | "[" value "]") {("+" | "-") number}
//! base  = "arg" digits | "farg" digits | "ret" | "errno" | ["&"] name {("->" | ".") field} | ["-"] number
//! ```

use crate::cursor::Cursor;
use crate::{Base, MAX_ARGS, MAX_FLOAT_ARGS, MAX_STEPS, Step, TemplateError, Value};

pub(crate) const RETURN: &str = "ret";
const POINTER_LOAD: Step = Step::Load { bytes: 8 };

/// A value as it was written, before its name has a meaning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Expression {
    pub root: Root,
    /// Its loads are all as wide as a pointer.
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    Base(Base),
    /// A parameter, a global or `ret`, and then fields.
    Name {
        path: Vec<String>,
        address_of: bool,
    },
}

impl Expression {
    /// What it means where nothing is known of parameters: a name is then a global's.
    pub fn without_parameters(&self) -> Option<Value> {
        let root = match &self.root {
            Root::Base(base) => Value::new(base.clone()),
            Root::Name { path, address_of } => {
                // `total.0` is what gcc calls a function's static variable.
                let is_number = |field: &String| field.bytes().all(|byte| byte.is_ascii_digit());
                if path[0] == RETURN || !path[1..].iter().all(is_number) {
                    return None;
                }
                let address = Value::new(Base::GlobalAddress(path.join(".")));
                if *address_of { address } else { address.then(POINTER_LOAD) }
            }
        };
        Some(self.starting_from(root))
    }

    pub fn starting_from(&self, root: Value) -> Value {
        self.steps.iter().copied().fold(root, Value::then)
    }
}

pub(crate) fn parse(cursor: &mut Cursor) -> Result<Expression, TemplateError> {
    let start = cursor.skip_spaces();
    let mut brackets = 0;
    while cursor.eat("[") {
        brackets += 1;
        cursor.skip_spaces();
    }
    let mut value = Expression { root: root(cursor)?, steps: Vec::new() };
    offsets(cursor, &mut value)?;
    for _ in 0..brackets {
        cursor.expect("]", "Close each `[`, as in {[[arg0+80]+8]:str}.")?;
        value.steps.push(POINTER_LOAD);
        offsets(cursor, &mut value)?;
    }
    if value.without_parameters().map_or(value.steps.len(), |value| value.steps.len()) > MAX_STEPS {
        let problem = format!("more than {MAX_STEPS} loads and offsets in one value");
        return Err(cursor.error(start, problem, "Start from an argument or a global that is nearer to the data."));
    }
    Ok(value)
}

fn root(cursor: &mut Cursor) -> Result<Root, TemplateError> {
    let start = cursor.offset();
    if cursor.eat("-") {
        return Ok(Root::Base(Base::Constant(number(cursor)?.wrapping_neg())));
    }
    if cursor.rest().starts_with(|character: char| character.is_ascii_digit()) {
        return Ok(Root::Base(Base::Constant(number(cursor)?)));
    }
    let address_of = cursor.eat("&");
    let name = name(cursor)?;
    let register = register(name).map_err(|help| cursor.error(start, format!("there is no `{name}`"), help))?;
    match register.filter(|_| name != RETURN || !has_field(cursor)) {
        Some(_) if address_of => Err(cursor.error(
            start,
            format!("`{name}` has no address"),
            "`&` is for variables and fields. Leave it out.",
        )),
        Some(base) => Ok(Root::Base(base)),
        None => {
            let mut path = vec![name.to_owned()];
            while cursor.eat("->") || cursor.eat(".") {
                let field = cursor.take_while(is_in_name);
                if field.is_empty() {
                    return Err(cursor.error(cursor.offset(), "expected a field", "Name one, as in {request->url}."));
                }
                path.push(field.to_owned());
            }
            Ok(Root::Name { path, address_of })
        }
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
        RETURN => Some(Base::Return),
        "errno" => Some(Base::Errno),
        _ => (numbered("arg", MAX_ARGS).transpose()?.map(Base::Arg))
            .or(numbered("farg", MAX_FLOAT_ARGS).transpose()?.map(Base::FloatArg)),
    })
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_$".contains(character)
}

fn has_field(cursor: &Cursor) -> bool {
    cursor.rest().starts_with("->") || cursor.rest().starts_with('.')
}

/// A name such as `total` or `shop::TOTAL`.
fn name<'a>(cursor: &mut Cursor<'a>) -> Result<&'a str, TemplateError> {
    let start = cursor.offset();
    loop {
        if cursor.take_while(is_in_name).is_empty() {
            let help = "A value is arg0, farg0, ret, errno, a parameter's or global's name, &name, a number or [VALUE+OFFSET]. \
                        Write {{ for a literal brace.";
            return Err(cursor.error(cursor.offset(), "expected a value", help));
        }
        if !cursor.eat("::") {
            return Ok(cursor.since(start));
        }
    }
}

fn offsets(cursor: &mut Cursor, value: &mut Expression) -> Result<(), TemplateError> {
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
    if !has_field(cursor) {
        return Ok(());
    }
    let help = "Start from a parameter's name, as in {request->url}, or give the field's offset: {[arg0+8]:str} is \
                the string field 8 bytes into what the first argument points at.";
    Err(cursor.error(cursor.offset(), "only a parameter has named fields", help))
}

fn number(cursor: &mut Cursor) -> Result<u64, TemplateError> {
    let start = cursor.skip_spaces();
    let radix = if cursor.eat("0x") || cursor.eat("0X") { 16 } else { 10 };
    u64::from_str_radix(cursor.take_while(char::is_alphanumeric), radix).map_err(|_| {
        cursor.error(start, "expected a number", "Write it in decimal or hex, as in 248 or 0xf8, within 64 bits.")
    })
}
