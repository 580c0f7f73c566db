//! A call's time as rows of bars on one axis.

use std::cmp::Reverse;
use std::ops::Range;

use super::page::{self, GAP, Page, Style};
use super::units;

const MOST_ROWS: usize = 12;
const MOST_CELLS: usize = 50;
/// The bars take this fraction of the page, and their labels the rest.
const BAR_SHARE: usize = 3;

/// When one thing went on during a call.
pub(super) struct Row {
    pub(super) label: String,
    /// After the start of the call.
    pub(super) times: Vec<Range<u64>>,
}

impl Row {
    fn time_within(&self, part: &Range<u64>) -> u64 {
        let overlap = |time: &Range<u64>| time.end.min(part.end).saturating_sub(time.start.max(part.start));
        self.times.iter().map(overlap).fold(0, u64::saturating_add)
    }

    fn bar(&self, length: u64, cells: usize) -> String {
        let edge = |cell: usize| (u128::from(length) * cell as u128 / cells as u128) as u64;
        let symbol = |cell| {
            let part = edge(cell)..edge(cell + 1);
            match self.time_within(&part) {
                0 => '·',
                time if time >= (part.end - part.start).div_ceil(2) => '█',
                _ => '░',
            }
        };
        (0..cells).map(symbol).collect()
    }
}

/// Draws the rows with the most time, in their order. One row alone would show nothing that the figures don't.
pub(super) fn write(page: &mut Page, length: u64, rows: Vec<Row>) {
    let time = |row: &Row| row.time_within(&(0..length));
    let mut rows: Vec<_> = rows.into_iter().enumerate().filter(|(_, row)| time(row) > 0).collect();
    if rows.len() < 2 {
        return;
    }
    rows.sort_by_cached_key(|(_, row)| Reverse(time(row)));
    let left_out = rows.len().saturating_sub(MOST_ROWS);
    rows.truncate(MOST_ROWS);
    rows.sort_by_key(|&(index, _)| index);

    let cells = (page.room_after(2 * GAP) / BAR_SHARE).min(MOST_CELLS);
    let end = units::time(length);
    page.heading("Timeline");
    page.unbroken_line(GAP, Style::Dim, &format!("0{}{end}", " ".repeat(cells.saturating_sub(page::width(&end) + 1))));
    for (_, row) in rows {
        page.advance(GAP);
        page.flow(GAP, Style::Plain, &row.bar(length, cells));
        page.advance(GAP);
        page.flow(2 * GAP + cells, Style::Plain, &row.label);
        page.end_line();
    }
    let mut legend = "█ fills half of its column or more, and ░ less.".to_owned();
    if left_out > 0 {
        legend += &format!(" This leaves out {}.", units::counted(left_out, "shorter row"));
    }
    page.paragraph(GAP, Style::Dim, &legend);
}

#[cfg(test)]
mod tests {
    use super::Row;

    #[test]
    fn a_cell_shows_how_much_of_it_is_covered() {
        assert_eq!(Row { label: String::new(), times: vec![10..25, 42..43] }.bar(50, 5), "·██·░");
    }
}
