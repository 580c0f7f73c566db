//! What each pane lists, before it is fitted to a screen.

use std::cmp::Reverse;
use std::collections::HashMap;

use slowcall_profile::text::{self, OneCall, StackLine};
use slowcall_profile::{CallPath, Cause, Function, InFlight, WorstCall, units};

use super::listing::{FunctionKey, Listing};
use super::words::Words;

/// How many causes come before a function's worst calls.
const LEADING_CAUSES: usize = 3;
/// Making the lines of more would slow each refresh.
const MOST_EXPLAINED: usize = 200;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Pane {
    /// The selected function's causes and worst calls.
    #[default]
    Why,
    InFlight,
    Tree,
    Causes,
}

impl Pane {
    pub const ALL: [Self; 4] = [Self::Why, Self::InFlight, Self::Tree, Self::Causes];

    pub fn title(self) -> &'static str {
        match self {
            Self::Why => "Why",
            Self::InFlight => "In flight",
            Self::Tree => "Call tree",
            Self::Causes => "All causes",
        }
    }

    pub fn entries(self, listing: &Listing) -> Vec<Entry<'_>> {
        match self {
            Self::Why => listing.selected().map(|function| why(listing, function)).unwrap_or_default(),
            Self::InFlight => in_flight(listing),
            Self::Tree => tree(listing),
            Self::Causes => causes(listing).into_iter().take(MOST_EXPLAINED).map(cause).collect(),
        }
    }
}

/// Tells an entry from the others, in this profile and in later ones.
#[derive(Clone, PartialEq, Eq)]
pub enum EntryKey {
    Cause(FunctionKey, String),
    /// Its thread, its start and its depth.
    Call(u32, u64, usize),
    Path(Vec<String>),
}

impl EntryKey {
    /// How far apart they are, if they could be one entry. Each profile measures the clock anew, which moves a start.
    pub fn distance(&self, other: &Self) -> Option<u64> {
        const MOST_DRIFT_NS: u64 = 100_000;
        match (self, other) {
            (&Self::Call(tid, start, depth), &Self::Call(other_tid, other_start, other_depth)) => {
                let drift = start.abs_diff(other_start);
                ((tid, depth) == (other_tid, other_depth) && drift <= MOST_DRIFT_NS).then_some(drift)
            }
            _ => (self == other).then_some(0),
        }
    }
}

/// What the cursor can be on.
pub struct Entry<'a> {
    pub key: EntryKey,
    /// That of the section which it starts.
    pub heading: Option<String>,
    pub parts: Vec<Part>,
    /// What Enter opens.
    pub call: Option<OneCall<'a>>,
}

/// Text, after a label in the margin.
pub struct Part {
    pub label: String,
    pub text: String,
    /// It follows a line's text, in whatever room that leaves.
    pub example: String,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It takes one line, and loses its middle if it has to.
    Line,
    /// It is wrapped, and shown whole or not at all, as a cause must be.
    Whole,
    /// It is wrapped, and is left out where there is no room.
    Stack,
}

impl Part {
    fn new(label: impl Into<String>, text: impl Into<String>, form: Form) -> Self {
        Self { label: label.into(), text: text.into(), example: String::new(), form }
    }
}

fn why<'a>(listing: &'a Listing, function: &'a Function) -> Vec<Entry<'a>> {
    let words = Words::of(function.kind);
    let (heading, causes) = if function.causes.is_empty() {
        ("Causes elsewhere".to_owned(), causes(listing))
    } else {
        (causes_heading(function), function.causes.iter().map(|cause| (function, cause)).collect())
    };
    let causes = headed(heading, causes.into_iter().take(LEADING_CAUSES).map(cause).collect());
    let worst = function.worst.iter().map(|call| worst_call(function, call)).collect();
    let worst = headed(format!("{} of {}", words.worst, function.name), worst);
    causes.into_iter().chain(worst).collect()
}

/// Such as `Causes of 14 late calls, 1 in 250`.
fn causes_heading(function: &Function) -> String {
    let late = function.causes.iter().map(|cause| cause.calls).fold(0, u64::saturating_add);
    let which = match function.causes.len() {
        1 => "Cause".to_owned(),
        count if count > LEADING_CAUSES => format!("Costliest {LEADING_CAUSES} of {} causes", units::count(count)),
        _ => "Causes".to_owned(),
    };
    let rarity = function.calls.checked_div(late).filter(|&rarity| rarity >= 10);
    let rarity = rarity.map(|rarity| format!(", 1 in {}", units::count(rarity))).unwrap_or_default();
    format!("{which} of {}{rarity}", units::counted(late, Words::of(function.kind).late_call))
}

fn headed(heading: String, mut entries: Vec<Entry>) -> Vec<Entry> {
    if let Some(first) = entries.first_mut() {
        first.heading = Some(heading);
    }
    entries
}

/// Those of all listed functions, the costliest first.
fn causes(listing: &Listing) -> Vec<(&Function, &Cause)> {
    let mut causes = Vec::new();
    for function in listing.profile.functions.iter().filter(|function| listing.matches(&function.name)) {
        causes.extend(function.causes.iter().map(|cause| (function, cause)));
    }
    causes.sort_by_key(|(function, cause)| (function.background, Reverse(cause.total)));
    causes
}

fn cause<'a>((function, cause): (&'a Function, &'a Cause)) -> Entry<'a> {
    let figures = text::cause_figures(&function.name, function, cause);
    let example = cause.worst.as_ref().map(|call| described(&call.description, &call.arguments)).unwrap_or_default();
    Entry {
        key: EntryKey::Cause(FunctionKey::of(function), cause.why.clone()),
        heading: None,
        parts: vec![
            Part::new(units::cost(cause.total, &function.unit), &cause.why, Form::Whole),
            Part { example, ..Part::new("", figures, Form::Line) },
        ],
        call: cause.worst.as_ref().map(|call| OneCall::Ended(function, call)),
    }
}

fn worst_call<'a>(function: &'a Function, call: &'a WorstCall) -> Entry<'a> {
    let cost = units::cost(call.cost, &function.unit);
    let description = described(&call.description, &call.arguments);
    let description = if description.is_empty() { format!("thread {}", call.tid) } else { description };
    Entry {
        key: EntryKey::Call(call.tid, call.started, call.path.len()),
        heading: None,
        parts: vec![Part::new(cost, description, Form::Line), Part::new("why", &call.why, Form::Whole)],
        call: Some(OneCall::Ended(function, call)),
    }
}

fn in_flight(listing: &Listing) -> Vec<Entry<'_>> {
    let mut calls: Vec<_> = listing.profile.in_flight.iter().collect();
    calls.sort_by_key(|call| Reverse(call.elapsed));
    calls.into_iter().enumerate().map(|(rank, call)| open_call(call, rank < MOST_EXPLAINED)).collect()
}

fn open_call(call: &InFlight, with_stacks: bool) -> Entry<'_> {
    // The call around it says more than raw registers do.
    let description = described(&call.description, if call.context.is_empty() { &call.arguments } else { &[] });
    let mut facts = vec![call.path.join(" > "), description, call.context.join(" > "), format!("thread {}", call.tid)];
    facts.retain(|fact| !fact.is_empty());
    let mut parts = vec![
        Part::new(units::cost(call.elapsed, "ns"), facts.join("  "), Form::Whole),
        Part::new("why", &call.why, Form::Whole),
    ];
    if with_stacks {
        parts.extend(text::stuck_lines(call).into_iter().map(stack));
    }
    let key = EntryKey::Call(call.tid, call.started, call.path.len());
    Entry { key, heading: None, parts, call: Some(OneCall::InFlight(call)) }
}

fn stack(line: StackLine) -> Part {
    Part::new(line.label, format!("{} {}", line.time, line.text).trim_start(), Form::Stack)
}

fn described(description: &str, arguments: &[u64]) -> String {
    let registers = arguments.iter().take(3).enumerate().map(|(index, value)| format!("arg{index}={value:#x}"));
    if description.is_empty() { registers.collect::<Vec<_>>().join(" ") } else { description.to_owned() }
}

fn tree(listing: &Listing) -> Vec<Entry<'_>> {
    let paths = &listing.profile.paths;
    let totals: HashMap<&[String], u64> = paths.iter().map(|row| (&row.path[..], row.total)).collect();
    let mut rows: Vec<_> = paths.iter().filter(|row| row.path.iter().any(|name| listing.matches(name))).collect();
    rows.sort_by_cached_key(|row| {
        let rank = |len| (Reverse(totals.get(&row.path[..len]).copied()), &row.path[len - 1]);
        (1..=row.path.len()).map(rank).collect::<Vec<_>>()
    });
    headed(format!("{:>8}  {:>8} {:>11}", "total", "self", "calls"), rows.into_iter().map(path).collect())
}

fn path(row: &CallPath) -> Entry<'_> {
    let indent = "  ".repeat(row.path.len().saturating_sub(1));
    let name = row.path.last().map_or("", String::as_str);
    let text = format!("{:>8} {:>11}  {indent}{name}", units::cost(row.self_time, "ns"), units::count(row.calls));
    let parts = vec![Part::new(units::cost(row.total, "ns"), text, Form::Line)];
    Entry { key: EntryKey::Path(row.path.clone()), heading: None, parts, call: None }
}
