//! The error that points at the fault.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::quote::escape;

/// How many characters are shown on each side of the fault, so that the line doesn't wrap away from its caret.
const WINDOW: usize = 48;

/// Why a template or rule was refused. It displays as the fault, the text with a caret under it, and the way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateError {
    before: String,
    after: String,
    column: usize,
    problem: String,
    help: String,
}

impl TemplateError {
    /// `offset` is a character boundary in `text`.
    pub(crate) fn new(text: &str, offset: usize, problem: impl Into<String>, help: impl Into<String>) -> Self {
        let (before, after) = text.split_at(offset);
        let column = before.chars().count() + 1;
        let before = match before.char_indices().nth_back(WINDOW - 1) {
            Some((start, _)) if start > 0 => format!("...{}", &before[start..]),
            _ => before.to_owned(),
        };
        let after = match after.char_indices().nth(WINDOW) {
            Some((end, _)) => format!("{}...", &after[..end]),
            None => after.to_owned(),
        };
        Self { before: escape(&before), after: escape(&after), column, problem: problem.into(), help: help.into() }
    }

    /// The same fault, shown in the whole rule whose template starts at byte `offset`.
    #[must_use]
    pub fn within(self, rule: &str, offset: usize) -> Self {
        let template = rule.get(offset..).unwrap_or_default();
        let fault = template.char_indices().nth(self.column - 1).map_or(rule.len(), |(at, _)| offset + at);
        Self::new(rule, fault, self.problem, self.help)
    }

    /// Where the fault is, in characters counted from 1.
    pub fn column(&self) -> usize {
        self.column
    }
}

impl fmt::Display for TemplateError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { before, after, column, problem, help } = self;
        let indent = " ".repeat(before.width());
        write!(formatter, "{problem} at column {column}\n  {before}{after}\n  {indent}^\n{help}")
    }
}

impl std::error::Error for TemplateError {}
