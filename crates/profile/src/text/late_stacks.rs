//! The stacks of the late calls as a tree, for `--weight inside`.

use std::cmp::Reverse;

use super::page::{self, Cell, Columns, GAP, Page, Style};
use super::{Options, Report, header, units};
use crate::flame::Flame;
use crate::model::Profile;
use crate::tree::{self, Node, TOP};

/// A branch has a row if it has this fraction of the time, or is among the `--top` longest.
const LEAST_SHARE: u64 = 100;
/// Rows are indented no further than this.
const DRAWN_LEVELS: usize = 12;

struct Row {
    time: u64,
    guides: String,
    /// Steps that have nearly the same time share a row.
    steps: String,
}

pub(crate) fn render(profile: &Profile, flame: &Flame, options: &Options) -> String {
    let paths = flame.as_profile(profile);
    let nodes = tree::build(&paths);
    let whole = nodes[TOP].all_self_time;
    let mut times: Vec<_> = nodes.iter().map(|node| node.all_self_time).collect();
    times.sort_unstable_by_key(|&time| Reverse(time));
    let least = (whole / LEAST_SHARE).min(times.get(options.top.unwrap_or(0)).copied().unwrap_or(0));
    let rows = outline(&nodes, least);
    let cells = |row: &Row| {
        [Cell::right(Style::Strong, &units::time(row.time)), Cell::right(Style::Dim, &units::percent(row.time, whole))]
    };
    let figures: Vec<_> = rows.iter().map(cells).collect();
    let columns = Columns::fitting(figures.iter().map(|cells| &cells[..]));

    let mut page = Page::new(options);
    header(&Report::new(profile, options), &mut page);
    page.heading(&format!("{}: {}, outermost frame first", flame.title, units::time(whole)));
    for (row, figures) in rows.iter().zip(&figures) {
        let hang = page.cells(GAP, &columns, figures);
        page.flow(hang, Style::Dim, &row.guides);
        page.flow(hang + page::width(&row.guides) + GAP, Style::Name, &row.steps);
        page.end_line();
    }
    if nodes.iter().any(|node| node.all_self_time < least) {
        let command = page.command(&format!("--weight inside --top {}", nodes.len() - 1));
        page.paragraph(GAP, Style::Dim, &format!("The shortest branches are left out (`{command}` shows all)"));
    }
    page.finish()
}

/// In reading order. A stack may be too deep for recursion.
fn outline(nodes: &[Node], least: u64) -> Vec<Row> {
    let time = |node: usize| nodes[node].all_self_time;
    let shown_under =
        |node: usize| Vec::from_iter(nodes[node].children.iter().copied().filter(|&child| time(child) >= least));
    let mut rows = Vec::new();
    let mut pending = vec![(TOP, 0, true, String::new())];
    while let Some((mut node, depth, is_last, inherited)) = pending.pop() {
        let (own, passed_on) = match depth {
            0 | 1 => ("", ""),
            _ if depth > DRAWN_LEVELS => ("… ", ""),
            _ if is_last => ("└ ", "  "),
            _ => ("├ ", "│ "),
        };
        if node != TOP {
            let mut names = vec![nodes[node].name];
            let nearly_all = time(node) - time(node) / LEAST_SHARE;
            while let [only] = shown_under(node)[..]
                && time(only) >= nearly_all
            {
                node = only;
                names.push(nodes[node].name);
            }
            rows.push(Row { time: time(node), guides: inherited.clone() + own, steps: names.join(" > ") });
        }
        let mut children = shown_under(node);
        children.sort_by_key(|&child| time(child));
        let lightest_first = children.into_iter().enumerate();
        pending
            .extend(lightest_first.map(|(rank, child)| (child, depth + 1, rank == 0, inherited.clone() + passed_on)));
    }
    rows
}
