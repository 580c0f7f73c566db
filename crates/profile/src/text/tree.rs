//! The call tree, cut down to its heaviest paths.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::page::{self, Cell, Columns, GAP, Page, Style};
use super::{Report, left_out, units};
use crate::OVERFLOW;

const USUAL_ROWS: usize = 20;
/// Below this many levels a row gives its depth as a number, so that indentation is bounded.
const DRAWN_LEVELS: usize = 12;
const NARROWEST_NAME: usize = 16;
/// The node above the roots.
const TOP: usize = 0;

#[derive(Default)]
struct Node<'a> {
    name: &'a str,
    id: Option<u32>,
    parent: usize,
    children: Vec<usize>,
    calls: u64,
    total: u64,
    self_time: u64,
    samples: u64,
    /// The time of its children, each taken as at least that of its own children.
    below: u64,
    samples_below: u64,
    shown: bool,
}

impl Node<'_> {
    fn time(&self) -> u64 {
        self.total.max(self.below)
    }

    fn all_samples(&self) -> u64 {
        self.samples.saturating_add(self.samples_below)
    }

    fn weight(&self) -> (u64, u64, u64) {
        (self.time(), self.all_samples(), self.calls)
    }

    /// Whether its total lacks calls that are open or untimed. The slack allows for each child's rounding.
    fn is_incomplete(&self) -> bool {
        self.below.saturating_sub(self.total) > self.total / 100 + self.children.len() as u64
    }

    fn is_overflow(&self) -> bool {
        self.name == OVERFLOW && self.id.is_none()
    }
}

pub(super) fn write(report: &Report, page: &mut Page) {
    let mut nodes = build(report);
    let sampled = nodes[TOP].all_samples() > 0;
    let flat = nodes[TOP].children.len() == nodes.len() - 1;
    if flat && !sampled && !nodes.iter().any(Node::is_overflow) {
        return;
    }
    let shown = report.limit(USUAL_ROWS);
    choose(&mut nodes, shown);
    let rows = outline(&nodes);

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
        let function = node.id.and_then(|id| report.by_id.get(&id));
        let name = function.map_or_else(|| node.name.to_owned(), |function| report.label(function));
        let room = page.room_after(GAP + columns.width() + page::width(guides)).max(NARROWEST_NAME);
        page.flow(hang, Style::Dim, guides);
        page.flow(hang, if node.is_overflow() { Style::Warning } else { Style::Name }, &page::shorten(&name, room));
        if node.is_incomplete() {
            page.flow(hang, Style::Dim, " (open or untimed)");
        }
        page.end_line();
    }
    left_out(page, nodes.len() - 1, shown, "path");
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

/// Every node comes after its parent. Rows with one path are added up, and missing parents are supplied.
fn build<'a>(report: &Report<'a>) -> Vec<Node<'a>> {
    let mut nodes = vec![Node::default()];
    let mut index = HashMap::with_capacity(report.profile.paths.len());
    for path in report.profile.paths.iter().filter(|path| !path.path.is_empty()) {
        let end = path.steps().fold(TOP, |parent, (name, id)| {
            *index.entry((parent, id, name)).or_insert_with(|| {
                let new = nodes.len();
                nodes.push(Node { name, id, parent, ..Node::default() });
                nodes[parent].children.push(new);
                new
            })
        });
        let node = &mut nodes[end];
        node.calls = node.calls.saturating_add(path.calls);
        node.total = node.total.saturating_add(path.total);
        node.self_time = node.self_time.saturating_add(path.self_time);
        node.samples = node.samples.saturating_add(path.samples);
    }
    for child in (1..nodes.len()).rev() {
        let (time, samples, parent) = (nodes[child].time(), nodes[child].all_samples(), nodes[child].parent);
        let parent = &mut nodes[parent];
        parent.below = parent.below.saturating_add(time);
        parent.samples_below = parent.samples_below.saturating_add(samples);
    }
    nodes
}

/// Marks the heaviest `count` nodes as shown, never a child before its parent.
fn choose(nodes: &mut [Node], count: usize) {
    let mut candidates = BinaryHeap::from([(nodes[TOP].weight(), Reverse(TOP))]);
    for _ in 0..=count {
        let Some((_, Reverse(heaviest))) = candidates.pop() else { return };
        nodes[heaviest].shown = true;
        candidates.extend(nodes[heaviest].children.iter().map(|&child| (nodes[child].weight(), Reverse(child))));
    }
}

/// The shown nodes in reading order, each with the guide lines before its name. A file may nest too deep for recursion.
fn outline<'a>(nodes: &'a [Node]) -> Vec<(&'a Node<'a>, String)> {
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
            node.children.iter().map(|&child| &nodes[child]).filter(|child| child.shown).collect();
        children.sort_by_key(|child| (child.weight(), Reverse(child.name)));
        let lightest_first = children.into_iter().enumerate();
        stack
            .extend(lightest_first.map(|(index, child)| (child, depth + 1, index == 0, inherited.clone() + passed_on)));
    }
    rows
}
