//! A flame graph with no script, so that it works as an image in a pull request or a wiki.

use std::cmp::Reverse;

use super::Weight;
use super::markup::Text;
use crate::flame::Flame;
use crate::model::Profile;
use crate::names::Names;
use crate::shorten::shorten;
use crate::tree::{self, TOP};
use crate::units;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADER: usize = 52;
const ROW: usize = 18;
/// The advance of the monospaced font at 12 pixels.
const CHARACTER: f64 = 7.25;
const PADDING: f64 = 4.0;
/// A narrower frame would not be seen, and is left out with all that is above it.
const NARROWEST: f64 = 0.2;
const LONGEST_TITLE: usize = 120;
const LONGEST_LEGEND: usize = 112;
/// For a step in square brackets, such as a wait.
const COOL: &str = "#a5c8f0";

pub(super) fn render(profile: &Profile, weight: Weight) -> String {
    let has_other_calls =
        profile.functions.iter().any(|function| !function.kind.is_in_tree() && function.is_measured());
    let legend = match weight {
        Weight::Samples if weight.is_in(profile) => "Width is samples. Callers are below their callees.",
        _ if weight.is_in(profile) => "Width is wall time. Callers are below their callees.",
        _ if has_other_calls => "Spans and stalls have no place in the call tree. Use --weight inside.",
        _ => "No call was measured.",
    };
    draw(profile, weight, legend)
}

pub(super) fn render_flame(run: &Profile, flame: &Flame) -> String {
    let legend = format!("{}. Width is wall time; blue is a state, not code.", shorten(&flame.title, LONGEST_LEGEND));
    draw(&flame.as_profile(run), Weight::Inside, &legend)
}

fn draw(profile: &Profile, weight: Weight, legend: &str) -> String {
    let nodes = tree::build(profile);
    let names = Names::new(profile);
    let all = weight.under(&nodes[TOP]);
    let share = |node: usize| weight.under(&nodes[node]) as f64 / all.max(1) as f64;
    let width = |node| share(node) * (WIDTH - 2.0 * MARGIN);
    let amount =
        |figure| if weight == Weight::Samples { units::counted(figure, "sample") } else { units::time(figure) };

    let mut frames = Vec::new();
    let mut pending = vec![(TOP, 0, MARGIN)];
    while let Some((node, depth, mut x)) = pending.pop() {
        frames.push((node, depth, x));
        let mut children = nodes[node].children.clone();
        children.sort_by_key(|&child| (Reverse(weight.under(&nodes[child])), nodes[child].name));
        for child in children.into_iter().take_while(|&child| width(child) >= NARROWEST) {
            pending.push((child, depth + 1, x));
            x += width(child);
        }
    }
    let deepest = frames.iter().map(|&(_, depth, _)| depth).max().unwrap_or(0);
    let height = HEADER + (deepest + 1) * ROW + MARGIN as usize;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
         font-family=\"ui-monospace, Menlo, Consolas, monospace\" font-size=\"12\" fill=\"#1c1917\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
         <text x=\"{MARGIN}\" y=\"22\" font-size=\"15\" font-weight=\"bold\">{}</text>\n\
         <text x=\"{MARGIN}\" y=\"40\" fill=\"#57534e\">{}</text>\n",
        Text(&shorten(&profile.title(), LONGEST_TITLE)),
        Text(legend)
    );
    for (index, depth, x) in frames.into_iter().filter(|_| all > 0) {
        let node = &nodes[index];
        let (name, calls) = match index {
            TOP => ("all".to_owned(), String::new()),
            _ if weight == Weight::Inside => (node.name.to_owned(), String::new()),
            _ => (names.of_step(node.name, node.id), format!(", {}", units::counted(node.calls, "call"))),
        };
        let y = HEADER + (deepest - depth) * ROW;
        let width = width(index);
        let percent = 100.0 * share(index);
        svg += &format!(
            "<g><title>{} ({}, {percent:.1}%{calls})</title>\
             <rect x=\"{x:.2}\" y=\"{y}\" width=\"{width:.2}\" height=\"{}\" rx=\"2\" fill=\"{}\"/>",
            Text(&name),
            amount(weight.under(node)),
            ROW - 1,
            if weight == Weight::Inside && name.starts_with('[') { COOL.to_owned() } else { colour(&name) }
        );
        let room = ((width - 2.0 * PADDING) / CHARACTER) as usize;
        if room >= 3 {
            svg += &format!("<text x=\"{:.2}\" y=\"{}\">{}</text>", x + PADDING, y + 13, Text(&shorten(&name, room)));
        }
        svg += "</g>\n";
    }
    svg + "</svg>\n"
}

/// A warm colour that depends on the name alone, so that two graphs can be compared by eye.
fn colour(name: &str) -> String {
    let hash = name.bytes().fold(0u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("#f8{:02x}{:02x}", 150 + hash % 70, 90 + hash / 70 % 50)
}
