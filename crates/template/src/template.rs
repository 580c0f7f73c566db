//! A whole template: literal text between holes.

use std::str::FromStr;

use crate::cursor::Cursor;
use crate::hole::{self, Type};
use crate::quote::escape;
use crate::{Captured, MAX_HOLES, MAX_LENGTH, Read, TemplateError};

/// Text with `{VALUE:TYPE}` holes. Make one with [`str::parse`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    reads: Vec<Read>,
    /// For each read, the escaped text before its hole and how to show it.
    holes: Vec<(String, Type)>,
    /// The escaped text after the last hole.
    tail: String,
}

impl Template {
    /// What the recorder must capture: one read for each hole, in order.
    pub fn reads(&self) -> &[Read] {
        &self.reads
    }

    /// Fills the holes from one capture for each read. A hole without a fitting capture prints as `?`.
    ///
    /// The result holds no control or bidirectional formatting characters.
    pub fn render(&self, captured: &[Captured]) -> String {
        let mut text = String::new();
        for (index, (before, kind)) in self.holes.iter().enumerate() {
            text += before;
            text += &captured.get(index).unwrap_or(&Captured::Missing).show(*kind);
        }
        text + &self.tail
    }
}

impl FromStr for Template {
    type Err = TemplateError;

    fn from_str(text: &str) -> Result<Self, TemplateError> {
        let mut cursor = Cursor::new(text);
        if text.len() > MAX_LENGTH {
            let limit = (0..=MAX_LENGTH).rfind(|&offset| text.is_char_boundary(offset)).unwrap_or(0);
            return Err(cursor.error(limit, format!("the template passes {MAX_LENGTH} bytes"), "Shorten it."));
        }
        let (mut reads, mut holes, mut literal) = (Vec::new(), Vec::new(), String::new());
        loop {
            literal += &escape(cursor.take_while(|character| character != '{' && character != '}'));
            let start = cursor.offset();
            if cursor.eat("{{") {
                literal.push('{');
            } else if cursor.eat("}}") {
                literal.push('}');
            } else if cursor.eat("}") {
                return Err(cursor.error(start, "`}` closes no hole", "Write }} for a literal brace."));
            } else if !cursor.eat("{") {
                return Ok(Self { reads, holes, tail: literal });
            } else if reads.len() == MAX_HOLES {
                return Err(cursor.error(start, format!("more than {MAX_HOLES} holes"), "Leave some values out."));
            } else {
                let (read, kind) = hole::parse(&mut cursor)?;
                reads.push(read);
                holes.push((std::mem::take(&mut literal), kind));
            }
        }
    }
}
