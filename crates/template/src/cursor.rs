//! A position in the text being parsed.

use crate::TemplateError;

pub(crate) struct Cursor<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, offset: 0 }
    }

    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    pub(crate) fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// What has been consumed from `start` on.
    pub(crate) fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.offset]
    }

    /// Consumes `token` if it comes next.
    pub(crate) fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        if found {
            self.offset += token.len();
        }
        found
    }

    pub(crate) fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|character| !wanted(character)).unwrap_or(rest.len())];
        self.offset += taken.len();
        taken
    }

    /// Skips white space and returns the offset of what follows.
    pub(crate) fn skip_spaces(&mut self) -> usize {
        self.take_while(char::is_whitespace);
        self.offset
    }

    pub(crate) fn error(&self, offset: usize, problem: impl Into<String>, help: impl Into<String>) -> TemplateError {
        TemplateError::new(self.text, offset, problem, help)
    }

    /// Consumes `token` and the white space before it, or fails there.
    pub(crate) fn expect(&mut self, token: &str, help: &str) -> Result<(), TemplateError> {
        let offset = self.skip_spaces();
        if self.eat(token) { Ok(()) } else { Err(self.error(offset, format!("expected `{token}`"), help)) }
    }
}
