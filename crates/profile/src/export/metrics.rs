//! OpenMetrics text: counters and a histogram for each function, with its worst calls as exemplars.

use std::ops::RangeInclusive;

use crate::escape::escape;
use crate::model::{Function, Kind, Profile, WorstCall};
use crate::units;

/// The specification's limit on the characters in the names and values of an exemplar's labels.
const LONGEST_EXEMPLAR: usize = 128;

/// A family of histograms. Its bounds are the same in every process, or Prometheus could not add them up.
struct Family {
    name: &'static str,
    /// The unit in a profile, and in OpenMetrics. `None` for the family that takes all other units.
    unit: Option<(&'static str, &'static str)>,
    /// How many of the profile's units make one here.
    divisor: f64,
    /// The bounds are 1, 2 and 5 times these powers of ten, in the profile's unit.
    decades: RangeInclusive<u32>,
}

const FAMILIES: [Family; 3] = [
    Family { name: "slowcall_call_duration_seconds", unit: Some(("ns", "seconds")), divisor: 1e9, decades: 2..=10 },
    Family { name: "slowcall_call_cost_bytes", unit: Some(("bytes", "bytes")), divisor: 1.0, decades: 1..=9 },
    Family { name: "slowcall_call_cost", unit: None, divisor: 1.0, decades: 0..=10 },
];

type Counter = (&'static str, &'static str, fn(&Function) -> u64);

const COUNTERS: [Counter; 3] = [
    ("slowcall_calls", "Entries into the function.", |function| function.calls),
    ("slowcall_unwound_calls", "Calls left by an exception, a panic, longjmp or thread exit.", |function| {
        function.unwound
    }),
    ("slowcall_untimed_calls", "Calls that were counted but not measured.", |function| function.untimed),
];

pub(super) fn render(profile: &Profile, descriptions: bool) -> String {
    let labelled: Vec<_> = profile.functions.iter().map(|function| (function, labels(function))).collect();
    let mut text = String::new();
    for (name, help, figure) in COUNTERS {
        text += &format!("# TYPE {name} counter\n# HELP {name} {help}\n");
        text.extend(
            labelled.iter().map(|(function, labels)| format!("{name}_total{{{labels}}} {}\n", figure(function))),
        );
    }
    for family in &FAMILIES {
        let mut members = labelled.iter().filter(|(function, _)| family_of(function) == Some(family.name)).peekable();
        if members.peek().is_some() {
            let name = family.name;
            text += &format!("# TYPE {name} histogram\n");
            text.extend(family.unit.map(|(_, unit)| format!("# UNIT {name} {unit}\n")));
            text += &format!("# HELP {name} What each call cost, by the function's sampler.\n");
        }
        for (function, labels) in members {
            histogram(&mut text, family, function, labels, descriptions);
        }
    }
    text + "# EOF\n"
}

fn family_of(function: &Function) -> Option<&'static str> {
    FAMILIES.iter().find(|family| family.unit.is_none_or(|(unit, _)| unit == function.unit)).map(|family| family.name)
}

fn histogram(text: &mut String, family: &Family, function: &Function, labels: &str, descriptions: bool) {
    let bounds = family.decades.clone().flat_map(|decade| [1, 2, 5].map(|step| step * 10u64.pow(decade)));
    let bounds: Vec<_> = bounds.collect();
    let slot = |cost: u64| bounds.partition_point(|&bound| bound < cost);
    let mut slots: Vec<(u64, Option<&WorstCall>)> = vec![(0, None); bounds.len() + 1];
    for bucket in function.histogram.buckets() {
        let (count, _) = &mut slots[slot(bucket.low.midpoint(bucket.high))];
        *count = count.saturating_add(bucket.count);
    }
    // A bucket has one exemplar, and Prometheus keeps it only if it is new.
    for call in &function.worst {
        let (_, newest) = &mut slots[slot(call.cost)];
        *newest = newest.filter(|newest| newest.started >= call.started).or(Some(call));
    }
    let name = family.name;
    let scaled = |figure: u64| number(figure as f64 / family.divisor);
    let mut count = 0u64;
    for (index, (calls, worst)) in slots.into_iter().enumerate() {
        count = count.saturating_add(calls);
        let bound = bounds.get(index).map_or_else(|| "+Inf".to_owned(), |&bound| scaled(bound));
        *text += &format!("{name}_bucket{{{labels},le=\"{bound}\"}} {count}");
        if let Some(call) = worst {
            let labels = exemplar(call, descriptions);
            let started = units::unix_seconds(call.started);
            *text += &format!(" # {{{labels}}} {} {started}", scaled(call.cost));
        }
        text.push('\n');
    }
    *text += &format!("{name}_count{{{labels}}} {count}\n{name}_sum{{{labels}}} {}\n", scaled(function.total));
}

/// The specification's canonical form, which is Go's `%g` with `.0` after a whole number. `le` is compared as text.
fn number(value: f64) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => format!("{value:?}"),
    }
}

fn labels(function: &Function) -> String {
    let labels = [("function", &function.name), ("module", &function.module), ("sampler", &function.sampler)];
    // A span has no module, and so would share the series of a frame with its name.
    let kind = if function.kind == Kind::Span { r#",kind="span""# } else { "" };
    labels.map(|(name, value)| label(name, &escape(value))).join(",") + kind
}

fn exemplar(call: &WorstCall, descriptions: bool) -> String {
    const DESCRIPTION: &str = "description";
    let mut labels = vec![("pid", call.pid.to_string()), ("tid", call.tid.to_string())];
    if descriptions && !call.description.is_empty() {
        let used: usize = labels.iter().map(|(name, value)| name.len() + value.len()).sum();
        let room = LONGEST_EXEMPLAR - used - DESCRIPTION.len();
        let mut description = escape(&call.description).into_owned();
        // Prometheus measures the value before it takes the escapes out.
        let mut length = 0;
        let too_long = description.char_indices().find(|&(_, character)| {
            length += if matches!(character, '\\' | '"') { 2 } else { 1 };
            length >= room
        });
        if let Some((end, _)) = too_long {
            description.replace_range(end.., "…");
        }
        labels.push((DESCRIPTION, description));
    }
    labels.iter().map(|(name, value)| label(name, value)).collect::<Vec<_>>().join(",")
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}
