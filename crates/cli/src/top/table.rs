//! The table: what is slow, and how often.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Cell, Row, Table, TableState};
use slowcall_profile::{Function, escape, shorten, units};

use super::listing::Listing;
use super::words::Words;

const SPARKLINE: u16 = 12;

struct Column {
    heading: &'static str,
    width: u16,
    /// The width of the narrowest screen that shows it, unless it ranks the rows.
    from: u16,
    text: fn(&Listing, &Function) -> String,
}

fn columns(words: Words) -> [Column; 9] {
    let column = |heading, width, from, text| Column { heading, width, from, text };
    let self_from = if words.has_callees { 126 } else { u16::MAX };
    [
        column("rate", 10, 48, rate),
        column(words.count, 13, 112, |_, function| units::count(function.calls)),
        column(words.late, 7, 36, |_, function| function.late.map_or("-".into(), |late| units::count(late.calls))),
        column("total", 8, 88, |_, function| cost(function, function.total)),
        column("self", 8, self_from, |_, function| units::cost(function.self_time, "ns")),
        column("p50", 8, 58, |_, function| cost(function, function.p50)),
        column("p99", 8, 67, |_, function| cost(function, function.p99)),
        column("max", 8, 0, |_, function| cost(function, function.max)),
        column("recent p99", SPARKLINE, 98, sparkline),
    ]
}

/// `highlight` marks the selected row.
pub fn draw(frame: &mut Frame, area: Rect, listing: &Listing, accent: Style, highlight: Style) {
    let (functions, selected) = listing.rows();
    let words = Words::shared(functions.iter().map(|function| function.kind));
    let is_sorted = |column: &Column| column.heading == listing.sort();
    let columns: Vec<_> =
        columns(words).into_iter().filter(|column| area.width >= column.from || is_sorted(column)).collect();
    let name_width = area.width.saturating_sub(columns.iter().map(|column| column.width + 1).sum());
    let row = |name: &str, text: &dyn Fn(&Column) -> String| {
        let figures = columns.iter().map(|column| Cell::from(Line::from(text(column)).right_aligned()));
        Row::new([Cell::from(shorten(name, name_width.into()))].into_iter().chain(figures))
    };

    // Only the rows that can be seen are made.
    let room = usize::from(area.height).saturating_sub(1);
    let first = (selected + 1).saturating_sub(room.max(1));
    let shown = functions.iter().skip(first).take(room);
    let rows = shown.map(|function| row(&function.name, &|column| (column.text)(listing, function)));
    let mut title = words.row.to_owned();
    if functions.len() > room {
        title += &format!(" {} of {}", units::count(selected + 1), units::count(functions.len()));
    }
    let header = row(&title, &|column| format!("{}{}", if is_sorted(column) { "▾" } else { "" }, column.heading));
    let widths = [name_width].into_iter().chain(columns.iter().map(|column| column.width)).map(Constraint::Length);
    let table = Table::new(rows, widths).header(header.style(accent)).row_highlight_style(highlight);
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(selected - first));
}

fn rate(listing: &Listing, function: &Function) -> String {
    format!("{}/s", units::count(listing.trend(function).map_or(0, |trend| trend.rate.round() as u64)))
}

fn cost(function: &Function, figure: u64) -> String {
    if function.max == 0 { "-".into() } else { escape(&units::cost(figure, &function.unit)).into_owned() }
}

fn sparkline(listing: &Listing, function: &Function) -> String {
    let recent = listing.trend(function).into_iter().flat_map(|trend| trend.recent.iter().copied());
    let values: Vec<_> = recent.rev().take(SPARKLINE.into()).collect();
    let highest = values.iter().copied().max().unwrap_or(0).max(1);
    let bar = |&value: &u64| {
        [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(u128::from(value) * 8).div_ceil(highest.into()) as usize]
    };
    values.iter().rev().map(bar).collect()
}
