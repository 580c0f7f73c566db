//! The text of the lower pane.

use std::cmp::Reverse;

use slowcall_profile::{Function, Profile, units};

use super::state::View;

/// The lines of the pane that is chosen, each with whether it is a heading.
pub fn lines(view: &View, selected: Option<&Function>) -> Vec<(bool, String)> {
    let lines = match view.pane {
        0 => selected.map(worst_calls).unwrap_or_default(),
        1 => in_flight(&view.profile),
        _ => tree(view),
    };
    if lines.is_empty() { vec![(false, "None yet.".into())] } else { lines }
}

fn worst_calls(function: &Function) -> Vec<(bool, String)> {
    let mut lines = Vec::new();
    for call in &function.worst {
        lines.push((
            true,
            format!("{:>8}  {}", units::cost(call.cost, &function.unit), described(&call.description, &call.arguments)),
        ));
        let callers: Vec<_> = call.stack.iter().take(5).map(|frame| frame.function.as_str()).collect();
        let details = [("why", call.why.clone()), ("during", call.context.join(" > ")), ("from", callers.join(" < "))];
        lines.extend(
            details
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(label, text)| (false, format!("{label:>8}  {text}"))),
        );
    }
    lines
}

fn described(description: &str, arguments: &[u64]) -> String {
    let registers = arguments.iter().take(3).enumerate().map(|(index, value)| format!("arg{index}={value:#x}"));
    if description.is_empty() { registers.collect::<Vec<_>>().join(" ") } else { description.to_owned() }
}

fn in_flight(profile: &Profile) -> Vec<(bool, String)> {
    let mut calls: Vec<_> = profile.in_flight.iter().collect();
    calls.sort_by_key(|call| Reverse(call.elapsed));
    let line = |call: &slowcall_profile::InFlight| {
        let (age, path) = (units::cost(call.elapsed, "ns"), call.path.join(" > "));
        (
            false,
            format!(
                "{age:>8}  {path}  {}  {}  thread {}",
                described(&call.description, &call.arguments),
                call.context.join(" > "),
                call.tid
            ),
        )
    };
    calls.into_iter().map(line).collect()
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
