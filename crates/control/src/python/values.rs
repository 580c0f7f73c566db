//! Puts the Python values that the agent noted into words.

use slowcall_protocol::python::{Rules, Tag};
use slowcall_read::Description;
use slowcall_record::notes::{self, Kind};
use slowcall_template::{Transform, quote, quote_binary, unquoted};

use super::plan::is_at_end;
use crate::spec::{PythonRule, PythonSpec};

#[derive(Clone, Debug, Default, PartialEq)]
enum Value {
    #[default]
    Unknown,
    None,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Text),
    Bytes(Text),
    Collection(Text, i64),
    Other(Text),
}

#[derive(Clone, Debug, PartialEq)]
struct Text {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Value {
    fn list(words: &[u64]) -> impl Iterator<Item = Self> {
        let mut notes = notes::split(words, |&word| word);
        std::iter::from_fn(move || {
            let (_, _, head) = notes.next()?;
            let (kind, len, body) = notes.next()?;
            let head = *head.first()?;
            let bits = body.first().copied().unwrap_or(0);
            let text = Text { bytes: Description::bytes(body, len), is_cut: kind == Kind::CutText };
            Some(match Tag::from_word(head & 0xff)? {
                Tag::Unknown => Self::Unknown,
                Tag::None => Self::None,
                Tag::Bool => Self::Bool(bits != 0),
                Tag::Integer => Self::Integer(bits.cast_signed()),
                Tag::Float => Self::Float(f64::from_bits(bits)),
                Tag::Text => Self::Text(text),
                Tag::Bytes => Self::Bytes(text),
                Tag::Collection => Self::Collection(text, (head >> 8).cast_signed()),
                Tag::Other => Self::Other(text),
            })
        })
    }

    fn show(&self, transform: Option<Transform>, is_unquoted: bool) -> String {
        let number = |number: i64| match number {
            ..0 if transform == Some(Transform::Pow2) => "<0".to_owned(),
            2.. if transform == Some(Transform::Pow2) => format!("{number}..{}", number | (number - 1)),
            _ => number.to_string(),
        };
        let plain = |text: &Text| unquoted(&text.bytes, text.is_cut);
        match self {
            Self::Unknown => "?".into(),
            Self::None => "None".into(),
            Self::Bool(truth) => if *truth { "True" } else { "False" }.into(),
            Self::Integer(integer) => number(*integer),
            Self::Float(float) => format!("{float:?}").to_lowercase(),
            Self::Text(text) | Self::Bytes(text) if is_unquoted => plain(text),
            Self::Text(text) => quote(&text.bytes, text.is_cut),
            Self::Bytes(text) => format!("b{}", quote_binary(&text.bytes, text.is_cut)),
            Self::Collection(class, len) => format!("{}[len {}]", plain(class), number(*len)),
            Self::Other(class) => format!("<{}>", plain(class)),
        }
    }
}

fn numbered(rules: &[PythonRule], number: u8) -> Option<&PythonRule> {
    rules.get(usize::from(number).checked_sub(1)?)
}

/// A call's description, by its rule or else as `name(parameter=value) = result`.
pub(super) fn describe(spec: &PythonSpec, name: &str, parameters: &[String], description: &Description) -> String {
    let mut at_start = Value::list(&description.entry_notes);
    let mut at_end = Value::list(&description.return_notes);
    if let Some(rule) = numbered(&spec.describe, Rules::of_call(description.head.flags).description) {
        return render(rule, at_start, at_end);
    }
    let show = |parameter| format!("{parameter}={}", at_start.next().unwrap_or_default().show(None, false));
    let arguments: Vec<_> = parameters.iter().map(show).collect();
    let result = at_end.next().filter(|result| !matches!(result, Value::Unknown | Value::None));
    let result = result.map(|result| format!(" = {}", result.show(None, false))).unwrap_or_default();
    format!("{name}({}){result}", arguments.join(", "))
}

/// A group's key as text, and as a number if it is one bucket of numbers that are not negative.
pub(crate) fn key(spec: &PythonSpec, flags: u32, notes: &[u64]) -> (String, Option<u64>) {
    let Some(rule) = numbered(&spec.by, Rules::of_call(flags).key) else { return Default::default() };
    let holes = &rule.template.holes;
    let at_start = holes.iter().filter(|(_, hole)| !is_at_end(rule, hole)).count();
    let number = match (&holes[..], Value::list(notes).next()) {
        ([(_, hole)], Some(Value::Integer(number) | Value::Collection(_, number))) => {
            u64::try_from(number).ok().filter(|_| hole.transform == Some(Transform::Pow2))
        }
        _ => None,
    };
    (render(rule, Value::list(notes), Value::list(notes).skip(at_start)), number)
}

fn render(
    rule: &PythonRule,
    mut at_start: impl Iterator<Item = Value>,
    mut at_end: impl Iterator<Item = Value>,
) -> String {
    let mut text = String::new();
    for (before, hole) in &rule.template.holes {
        let value = if is_at_end(rule, hole) { at_end.next() } else { at_start.next() };
        text += before;
        text += &value.unwrap_or_default().show(hole.transform, hole.is_unquoted);
    }
    text + &rule.template.tail
}
