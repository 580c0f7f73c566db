//! The lines under a worst call: its cause, and the facts behind that.

use super::page::{GAP, Page, Style};
use super::{Report, units};
use crate::model::{Os, StackFrame, WorstCall};
use crate::shorten::shorten;

const USUAL_CHILDREN: usize = 3;
const USUAL_FRAMES: usize = 4;
const WIDEST_NAME: usize = 48;
const LABEL_WIDTH: usize = 5;

pub(super) type Line = (&'static str, Style, String);

pub(super) fn lines(report: &Report, call: &WorstCall, in_full: bool) -> Vec<Line> {
    let mut lines = vec![("why", Style::Warning, call.cause().unwrap_or_default().to_owned())];
    if in_full {
        lines.push(("time", Style::Dim, breakdown(report, call)));
        lines.push(("os", Style::Dim, call.os.map(system).unwrap_or_default()));
        lines.push(("from", Style::Dim, stack(report, &call.stack)));
    }
    lines.retain(|(_, _, text)| !text.is_empty());
    lines
}

pub(super) fn write(page: &mut Page, lines: &[Line]) {
    for (label, style, text) in lines {
        page.advance(2 * GAP);
        page.flow(0, Style::Dim, label);
        page.advance(LABEL_WIDTH + 1 - label.len());
        page.flow(2 * GAP + LABEL_WIDTH + 1, *style, text);
        page.end_line();
    }
}

fn breakdown(report: &Report, call: &WorstCall) -> String {
    let shown = report.limit(USUAL_CHILDREN);
    let mut parts: Vec<_> = call.elapsed.map(|wall| format!("wall {}", units::time(wall))).into_iter().collect();
    parts.extend(call.children.iter().take(shown).map(|child| {
        let calls = if child.calls == 1 { String::new() } else { format!(" x{}", units::count(child.calls)) };
        let total = units::time(child.total);
        let usual = units::time(child.usual_total);
        format!("{}{calls} {total} (usually {usual})", shorten(&child.name, WIDEST_NAME))
    }));
    if call.children.len() > shown {
        parts.push(format!("{} more", call.children.len() - shown));
    }
    let own = call.self_time.filter(|_| !call.children.is_empty());
    parts.extend(own.map(|own| format!("self {}", units::time(own))));
    parts.extend(call.busy.map(|busy| format!("busy {}", units::time(busy))));
    parts.extend(call.polls.map(|polls| units::counted(polls, "poll")));
    parts.extend((call.idle > 0).then(|| format!("{} idle and not counted", units::time(call.idle))));
    parts.join(", ")
}

fn system(os: Os) -> String {
    let counts = [
        (os.voluntary_switches, "wait"),
        (os.involuntary_switches, "preemption"),
        (os.minor_faults, "minor fault"),
        (os.major_faults, "major fault"),
    ];
    let counts = counts.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| units::counted(count, noun));
    std::iter::once(format!("{} on CPU", units::time(os.cpu))).chain(counts).collect::<Vec<_>>().join(", ")
}

fn stack(report: &Report, frames: &[StackFrame]) -> String {
    let shown = report.limit(USUAL_FRAMES);
    let described = frames.iter().take(shown).map(|frame| {
        let name = shorten(&frame.function, WIDEST_NAME);
        match (frame.file.as_deref().and_then(|path| path.rsplit('/').next()), frame.line) {
            (Some(file), Some(line)) => format!("{name} ({file}:{line})"),
            _ => name,
        }
    });
    described.chain((frames.len() > shown).then(|| "...".to_owned())).collect::<Vec<_>>().join(" < ")
}
