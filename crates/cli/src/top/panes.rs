//! The text of the lower pane.

use std::cmp::Reverse;

use slowcall_profile::text::{self, StackLine};
use slowcall_profile::{Cause, Function, InFlight, Profile, units, wrap};

use super::state::View;

/// How many of a function's causes come before its worst calls.
const LEADING_CAUSES: usize = 2;
/// Making the lines of more would slow each refresh.
const MOST_ENTRIES: usize = 200;
/// The width of the column that holds a cost or a label, with the gap after it.
const MARGIN: usize = 10;

/// The lines of the pane that is chosen, each with whether it is a heading.
pub fn lines(view: &View, selected: Option<&Function>, width: usize) -> Vec<(bool, String)> {
    let mut pane = Pane { lines: Vec::new(), width };
    match view.pane {
        0 => selected.into_iter().for_each(|function| pane.worst_calls(function)),
        1 => pane.in_flight(&view.profile),
        2 => pane.lines = tree(view),
        _ => pane.causes(view),
    }
    if pane.lines.is_empty() { vec![(false, "None yet.".into())] } else { pane.lines }
}

struct Pane {
    lines: Vec<(bool, String)>,
    width: usize,
}

impl Pane {
    fn causes(&mut self, view: &View) {
        let mut causes = Vec::new();
        for function in view.profile.functions.iter().filter(|function| view.matches(&function.name)) {
            causes.extend(function.causes.iter().map(|cause| (function, cause)));
        }
        causes.sort_by_key(|(function, cause)| (function.background, Reverse(cause.total)));
        for (function, cause) in causes.into_iter().take(MOST_ENTRIES) {
            self.wrapped(true, &units::cost(cause.total, &function.unit), &cause.why);
            self.lines.push((false, format!("{:MARGIN$}{}", "", figures(function, cause))));
        }
    }

    fn worst_calls(&mut self, function: &Function) {
        for cause in function.causes.iter().take(LEADING_CAUSES) {
            let total = units::cost(cause.total, &function.unit);
            self.wrapped(false, "cause", &format!("{total} in {}: {}", units::counted(cause.calls, "call"), cause.why));
        }
        for (rank, call) in function.worst.iter().enumerate() {
            let cost = units::cost(call.cost, &function.unit);
            self.lines.push((true, format!("{cost:>8}  {}", described(&call.description, &call.arguments))));
            self.wrapped(false, "why", &call.why);
            if rank == 0 {
                self.stacks(text::inside_lines(call));
            }
            let callers: Vec<_> = call.stack.iter().take(5).map(|frame| frame.function.as_str()).collect();
            for (label, text) in [("during", call.context.join(" > ")), ("from", callers.join(" < "))] {
                self.lines.extend((!text.is_empty()).then(|| (false, format!("{label:>8}  {text}"))));
            }
        }
    }

    fn in_flight(&mut self, profile: &Profile) {
        let mut calls: Vec<_> = profile.in_flight.iter().collect();
        calls.sort_by_key(|call| Reverse(call.elapsed));
        for (rank, call) in calls.into_iter().enumerate() {
            self.lines.push((call.stuck.is_some(), open_call(call)));
            if rank < MOST_ENTRIES {
                self.wrapped(false, "why", &call.why);
                self.stacks(text::stuck_lines(call));
            }
        }
    }

    fn stacks(&mut self, lines: Vec<StackLine>) {
        for line in lines {
            self.wrapped(false, line.label, format!("{} {}", line.time, line.text).trim_start());
        }
    }

    /// Text that may hold a `FILE:LINE`, which the edge of the screen must not cut. Empty text makes no line.
    fn wrapped(&mut self, is_heading: bool, label: &str, text: &str) {
        for (index, line) in wrap(text, self.width.saturating_sub(MARGIN)).into_iter().enumerate() {
            let label = if index == 0 { label } else { "" };
            self.lines.push((is_heading, format!("{label:>8}  {line}")));
        }
    }
}

fn figures(function: &Function, cause: &Cause) -> String {
    let figures = text::cause_figures(&function.name, function, cause);
    let example = cause.worst.as_ref().map(|call| described(&call.description, &call.arguments));
    example.filter(|text| !text.is_empty()).map_or(figures.clone(), |example| format!("{figures}: {example}"))
}

fn described(description: &str, arguments: &[u64]) -> String {
    let registers = arguments.iter().take(3).enumerate().map(|(index, value)| format!("arg{index}={value:#x}"));
    if description.is_empty() { registers.collect::<Vec<_>>().join(" ") } else { description.to_owned() }
}

fn open_call(call: &InFlight) -> String {
    let age = units::cost(call.elapsed, "ns");
    let description = described(&call.description, &call.arguments);
    format!("{age:>8}  {}  {description}  {}  thread {}", call.path.join(" > "), call.context.join(" > "), call.tid)
}

fn tree(view: &View) -> Vec<(bool, String)> {
    let paths = &view.profile.paths;
    let totals: std::collections::HashMap<&[String], u64> =
        paths.iter().map(|row| (&row.path[..], row.total)).collect();
    let mut rows: Vec<_> = paths.iter().filter(|row| row.path.iter().any(|name| view.matches(name))).collect();
    rows.sort_by_cached_key(|row| {
        (1..=row.path.len())
            .map(|len| (Reverse(totals.get(&row.path[..len]).copied()), &row.path[len - 1]))
            .collect::<Vec<_>>()
    });
    let line = |row: &slowcall_profile::CallPath| {
        let ([total, own], indent) =
            ([row.total, row.self_time].map(|time| units::cost(time, "ns")), "  ".repeat(row.path.len() - 1));
        (
            false,
            format!(
                "{total:>8} {own:>8} {:>11}  {indent}{}",
                units::count(row.calls),
                row.path.last().map_or("", String::as_str)
            ),
        )
    };
    let heading = (!rows.is_empty()).then(|| (true, format!("{:>8} {:>8} {:>11}", "total", "self", "calls")));
    heading.into_iter().chain(rows.into_iter().map(line)).collect()
}
