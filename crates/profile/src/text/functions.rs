//! The table of functions and the lines under it.

use super::page::{Cell, Columns, GAP, Page, Style};
use super::{Report, left_out, overhead, units, was_called};
use crate::model::{Function, Kind, Role};
use crate::select::Sort;
use crate::shorten::shorten;

const USUAL_ROWS: usize = 15;
/// Up to this many functions that were never called are named. More are only counted.
const USUAL_NEVER_CALLED: usize = 6;
/// A callee or a wait has a row if its total or its maximum is this fraction of a chosen function's.
const LEAST_SHARE: u64 = 100;
/// Fewer rows than this take hardly more room than saying that they are left out.
const FEWEST_LEFT_OUT: usize = 3;
const NARROWEST_NAME: usize = 16;
const WIDEST_NAME: usize = 72;

/// The functions that there is room for.
pub(super) fn leading<'a>(report: &'a Report) -> &'a [&'a Function] {
    &report.called[..report.options.top.unwrap_or(USUAL_ROWS).min(report.called.len())]
}

/// The functions that have a row. Callees and waits that can explain nothing have none, unless the user has ranked them.
fn shown<'a>(report: &'a Report) -> Vec<&'a Function> {
    let leading = leading(report);
    if report.options.top.is_some() || report.options.sort != Sort::default() {
        return leading.to_vec();
    }
    let chosen = || leading.iter().filter(|function| function.role == Role::Chosen && function.unit == "ns");
    let least_max = chosen().map(|function| function.max).min().unwrap_or(0) / LEAST_SHARE;
    let least_total = chosen().map(|function| function.total).min().unwrap_or(0) / LEAST_SHARE;
    let is_slight = |function: &Function| {
        function.role != Role::Chosen
            && function.is_measured()
            && function.max < least_max
            && function.total < least_total
    };
    let telling: Vec<_> = leading.iter().copied().filter(|function| !is_slight(function)).collect();
    if leading.len() - telling.len() < FEWEST_LEFT_OUT { leading.to_vec() } else { telling }
}

pub(super) fn write(report: &Report, page: &mut Page) {
    let shown = &shown(report);
    let rivalled = overhead::rivalled(report);
    let is_rivalled = |function: &Function| rivalled.contains(&function.id);
    if !shown.is_empty() {
        page.end_line();
        table(report, page, shown, is_rivalled);
    }
    left_out(page, report.called.len(), shown.len(), "function");
    never_called(report, page);
    if let Some(statement) = overhead::statement(report) {
        page.paragraph(2, Style::Dim, &statement);
    }
    if shown.iter().any(|function| is_rivalled(function)) {
        let advice = "~ That cost rivals these times. For truer ones, profile fewer tiny functions.";
        page.paragraph(2, Style::Warning, advice);
    }
}

fn table(report: &Report, page: &mut Page, functions: &[&Function], is_rivalled: impl Fn(&Function) -> bool) {
    let (name_title, count_title) = match report.only_kind() {
        Some(Kind::Stall) => ("loop", "stretches"),
        Some(Kind::Span) => ("span", "count"),
        _ => ("function", "calls"),
    };
    let titles = [count_title, "total", "self", "p50", "p99", "max"];
    // A stretch or a span has no callees, so its self time is its total.
    let has_callees = !matches!(report.only_kind(), Some(Kind::Stall | Kind::Span));
    let is_shown = |column: &usize| has_callees || titles[*column] != "self";
    let titles = if functions.iter().any(|function| function.is_measured()) { &titles[..] } else { &titles[..1] };
    let sorted = titles.iter().position(|&title| title == report.options.sort.name());
    let row = |texts: &[String], style| -> Vec<Cell> {
        let style = |column| if Some(column) == sorted { Style::Strong } else { style };
        (0..titles.len()).filter(is_shown).map(|column| Cell::right(style(column), &texts[column])).collect()
    };
    let mut rows = vec![row(&titles.iter().map(|&title| title.to_owned()).collect::<Vec<_>>(), Style::Dim)];
    rows.extend(functions.iter().map(|function| row(&figures(function, is_rivalled(function)), Style::Plain)));

    let figures_width = Columns::fitting(rows.iter().map(Vec::as_slice)).width();
    let name_room = page.room_after(GAP + figures_width).clamp(NARROWEST_NAME, WIDEST_NAME);
    rows[0].insert(0, Cell::left(Style::Dim, name_title));
    for (row, function) in rows[1..].iter_mut().zip(functions) {
        row.insert(0, Cell::left(Style::Name, &shorten(&report.label(function), name_room)));
    }

    let columns = Columns::fitting(rows.iter().map(Vec::as_slice));
    let corrected = overhead::corrected_self_times(report);
    let remarks = functions.iter().map(|function| remarks(function, corrected.get(&function.id).copied()));
    let remarks = std::iter::once(String::new()).chain(remarks);
    for (row, remarks) in rows.iter().zip(remarks) {
        let hang = page.cells(GAP, &columns, row);
        page.flow(hang, Style::Warning, &remarks);
        page.end_line();
    }
}

fn figures(function: &Function, rivalled: bool) -> [String; 6] {
    let measured = |text: String| if function.is_measured() { text } else { "-".to_owned() };
    let cost = |figure| measured(units::cost(figure, &function.unit));
    [
        units::count(function.calls),
        format!("{}{}", if rivalled { "~" } else { "" }, cost(function.total)),
        measured(units::time(function.self_time)),
        cost(function.p50),
        cost(function.p99),
        cost(function.max),
    ]
}

fn remarks(function: &Function, corrected_self: Option<u64>) -> String {
    let some = |calls: u64, what| match calls {
        0 => None,
        _ if calls == function.calls && calls > 1 => Some(format!("all {what}")),
        _ => Some(format!("{} {what}", units::count(calls))),
    };
    let remarks = [
        match function.role {
            Role::Chosen | Role::Callee => None,
            Role::Wait => Some("wait".to_owned()),
            Role::Idle => Some("idle".to_owned()),
        },
        (function.sampler != "wall").then(|| function.sampler.clone()),
        corrected_self.map(|time| format!("self ~{} unprofiled", units::time(time))),
        function.background.then(|| "background".to_owned()),
        function.per_poll.then(|| "per poll".to_owned()),
        function.busy.map(|busy| format!("busy {}", units::time(busy))),
        function.polls.map(|polls| units::counted(polls, "poll")),
        some(function.unwound, "unwound"),
        some(function.untimed, "untimed"),
        function.inlined.as_ref().map(|_| "also inlined".to_owned()),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn never_called(report: &Report, page: &mut Page) {
    // An inlined function may well have run, and has a section of its own. Nobody asked for a callee or a wait by name.
    let uncalled: Vec<_> = report
        .profile
        .functions
        .iter()
        .filter(|function| function.role == Role::Chosen && !was_called(function) && function.inlined.is_none())
        .collect();
    if uncalled.is_empty() {
        return;
    }
    let which = if uncalled.len() <= report.limit(USUAL_NEVER_CALLED) {
        uncalled.iter().map(|function| report.label(function)).collect::<Vec<_>>().join(", ")
    } else {
        let command = page.command(&format!("--top {}", uncalled.len()));
        format!("{} functions (`{command}` names them)", units::count(uncalled.len()))
    };
    page.paragraph(2, Style::Dim, &format!("Never called: {which}"));
}
