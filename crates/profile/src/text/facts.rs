//! The lines under a call: its cause, and the facts behind that.

use super::page::{GAP, Page, Style, width};
use super::stacks::{self, StackLine};
use super::{Report, callers, gaps, units};
use crate::model::{InFlight, Os, WorstCall};
use crate::shorten::shorten;

const USUAL_CHILDREN: usize = 3;
/// A callee is named if it has this fraction of the call's time.
const LEAST_SHARE: u64 = 100;
const WIDEST_NAME: usize = 48;
const LABEL_WIDTH: usize = 5;

pub(super) struct Line {
    label: &'static str,
    /// A time that has a column of its own, or nothing.
    time: String,
    style: Style,
    text: String,
}

impl Line {
    fn new(label: &'static str, style: Style, text: String) -> Self {
        Self { label, time: String::new(), style, text }
    }
}

impl From<StackLine> for Line {
    fn from(StackLine { label, time, text }: StackLine) -> Self {
        Self { label, time, style: Style::Dim, text }
    }
}

/// How much is said of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Why,
    /// Its callees too. The rest has been said of the call that made it.
    Callees,
    All,
}

pub(super) fn lines(report: &Report, call: &WorstCall, extent: Extent) -> Vec<Line> {
    let mut lines = vec![Line::new("why", Style::Warning, call.cause().unwrap_or_default().to_owned())];
    if extent == Extent::All {
        lines.extend(stacks::inside_lines(call).into_iter().map(Line::from));
        lines.extend(gaps::lines(call).map(Line::from));
    }
    if extent != Extent::Why {
        lines.push(Line::new("time", Style::Dim, breakdown(report, call)));
    }
    if extent == Extent::All {
        lines.push(Line::new("os", Style::Dim, call.os.map(system).unwrap_or_default()));
        lines.push(Line::new("from", Style::Dim, callers::line(&call.stack, report.limit(callers::USUAL_FRAMES))));
    }
    lines.retain(|line| !line.text.is_empty());
    lines
}

pub(super) fn lines_in_flight(call: &InFlight) -> Vec<Line> {
    let why = (!call.why.is_empty()).then(|| Line::new("why", Style::Warning, call.why.clone()));
    why.into_iter().chain(stacks::stuck_lines(call).into_iter().map(Line::from)).collect()
}

pub(super) fn write(page: &mut Page, lines: &[Line]) {
    let time_width = lines.iter().map(|line| width(&line.time)).max().unwrap_or(0);
    for line in lines {
        page.advance(2 * GAP);
        page.flow(0, Style::Dim, line.label);
        page.advance(LABEL_WIDTH + 1 - line.label.len());
        let mut hang = 2 * GAP + LABEL_WIDTH + 1;
        if !line.time.is_empty() {
            page.advance(time_width - width(&line.time));
            page.flow(hang, Style::Plain, &line.time);
            page.advance(GAP);
            hang += time_width + GAP;
        }
        page.flow(hang, line.style, &line.text);
        page.end_line();
    }
}

fn breakdown(report: &Report, call: &WorstCall) -> String {
    let least = if report.options.top.is_some() { 0 } else { call.elapsed.unwrap_or(call.cost) / LEAST_SHARE };
    let telling = call.children.iter().filter(|child| child.total >= least).count();
    let shown = report.limit(USUAL_CHILDREN).min(telling);
    let mut parts: Vec<_> = call.elapsed.map(|wall| format!("wall {}", units::time(wall))).into_iter().collect();
    parts.extend(call.children.iter().take(shown).map(|child| {
        let calls = if child.calls == 1 { String::new() } else { format!(" x{}", units::count(child.calls)) };
        let total = units::time(child.total);
        let usual = if child.usual_total == 0 { "none".to_owned() } else { units::time(child.usual_total) };
        format!("{}{calls} {total} (usually {usual})", shorten(&child.name, WIDEST_NAME))
    }));
    if call.children.len() > shown {
        parts.push(units::counted(call.children.len() - shown, "shorter callee"));
    }
    let own = call.self_time.filter(|_| !call.children.is_empty());
    parts.extend(own.map(|own| format!("self {}", units::time(own))));
    parts.extend(other_times(call));
    parts.join(", ")
}

/// How the time of a span or an async call divides, and what was taken off the cost.
pub(super) fn other_times(call: &WorstCall) -> Vec<String> {
    let mut parts = gaps::split(call);
    parts.extend(call.busy.map(|busy| format!("busy {}", units::time(busy))));
    parts.extend(call.polls.map(|polls| units::counted(polls, "poll")));
    parts.extend((call.idle > 0).then(|| format!("{} idle and not counted", units::time(call.idle))));
    parts
}

pub(super) fn system(os: Os) -> String {
    let counts = [
        (os.voluntary_switches, "wait"),
        (os.involuntary_switches, "preemption"),
        (os.minor_faults, "minor fault"),
        (os.major_faults, "major fault"),
    ];
    let counts = counts.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| units::counted(count, noun));
    std::iter::once(format!("{} on CPU", units::time(os.cpu))).chain(counts).collect::<Vec<_>>().join(", ")
}
