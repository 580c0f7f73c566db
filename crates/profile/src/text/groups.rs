//! A function's calls by the key of `--by`.

use std::cmp::Reverse;

use super::page::{Cell, Columns, GAP, Page, Style};
use super::{Report, left_out, units};
use crate::model::{Function, Group, Kind};

const USUAL_ROWS: usize = 8;

pub(super) fn write(report: &Report, page: &mut Page, function: &Function) {
    if function.groups.is_empty() {
        return;
    }
    let mut groups: Vec<_> = function.groups.iter().collect();
    groups.sort_by_key(|group| (Reverse(group.total), &group.key));
    groups.truncate(report.limit(USUAL_ROWS));
    // Sizes read best in order, which shows how the cost grows.
    if groups.iter().all(|group| group.number.is_some()) {
        groups.sort_by_key(|group| group.number);
    }
    let count_title = if function.kind == Kind::Span { "spans" } else { "calls" };
    let mut rows =
        vec![(["total", count_title, "mean", "max"].map(|title| Cell::right(Style::Dim, title)), Style::Dim, "")];
    rows.extend(
        groups.iter().map(|group| (figures(function, group, group.complete), Style::Plain, group.key.as_str())),
    );
    let rest = function.ungrouped.iter().filter(|rest| rest.calls > 0);
    rows.extend(rest.map(|rest| (figures(function, rest, true), Style::Dim, "(keys that found no room)")));

    page.end_line();
    page.flow(GAP, Style::Strong, "Groups of ");
    page.flow(GAP, Style::Name, &report.label(function));
    page.end_line();
    let columns = Columns::fitting(rows.iter().map(|(cells, ..)| &cells[..]));
    for (cells, style, key) in &rows {
        let hang = page.cells(GAP, &columns, cells);
        page.flow(hang, *style, key);
        page.end_line();
    }
    left_out(page, function.groups.len(), groups.len(), "group");
    if groups.iter().any(|group| !group.complete) {
        page.paragraph(
            GAP,
            Style::Dim,
            "≥ Some calls of this key may be missing: they were untimed, or the table had no room.",
        );
    }
}

fn figures(function: &Function, group: &Group, complete: bool) -> [Cell; 4] {
    let cost = |figure| units::cost(figure, &function.unit);
    let bound = |text: String| if complete { text } else { format!("≥{text}") };
    let mean = group.total.checked_div(group.calls).map_or_else(|| "-".to_owned(), cost);
    [bound(cost(group.total)), bound(units::count(group.calls)), mean, bound(cost(group.max))]
        .map(|text| Cell::right(Style::Plain, &text))
}
