//! What the report opens with: which functions had late calls, how often, and why.

use std::cmp::Reverse;

use super::calls::description;
use super::page::{Cell, Columns, GAP, Page, Style};
use super::{Report, left_out, source, units};
use crate::call_names::number_of;
use crate::explain::{Certainty, Line};
use crate::model::{Cause, Function};
use crate::period;
use crate::shorten::shorten;

const USUAL_CAUSES: usize = 5;
/// A cause that names no code has a row if it has this fraction of its function's late time.
const LEAST_SHARE: u64 = 50;
const WIDEST_NAME: usize = 60;
/// A longer description loses its middle, unless `--top` is given.
const WIDEST_EXAMPLE: usize = 160;

struct Entry<'a> {
    function: &'a Function,
    cause: &'a Cause,
    /// The chosen functions under this one that were late by the same delay, and so have no entry of their own.
    inner: Vec<(&'a Function, &'a Cause)>,
}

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

    let mut entries = choose(report, &causes);
    let told = entries.iter().map(|entry| 1 + entry.inner.len()).sum();
    let totals: Vec<_> = entries.iter().map(total).collect();
    let columns = Columns::fitting(totals.iter().map(|cells| cells.as_slice()));
    while let Some(function) = entries.first().map(|entry| entry.function) {
        how_often(report, page, function);
        for entry in entries.extract_if(.., |entry| entry.function.id == function.id) {
            write_entry(report, page, &columns, &entry);
        }
    }
    left_out(page, causes.len(), told, "cause");
    unwatched(report, page);
}

/// The costliest causes. With `--top`, none is passed over or told with another.
fn choose<'a>(report: &Report, causes: &[(&'a Function, &'a Cause)]) -> Vec<Entry<'a>> {
    let is_brief = report.options.top.is_none();
    let mut entries: Vec<Entry> = Vec::new();
    for &(function, cause) in causes {
        if is_brief && let Some(outer) = entries.iter_mut().find(|outer| is_same_delay(report, outer, function, cause))
        {
            outer.inner.push((function, cause));
        } else if entries.len() < report.limit(USUAL_CAUSES) && !(is_brief && is_slight(report, function, cause)) {
            entries.push(Entry { function, cause, inner: Vec::new() });
        }
    }
    entries
}

fn lines(report: &Report, function: &Function, cause: &Cause) -> Vec<Line> {
    cause.worst.as_ref().map(|call| report.explainer().lines(function, call)).unwrap_or_default()
}

/// Whether a cause's calls are nearly all of an entry's, and it names no line that the entry doesn't.
fn is_same_delay(report: &Report, outer: &Entry, function: &Function, cause: &Cause) -> bool {
    let Some((outer_call, call)) = outer.cause.worst.as_ref().zip(cause.worst.as_ref()) else { return false };
    let is_nearly_all = cause.calls == outer.cause.calls && cause.total >= outer.cause.total / 5 * 4;
    call.is_inside(outer_call) && is_nearly_all && {
        let told = lines(report, outer.function, outer.cause);
        lines(report, function, cause).iter().all(|line| told.contains(line))
    }
}

fn is_slight(report: &Report, function: &Function, cause: &Cause) -> bool {
    let all = function.causes.iter().map(|cause| cause.total).fold(0, u64::saturating_add);
    let is_placed = |call| report.explainer().diagnose(function, call).certainty() == Certainty::Placed;
    cause.total < all / LEAST_SHARE && cause.worst.as_ref().is_some_and(|call| !is_placed(call))
}

/// Such as `handle: 4 of 4,000 calls were late, over 278 µs; the median is 92.7 µs`.
fn how_often(report: &Report, page: &mut Page, function: &Function) {
    let late: u128 = function.causes.iter().map(|cause| u128::from(cause.calls)).sum();
    let all = function.late.map_or(function.timed_calls(), |_| function.watched_calls());
    let verb = if late == 1 { "was" } else { "were" };
    let mut text = format!(": {} of {} {verb} late", units::count(late), units::counted(all, function.noun()));
    // A threshold follows the median, so it may have risen past calls that were late in their day.
    let holds = |threshold: &u64| function.causes.iter().all(|cause| cause.max > *threshold);
    if let Some(threshold) = function.late.map(|late| late.threshold).filter(holds) {
        text += &format!(", over {}", units::cost(threshold, &function.unit));
    }
    if function.timed_calls() > 1 {
        text += &format!("; the median is {}", units::cost(function.p50, &function.unit));
    }
    let remark = if function.background { ", in the background" } else { "" };
    page.advance(GAP);
    page.flow(2 * GAP, Style::Name, &shorten(&report.label(function), WIDEST_NAME));
    page.flow(2 * GAP, Style::Plain, &format!("{remark}{text}"));
    page.end_line();
}

fn total(entry: &Entry) -> [Cell; 1] {
    [Cell::right(Style::Strong, &units::cost(entry.cause.total, &entry.function.unit))]
}

fn write_entry(report: &Report, page: &mut Page, columns: &Columns, entry: &Entry) {
    let Entry { function, cause, inner } = entry;
    let hang = page.cells(GAP, columns, &total(entry));
    page.flow(hang, Style::Warning, &cause.why);
    page.end_line();
    source::write_named(page, hang, report.profile, &cause.why, &lines(report, function, cause));
    page.advance(hang);
    page.flow(hang, Style::Plain, &(figures("", function, cause) + &example(report, function, cause)));
    page.end_line();
    for (function, cause) in inner {
        let label = shorten(&report.label(function), WIDEST_NAME);
        page.advance(hang);
        page.flow(hang, Style::Dim, &format!("nearly all in {label}{}", example(report, function, cause)));
        page.end_line();
    }
}

/// Such as `4 calls of handle, max 104 ms`.
pub fn cause_figures(label: &str, function: &Function, cause: &Cause) -> String {
    let remark = if function.background { " in the background" } else { "" };
    figures(&format!(" of {}{remark}", shorten(label, WIDEST_NAME)), function, cause)
}

fn figures(whose: &str, function: &Function, cause: &Cause) -> String {
    let noun = function.late_noun().trim_start_matches("late ");
    let period = period::of(cause).map(|period| format!(", every {}", units::time(period))).unwrap_or_default();
    let calls = format!("{}{whose}{period}", units::counted(cause.calls, noun));
    let max = units::cost(cause.max, &function.unit);
    match cause.worst {
        _ if cause.calls == 1 => calls,
        Some(_) => format!("{calls}, max {max}"),
        // Between two snapshots, only a bound is known.
        None => format!("{calls}, none over {max}"),
    }
}

/// The number of the costliest call, and what it was working on.
fn example(report: &Report, function: &Function, cause: &Cause) -> String {
    let Some(call) = &cause.worst else { return String::new() };
    let number = number_of(function, call).map(|number| format!(" (#{number})")).unwrap_or_default();
    // Bare registers are not worth printing twice.
    let is_listed = function.worst.iter().any(|worst| worst.is_same_call(call));
    match description(&call.description, if is_listed { &[] } else { &call.arguments }) {
        (_, text) if text.is_empty() => number,
        (_, text) if report.options.top.is_some() => format!("{number}: {text}"),
        (_, text) => format!("{number}: {}", shorten(&text, WIDEST_EXAMPLE)),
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
