//! What the figures leave out: skipped functions, inlining, untimed calls, misuse and notes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::page::{GAP, Page, Style};
use super::{Report, left_out, reasons, units, was_called};

const USUAL_REASONS: usize = 8;
const USUAL_NAMES: usize = 5;
const USUAL_INLINED: usize = 5;
const USUAL_NOTES: usize = 20;

pub(super) fn write(report: &Report, page: &mut Page) {
    skipped(report, page);
    inlined(report, page);
    untimed(report, page);
    unfollowed(report, page);
    misuse(report, page);
    notes(report, page);
}

fn skipped(report: &Report, page: &mut Page) {
    let skipped = &report.profile.skipped;
    if skipped.is_empty() {
        return;
    }
    let mut by_reason: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for function in skipped {
        by_reason.entry(&function.reason).or_default().push(function);
    }
    let mut groups: Vec<_> = by_reason.into_iter().collect();
    groups.sort_by_key(|(_, functions)| Reverse(functions.len()));

    page.heading(&format!("Not hooked: {}", units::counted(skipped.len(), "function")));
    let shown = report.limit(USUAL_REASONS);
    for (reason, functions) in groups.iter().take(shown) {
        let names = functions.iter().map(|function| report.names.qualified(&function.name, &function.module));
        names_with_reason(page, &report.list(names, USUAL_NAMES), reason);
    }
    left_out(page, groups.len(), shown, "reason");
}

fn inlined(report: &Report, page: &mut Page) {
    let uncalled = report.profile.functions.iter().filter(|function| !was_called(function));
    let functions = report.called.iter().copied().chain(uncalled);
    let all: Vec<_> = functions.filter_map(|function| Some((function, function.inlined.as_ref()?))).collect();
    if all.is_empty() {
        return;
    }
    page.heading("Inlined, so some calls are not counted");
    let shown = &all[..report.limit(USUAL_INLINED).min(all.len())];
    for run in shown.chunk_by(|(_, one), (_, next)| one.hint == next.hint) {
        for (function, inlined) in run {
            let mut places = format!(" in {}", units::counted(inlined.copies, "place"));
            if !inlined.into.is_empty() {
                places += &format!(": {}", report.list(inlined.into.iter().cloned(), USUAL_NAMES));
            }
            page.advance(GAP);
            page.flow(2 * GAP, Style::Name, &report.label(function));
            page.flow(2 * GAP, Style::Plain, &places);
            page.end_line();
        }
        let hint = &run[0].1.hint;
        if !hint.is_empty() {
            page.paragraph(2 * GAP, Style::Plain, hint);
        }
    }
    left_out(page, all.len(), shown.len(), "function");
}

fn untimed(report: &Report, page: &mut Page) {
    let mut by_reason: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for &function in &report.called {
        let with_reason = function.untimed_reasons.values().fold(0u64, |sum, &calls| sum.saturating_add(calls));
        let reasons = function.untimed_reasons.iter().map(|(key, &calls)| (reasons::untimed(key), calls));
        let rest = ("The profile gives no reason.", function.untimed.saturating_sub(with_reason));
        for (reason, calls) in reasons.chain([rest]).filter(|&(_, calls)| calls > 0) {
            by_reason.entry(reason).or_default().push((function, calls));
        }
    }
    if by_reason.is_empty() {
        return;
    }
    let mut groups: Vec<_> = by_reason.into_iter().collect();
    groups.sort_by_cached_key(|(_, shares)| Reverse(shares.iter().map(|&(_, calls)| u128::from(calls)).sum::<u128>()));

    page.heading("Counted but not timed");
    let shown = report.limit(USUAL_REASONS);
    for (reason, shares) in groups.iter_mut().take(shown) {
        shares.sort_by_key(|&(_, calls)| Reverse(calls));
        let names = shares
            .iter()
            .map(|(function, calls)| format!("{} ({})", report.label(function), units::counted(calls, "call")));
        names_with_reason(page, &report.list(names, USUAL_NAMES), reason);
    }
    left_out(page, groups.len(), shown, "reason");
}

fn unfollowed(report: &Report, page: &mut Page) {
    let functions: Vec<_> = report.called.iter().filter(|function| function.unfollowed_calls > 0).collect();
    if functions.is_empty() {
        return;
    }
    let all: u128 = functions.iter().map(|function| u128::from(function.unfollowed_calls)).sum();
    page.heading(&format!("Not followed by --depth: {}", units::counted(all, "indirect call")));
    let names = functions.iter().map(|function| format!("{} ({})", report.label(function), function.unfollowed_calls));
    names_with_reason(page, &report.list(names, USUAL_NAMES), "Their targets count as self time. Name them with -f.");
}

fn names_with_reason(page: &mut Page, names: &str, reason: &str) {
    page.paragraph(GAP, Style::Name, names);
    page.paragraph(2 * GAP, Style::Plain, reason);
}

fn misuse(report: &Report, page: &mut Page) {
    let mut misuse: Vec<_> = report.profile.misuse.iter().filter(|&(_, &times)| times > 0).collect();
    if misuse.is_empty() {
        return;
    }
    misuse.sort_by_key(|&(_, &times)| Reverse(times));
    page.heading("Misuse of frames");
    let shown = report.limit(USUAL_REASONS);
    for (reason, times) in misuse.iter().take(shown) {
        page.paragraph(GAP, Style::Warning, &format!("{reason}: {}", units::counted(times, "time")));
    }
    left_out(page, misuse.len(), shown, "reason");
}

fn notes(report: &Report, page: &mut Page) {
    let of_samplers: BTreeSet<_> = report.called.iter().map(|function| &function.sampler_note).collect();
    let notes: Vec<_> = report.profile.notes.iter().chain(of_samplers).filter(|note| !note.is_empty()).collect();
    if notes.is_empty() {
        return;
    }
    page.heading("Notes");
    let shown = report.limit(USUAL_NOTES);
    for note in notes.iter().take(shown) {
        page.paragraph(GAP, Style::Warning, note);
    }
    left_out(page, notes.len(), shown, "note");
}
