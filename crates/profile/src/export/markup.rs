//! Text inside XML, SVG and HTML.

use std::fmt::{self, Write};

use crate::escape::escape;

/// Displays as character data that is safe in an element or a quoted attribute.
///
/// XML 1.0 can't hold most controls even as references, so they are spelled out as they are on a terminal.
pub(super) struct Text<'a>(pub(super) &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        escape(self.0).chars().try_for_each(|character| match character {
            '&' => formatter.write_str("&amp;"),
            '<' => formatter.write_str("&lt;"),
            '>' => formatter.write_str("&gt;"),
            '\'' => formatter.write_str("&apos;"),
            '"' => formatter.write_str("&quot;"),
            '\u{fffe}' | '\u{ffff}' => write!(formatter, "{}", character.escape_unicode()),
            _ => formatter.write_char(character),
        })
    }
}
