//! Lays text out in columns and wraps it. Everything on the page passes through here, and is escaped here.

use unicode_width::UnicodeWidthStr;

use super::Options;
use crate::escape::escape;
use crate::shorten::fitting;
use crate::wrap::first_line;

const NARROWEST_PAGE: usize = 60;
/// Text that has less room than this beside its columns goes under them.
const NARROWEST_TEXT: usize = 24;
/// The space between columns.
pub(super) const GAP: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    Strong,
    Dim,
    Name,
    Warning,
    Outlier,
}

impl Style {
    fn ansi(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Strong => Some("1"),
            Self::Dim => Some("2"),
            Self::Name => Some("36"),
            Self::Warning => Some("33"),
            Self::Outlier => Some("1;31"),
        }
    }
}

pub(super) struct Cell {
    text: String,
    style: Style,
    right_aligned: bool,
}

impl Cell {
    pub(super) fn left(style: Style, text: &str) -> Self {
        Self { text: escape(text).into_owned(), style, right_aligned: false }
    }

    pub(super) fn right(style: Style, text: &str) -> Self {
        Self { right_aligned: true, ..Self::left(style, text) }
    }
}

/// The width of each column. One whose cells are all empty takes no room.
pub(super) struct Columns(Vec<usize>);

impl Columns {
    pub(super) fn fitting<'a>(rows: impl IntoIterator<Item = &'a [Cell]>) -> Self {
        let mut widths = Vec::new();
        for row in rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (widest, cell) in widths.iter_mut().zip(row) {
                *widest = cell.text.width().max(*widest);
            }
        }
        Self(widths)
    }

    /// The width of all columns, each with the gap that follows it.
    pub(super) fn width(&self) -> usize {
        self.0.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum()
    }
}

pub(super) struct Page {
    text: String,
    color: bool,
    width: usize,
    /// The column that the next piece of text starts in.
    column: usize,
    /// Spaces that are written only if text follows them.
    pending: usize,
    report_command: String,
}

impl Page {
    pub(super) fn new(options: &Options) -> Self {
        Self::at_least(NARROWEST_PAGE, options)
    }

    /// For text with no wide table, which a pane of `top` may have to hold.
    pub(super) fn narrow(options: &Options) -> Self {
        Self::at_least(NARROWEST_TEXT + GAP, options)
    }

    fn at_least(narrowest: usize, options: &Options) -> Self {
        let width = options.width.map_or(usize::MAX, |width| width.max(narrowest));
        Self {
            text: String::new(),
            color: options.color,
            width,
            column: 0,
            pending: 0,
            report_command: options.report_command(),
        }
    }

    /// The command line that reports on the same profile with these options.
    pub(super) fn command(&self, options: &str) -> String {
        format!("{} {options}", self.report_command)
    }

    pub(super) fn finish(self) -> String {
        self.text
    }

    pub(super) fn room_after(&self, used: usize) -> usize {
        self.width.saturating_sub(used)
    }

    pub(super) fn end_line(&mut self) {
        self.text.push('\n');
        self.column = 0;
        self.pending = 0;
    }

    /// Starts a section after an empty line.
    pub(super) fn heading(&mut self, text: &str) {
        self.end_line();
        self.paragraph(0, Style::Strong, text);
    }

    /// Writes whole lines. Those after the first are indented a little more.
    pub(super) fn paragraph(&mut self, indent: usize, style: Style, text: &str) {
        self.advance(indent);
        self.flow(indent + GAP, style, text);
        self.end_line();
    }

    /// Writes one line however long it is, so that it can be copied.
    pub(super) fn unbroken_line(&mut self, indent: usize, style: Style, text: &str) {
        self.advance(indent);
        self.put(style, &escape(text));
        self.end_line();
    }

    /// Starts a line with these cells, and returns the column that text beside or under them should hang from.
    pub(super) fn cells(&mut self, indent: usize, columns: &Columns, cells: &[Cell]) -> usize {
        self.advance(indent);
        for (cell, &width) in cells.iter().zip(&columns.0).filter(|&(_, &width)| width > 0) {
            let padding = width - cell.text.width();
            self.advance(if cell.right_aligned { padding } else { 0 });
            self.put(cell.style, &cell.text);
            self.advance(if cell.right_aligned { GAP } else { padding + GAP });
        }
        if self.room_after(self.column) < NARROWEST_TEXT { indent + 2 * GAP } else { self.column }
    }

    pub(super) fn advance(&mut self, spaces: usize) {
        self.column += spaces;
        self.pending += spaces;
    }

    /// Continues the line. What doesn't fit goes on further lines that start at `hang`, broken at spaces if possible.
    pub(super) fn flow(&mut self, hang: usize, style: Style, text: &str) {
        let text = escape(text);
        let mut rest = &*text;
        while !rest.is_empty() {
            let room = self.room_after(self.column);
            let is_cramped = room < NARROWEST_TEXT && self.column > hang && fitting(rest.chars(), room) < rest.len();
            if !is_cramped {
                let (line, next) = first_line(rest, room);
                self.put(style, line);
                rest = next;
            }
            if rest.is_empty() {
                return;
            }
            self.end_line();
            self.advance(hang.min(self.width - NARROWEST_TEXT));
        }
    }

    fn put(&mut self, style: Style, escaped: &str) {
        if escaped.is_empty() {
            return;
        }
        self.text.extend(std::iter::repeat_n(' ', std::mem::take(&mut self.pending)));
        match style.ansi().filter(|_| self.color) {
            Some(code) => self.text.extend(["\x1b[", code, "m", escaped, "\x1b[0m"]),
            None => self.text += escaped,
        }
        self.column += escaped.width();
    }
}

/// How many columns the text takes on the page.
pub(super) fn width(text: &str) -> usize {
    escape(text).width()
}
