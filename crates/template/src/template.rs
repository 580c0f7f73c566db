//! A whole template: literal text between holes.

use std::str::FromStr;

use crate::cursor::Cursor;
use crate::hole::{self, Hole};
use crate::quote::escape;
use crate::render::UNKNOWN;
use crate::{Captured, Format, MAX_HOLES, MAX_LENGTH, MAX_STEPS, Parameters, Read, Shown, TemplateError};

/// Text with `{VALUE:TYPE}` holes. Make one with [`str::parse`].
///
/// Until it is [bound](Self::bind), a name with a type is a global's, and any other prints as `?`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Template {
    reads: Vec<Read>,
    /// For each read, the escaped text before its hole and how to show it.
    formats: Vec<(String, Format)>,
    /// The escaped text after the last read.
    tail: String,
    /// What was parsed, until it is bound.
    pub(crate) unbound: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Piece {
    Text(String),
    Hole(Hole),
}

impl Template {
    /// What the recorder must capture: one read for each hole that has a value, in order.
    pub fn reads(&self) -> &[Read] {
        &self.reads
    }

    /// Fills the holes from one capture for each read. A hole without a fitting capture prints as `?`.
    ///
    /// The result holds no control or bidirectional formatting characters.
    pub fn render(&self, captured: &[Captured]) -> String {
        let mut text = String::new();
        for (index, (read, (before, format))) in self.reads.iter().zip(&self.formats).enumerate() {
            text += before;
            text += &captured.get(index).unwrap_or(&Captured::Missing).show(read, format);
        }
        text + &self.tail
    }

    /// What the read with this index captured, if that is a number: an integer, or else a floating-point one.
    pub fn number(&self, index: usize, captured: &Captured) -> Option<Result<i128, f64>> {
        let (&Captured::Scalar(bits), read) = (captured, self.reads.get(index)?) else { return None };
        let (number, spare) = (read.scalar_key(bits).checked_shr(read.mask.trailing_zeros())?, read.mask.count_zeros());
        Some(match self.formats[index].1 {
            Format::Float if spare == 32 => Err(f32::from_bits(number as u32).into()),
            Format::Float => Err(f64::from_bits(number)),
            Format::Signed | Format::Enum { signed: true, .. } => Ok(((number << spare).cast_signed() >> spare).into()),
            _ => Ok(number.into()),
        })
    }

    /// Whether any hole has a name in it, so that [`bind`](Self::bind) has a use for debug information.
    pub fn has_names(&self) -> bool {
        self.unbound.iter().any(|piece| matches!(piece, Piece::Hole(hole) if hole.has_names()))
    }

    /// The template for one entry, whose parameters take precedence over globals, and one message for each hole that
    /// could not be resolved and so prints as `?`. A template that is bound already stays as it is.
    pub fn bind<P: Parameters>(&self, parameters: Option<&P>) -> (Self, Vec<String>) {
        if self.unbound.is_empty() {
            return (self.clone(), Vec::new());
        }
        resolve(&self.unbound, parameters.map(|parameters| parameters as &dyn Parameters))
    }
}

/// Reads past the limits print as `?`.
impl FromIterator<Shown> for Template {
    fn from_iter<I: IntoIterator<Item = Shown>>(pieces: I) -> Self {
        let mut template = Self::default();
        for piece in pieces {
            match piece {
                Shown::Text(text) => template.tail += &escape(&text),
                Shown::Read(read, format)
                    if template.reads.len() < MAX_HOLES
                        && read.values().all(|value| value.steps.len() <= MAX_STEPS) =>
                {
                    template.reads.push(read);
                    template.formats.push((std::mem::take(&mut template.tail), format));
                }
                Shown::Read(..) => template.tail += UNKNOWN,
            }
        }
        template
    }
}

fn resolve(pieces: &[Piece], parameters: Option<&dyn Parameters>) -> (Template, Vec<String>) {
    let mut problems = Vec::new();
    let shown = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => Shown::Text(text.clone()),
        Piece::Hole(hole) => hole.bind(parameters).unwrap_or_else(|problem| {
            let message = escape(&format!("{} prints as `?`: {problem}", hole.text));
            if !problems.contains(&message) {
                problems.push(message);
            }
            Shown::Text(UNKNOWN.into())
        }),
    });
    (shown.collect(), problems)
}

impl FromStr for Template {
    type Err = TemplateError;

    fn from_str(text: &str) -> Result<Self, TemplateError> {
        let mut cursor = Cursor::new(text);
        if text.len() > MAX_LENGTH {
            let limit = (0..=MAX_LENGTH).rfind(|&offset| text.is_char_boundary(offset)).unwrap_or(0);
            return Err(cursor.error(limit, format!("the template passes {MAX_LENGTH} bytes"), "Shorten it."));
        }
        let (mut pieces, mut holes) = (Vec::new(), 0);
        loop {
            pieces.push(Piece::Text(cursor.take_while(|character| character != '{' && character != '}').into()));
            let start = cursor.offset();
            if cursor.eat("{{") {
                pieces.push(Piece::Text("{".into()));
            } else if cursor.eat("}}") {
                pieces.push(Piece::Text("}".into()));
            } else if cursor.eat("}") {
                return Err(cursor.error(start, "`}` closes no hole", "Write }} for a literal brace."));
            } else if !cursor.eat("{") {
                let (template, _) = resolve(&pieces, None);
                return Ok(Self { unbound: pieces, ..template });
            } else if holes == MAX_HOLES {
                return Err(cursor.error(start, format!("more than {MAX_HOLES} holes"), "Leave some values out."));
            } else {
                pieces.push(Piece::Hole(hole::parse(&mut cursor, start)?));
                holes += 1;
            }
        }
    }
}
