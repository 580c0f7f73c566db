//! The call tree, cut down to its heaviest paths.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::page::{self, Cell, Columns, GAP, Page, Style};
use super::{Report, left_out, units};
use crate::model::{OVERFLOW, Role};
use crate::shorten::shorten;
use crate::tree::{self, Node, TOP};

const USUAL_ROWS: usize = 20;
/// Below this many levels a row gives its depth as a number, so that indentation is bounded.
const DRAWN_LEVELS: usize = 12;
/// A path to a callee or a wait has a row if it has this fraction of its root's time.
const LEAST_SHARE: u64 = 100;
const NARROWEST_NAME: usize = 16;

pub(super) fn write(report: &Report, page: &mut Page) {
    let nodes = tree::build(report.profile);
    let sampled = nodes[TOP].all_samples() > 0;
    let is_brief = report.options.top.is_none() && !sampled;
    let is_chosen =
        |node: &Node| node.id.and_then(|id| report.names.function(id)).is_none_or(|f| f.role == Role::Chosen);
    let roots = &nodes[TOP].children;
    let flat = roots.len() == nodes.len() - 1;
    // The table has the same figures, and there is only one function that these can be under.
    let repeats_table =
        is_brief && roots.len() == 1 && nodes[2..].iter().all(|node| node.parent == 1 && !is_chosen(node));
    if (flat && !sampled || repeats_table) && !nodes.iter().any(Node::is_overflow) {
        return;
    }
    let mut least_times = vec![0; nodes.len()];
    for (index, node) in nodes.iter().enumerate().skip(1) {
        least_times[index] = if node.parent == TOP { node.time() / LEAST_SHARE } else { least_times[node.parent] };
    }
    let is_telling = |node: usize| !is_brief || is_chosen(&nodes[node]) || nodes[node].time() >= least_times[node];
    let rows = outline(&nodes, &choose(&nodes, report.limit(USUAL_ROWS), is_telling));

    let timed = nodes[TOP].time() > 0;
    let wanted = [timed, timed, true, sampled];
    let cells = |style, texts: [String; 4]| -> Vec<Cell> {
        texts.iter().zip(wanted).filter(|&(_, wanted)| wanted).map(|(text, _)| Cell::right(style, text)).collect()
    };
    let titles = cells(Style::Dim, ["total", "self", "calls", "samples"].map(str::to_owned));
    let figures: Vec<_> = rows.iter().map(|(node, _)| cells(Style::Plain, figures(node))).collect();
    let columns = Columns::fitting(figures.iter().chain([&titles]).map(Vec::as_slice));

    page.heading(&match report.profile.sampling {
        Some(sampling) if sampled => format!("Call tree, sampled every {}", units::time(sampling.interval)),
        _ => "Call tree".to_owned(),
    });
    page.cells(GAP, &columns, &titles);
    page.end_line();
    for ((node, guides), figures) in rows.iter().zip(&figures) {
        let hang = page.cells(GAP, &columns, figures);
        let name = report.names.of_step(node.name, node.id);
        let room = page.room_after(GAP + columns.width() + page::width(guides)).max(NARROWEST_NAME);
        page.flow(hang, Style::Dim, guides);
        page.flow(hang, if node.is_overflow() { Style::Warning } else { Style::Name }, &shorten(&name, room));
        if node.is_incomplete() {
            page.flow(hang, Style::Dim, " (open or untimed)");
        }
        page.end_line();
    }
    left_out(page, nodes.len() - 1, rows.len(), "path");
    let folded: u128 = nodes.iter().filter(|node| node.is_overflow()).map(|node| u128::from(node.calls)).sum();
    if folded > 0 {
        let calls = units::counted(folded, "call");
        let advice =
            format!("{OVERFLOW} holds {calls} that the tree had no room for. Raise --memory or the path limit.");
        page.paragraph(GAP, Style::Warning, &advice);
    }
}

fn figures(node: &Node) -> [String; 4] {
    let time = |time| if node.total == 0 { "-".to_owned() } else { units::time(time) };
    [time(node.total), time(node.self_time), units::count(node.calls), units::count(node.all_samples())]
}

/// Marks the heaviest `count` nodes as shown, never a child before its parent.
fn choose(nodes: &[Node], count: usize, is_telling: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut shown = vec![false; nodes.len()];
    let mut candidates = BinaryHeap::from([(nodes[TOP].weight(), Reverse(TOP))]);
    for _ in 0..=count {
        let Some((_, Reverse(heaviest))) = candidates.pop() else { break };
        shown[heaviest] = true;
        let children = nodes[heaviest].children.iter().filter(|&&child| is_telling(child));
        candidates.extend(children.map(|&child| (nodes[child].weight(), Reverse(child))));
    }
    shown
}

/// The shown nodes in reading order, each with the guide lines before its name. A file may nest too deep for recursion.
fn outline<'a>(nodes: &'a [Node], shown: &[bool]) -> Vec<(&'a Node<'a>, String)> {
    let mut rows = Vec::new();
    let mut stack = vec![(&nodes[TOP], 0, true, String::new())];
    while let Some((node, depth, last, inherited)) = stack.pop() {
        let (own, passed_on) = match depth {
            0 | 1 => (String::new(), ""),
            _ if depth > DRAWN_LEVELS => (format!("[{depth}] "), ""),
            _ if last => ("└ ".to_owned(), "  "),
            _ => ("├ ".to_owned(), "│ "),
        };
        if depth > 0 {
            rows.push((node, inherited.clone() + &own));
        }
        let mut children: Vec<_> =
            node.children.iter().filter(|&&child| shown[child]).map(|&child| &nodes[child]).collect();
        children.sort_by_key(|child| (child.weight(), Reverse(child.name)));
        let lightest_first = children.into_iter().enumerate();
        stack
            .extend(lightest_first.map(|(index, child)| (child, depth + 1, index == 0, inherited.clone() + passed_on)));
    }
    rows
}
