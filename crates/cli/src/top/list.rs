//! Fits a pane's entries to the screen, so that no cause is cut.

use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use slowcall_profile::{shorten, wrap};

use super::entries::{Entry, Form, Part};

/// The width of the cursor, of a cost or a label, and of the gap after it.
const MARGIN: usize = 11;
const NARROWEST_EXAMPLE: usize = 8;

/// An entry's lines.
struct Block {
    lines: Vec<Line<'static>>,
    /// It is shown only where there is room for this many of them.
    needed: usize,
}

/// The lines to show, and how many entries come after them.
pub fn fit(entries: &[Entry], cursor: Option<usize>, width: usize, height: usize) -> (Vec<Line<'static>>, usize) {
    let block = |index: usize| Block::new(&entries[index], cursor == Some(index), width);
    // It starts as early as leaves room for the entry at the cursor.
    let mut next = cursor.unwrap_or(0);
    let mut used = cursor.map_or(0, |cursor| block(cursor).lines.len());
    while next > 0 {
        used += block(next - 1).lines.len();
        if used > height {
            break;
        }
        next -= 1;
    }

    let mut lines = Vec::new();
    // Whether the screen's last line ends a cause, so that no mark may take its place.
    let mut ends_with_cause = false;
    while next < entries.len() {
        let Block { lines: mut own, needed } = block(next);
        if lines.len() + needed > height {
            if !lines.is_empty() {
                break;
            }
            // On a screen this small, the heading gives way first.
            own.drain(..usize::from(entries[next].heading.is_some()));
        }
        ends_with_cause = lines.len() + needed == height;
        lines.extend(own);
        next += 1;
    }
    if lines.len() > height {
        lines.truncate(height);
        if let [_, .., last] = &mut lines[..]
            && !ends_with_cause
        {
            *last = Line::from(format!("{:MARGIN$}… enter shows the rest", "")).dim();
        }
    }
    (lines, entries.len() - next)
}

impl Block {
    fn new(entry: &Entry, has_cursor: bool, width: usize) -> Self {
        let mut lines =
            Vec::from_iter(entry.heading.iter().map(|text| Line::from(shorten(&format!(" {text}"), width)).bold()));
        let mut needed = 0;
        for (index, part) in entry.parts.iter().enumerate() {
            let is_marked = has_cursor && index == 0;
            let style = if is_marked { Style::new().reversed() } else { Style::new() };
            lines.extend(part_lines(part, is_marked, width).into_iter().map(|line| Line::styled(line, style)));
            if part.form != Form::Stack {
                needed = lines.len();
            }
        }
        Self { lines, needed }
    }
}

/// Empty text makes no line.
fn part_lines(part: &Part, is_marked: bool, width: usize) -> Vec<String> {
    let room = width.saturating_sub(MARGIN);
    let texts = if part.form == Form::Line { vec![one_line(part, room)] } else { wrap(&part.text, room) };
    let mut margin = format!("{}{:>8}  ", if is_marked { '▸' } else { ' ' }, shorten(&part.label, MARGIN - 3));
    let mut lines = Vec::new();
    // `wrap` keeps a `FILE:LINE` whole, however long it is. Its end has the line's number.
    for text in texts {
        lines.push(margin + &shorten(&text, room));
        margin = " ".repeat(MARGIN);
    }
    lines
}

fn one_line(part: &Part, room: usize) -> String {
    let text = shorten(&part.text, room);
    let left = room.saturating_sub(Line::from(text.as_str()).width() + ": ".len());
    if part.example.is_empty() || left < NARROWEST_EXAMPLE {
        text
    } else {
        format!("{text}: {}", shorten(&part.example, left))
    }
}
