//! What the report opens with: the causes of all late calls.

use std::cmp::Reverse;

use super::calls::description;
use super::page::{Cell, Columns, GAP, Page, Style};
use super::{Report, left_out, source, units};
use crate::explain::Explainer;
use crate::model::{Cause, Function};
use crate::shorten::shorten;

const USUAL_CAUSES: usize = 5;
const USUAL_THRESHOLDS: usize = 3;
const WIDEST_NAME: usize = 60;
/// A longer description loses its middle, unless `--top` is given.
const WIDEST_EXAMPLE: usize = 160;

pub(super) fn write(report: &Report, page: &mut Page) {
    let mut causes = Vec::new();
    for &function in &report.called {
        causes.extend(function.causes.iter().map(|cause| (function, cause)));
    }
    if causes.is_empty() {
        return;
    }
    causes.sort_by_key(|(function, cause)| (function.background, Reverse(cause.total)));
    let calls: u128 = causes.iter().map(|(_, cause)| u128::from(cause.calls)).sum();
    // Worst calls expire, and causes don't.
    let period = if report.profile.window.is_some() { " in the whole run" } else { "" };
    let noun = if causes.len() == 1 { "Cause" } else { "Causes" };
    let late_call = causes[0].0.late_noun();
    let late_call =
        if causes.iter().all(|(other, _)| other.late_noun() == late_call) { late_call } else { "late call" };
    page.heading(&format!("{noun} of {}{period}, by total time", units::counted(calls, late_call)));

    let shown = &causes[..report.limit(USUAL_CAUSES).min(causes.len())];
    let total = |(function, cause): &(&Function, &Cause)| {
        [Cell::right(Style::Strong, &units::cost(cause.total, &function.unit))]
    };
    let explainer = Explainer::new(report.profile);
    let totals: Vec<_> = shown.iter().map(total).collect();
    let columns = Columns::fitting(totals.iter().map(|cells| cells.as_slice()));
    for ((function, cause), total) in shown.iter().zip(&totals) {
        let hang = page.cells(GAP, &columns, total);
        page.flow(hang, Style::Warning, &cause.why);
        page.end_line();
        page.advance(hang);
        let figures = cause_figures(&report.label(function), function, cause);
        page.flow(hang, Style::Plain, &(figures + &example(report, cause)));
        page.end_line();
        if let Some(call) = &cause.worst {
            source::write_named(page, hang, report.profile, &cause.why, &explainer.lines(function, call));
        }
    }
    left_out(page, causes.len(), shown.len(), "cause");
    thresholds(report, page, shown);
    unwatched(report, page);
}

/// Such as `4 calls of handle, max 104 ms`.
pub fn cause_figures(label: &str, function: &Function, cause: &Cause) -> String {
    let noun = function.late_noun().trim_start_matches("late ");
    let remark = if function.background { " in the background" } else { "" };
    let calls = format!("{} of {}{remark}", units::counted(cause.calls, noun), shorten(label, WIDEST_NAME));
    let max = units::cost(cause.max, &function.unit);
    match cause.worst {
        _ if cause.calls == 1 => calls,
        Some(_) => format!("{calls}, max {max}"),
        // Between two snapshots, only a bound is known.
        None => format!("{calls}, none over {max}"),
    }
}

/// What the costliest call was working on, after a colon.
fn example(report: &Report, cause: &Cause) -> String {
    let Some(call) = &cause.worst else { return String::new() };
    match description(&call.description, &call.arguments) {
        (_, text) if text.is_empty() => text,
        (_, text) if report.options.top.is_some() => format!(": {text}"),
        (_, text) => format!(": {}", shorten(&text, WIDEST_EXAMPLE)),
    }
}

fn thresholds(report: &Report, page: &mut Page, shown: &[(&Function, &Cause)]) {
    let mut thresholds = Vec::new();
    for (function, _) in shown {
        // A threshold follows the median, so it may have risen past calls that were late in their day.
        let holds = |threshold: &u64| function.causes.iter().all(|cause| cause.max > *threshold);
        let Some(threshold) = function.late.map(|late| late.threshold).filter(holds) else { continue };
        let name = shorten(&report.label(function), WIDEST_NAME);
        let text = format!("{} for {name}", units::cost(threshold, &function.unit));
        if thresholds.len() < report.limit(USUAL_THRESHOLDS) && !thresholds.contains(&text) {
            thresholds.push(text);
        }
    }
    if !thresholds.is_empty() {
        page.paragraph(GAP, Style::Dim, &format!("Late is over {}.", thresholds.join(", ")));
    }
}

fn unwatched(report: &Report, page: &mut Page) {
    let lates = report.called.iter().filter_map(|function| function.late);
    let calls: u128 = lates.map(|late| u128::from(late.unwatched)).sum();
    if calls > 0 {
        let text = format!("This leaves out {} from profiles that have no causes.", units::counted(calls, "call"));
        page.paragraph(GAP, Style::Warning, &text);
    }
}
