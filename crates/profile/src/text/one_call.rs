//! One call in full: all that the profile knows of it. A section that it has nothing for is left out.

use super::bars::{self, Row};
use super::page::{Cell, Columns, GAP, Page, Style};
use super::stacks_in_full::{Sampled, frames_in_full};
use super::{Options, callers, facts, source, stacks, units};
use crate::call_names::number_of;
use crate::explain::{self, Explainer};
use crate::model::{Function, InFlight, Inside, Outcome, Profile, ThreadState, WaitedFor, WorstCall};
use crate::names::Names;
use crate::timeline::MOST_SPANS;

/// The room for a fact's label, with the gap after it.
const LABEL_WIDTH: usize = 8;

/// A call that a profile has kept.
#[derive(Clone, Copy, Debug)]
pub enum OneCall<'a> {
    /// A worst call of this function, or the costliest of one of its causes or groups.
    Ended(&'a Function, &'a WorstCall),
    /// A call that has not ended.
    InFlight(&'a InFlight),
}

/// Renders one of the profile's calls. It reads the `width` of the options, which may be as low as 26, and their `color`.
///
/// No string from the profile can act on a terminal.
pub fn call_in_full(profile: &Profile, call: OneCall, options: &Options) -> String {
    let mut page = Page::narrow(options);
    match call {
        OneCall::Ended(function, call) => ended(&mut page, profile, function, call),
        OneCall::InFlight(call) => in_flight(&mut page, profile, call),
    }
    page.finish()
}

fn ended(page: &mut Page, profile: &Profile, function: &Function, call: &WorstCall) {
    let which = match number_of(function, call) {
        Some(number) => format!("{} #{number}", function.noun()),
        None => format!("a {}", function.noun()),
    };
    let cost = units::cost(call.cost, &function.unit);
    page.paragraph(0, Style::Strong, &format!("{}, {which}: {cost}", Names::new(profile).of(function)));
    description(page, &call.description, &call.arguments);
    fact(page, "why", Style::Warning, &call.why);
    if call.outcome == Outcome::Unwound {
        fact(page, "unwound", Style::Warning, "by an exception, a panic, longjmp or the end of its thread");
    }
    context(page, &call.path, &call.context);
    let when = if call.origin.is_empty() { since_start(profile, call.started) } else { format!("in {}", call.origin) };
    fact(page, "when", Style::Plain, &when);
    fact(page, "thread", Style::Plain, &thread(profile, call.pid, call.tid));
    fact(page, "usual", Style::Plain, &usual(function));
    let wall = call.elapsed.map(|wall| format!("wall {}", units::time(wall)));
    fact(page, "time", Style::Plain, &wall.into_iter().chain(facts::other_times(call)).collect::<Vec<_>>().join(", "));
    fact(page, "os", Style::Plain, &call.os.map(facts::system).unwrap_or_default());

    source::write_around(page, profile, &Explainer::new(profile).lines(function, call));
    let samples = Samples::new(call.inside.as_ref(), call.waited_for.as_ref(), &function.name);
    if let Some(length) = call.wall(function) {
        bars::write(page, length, samples.rows().into_iter().chain(nested_rows(call, length)).collect());
    }
    steps(page, call);
    awaits(page, call);
    callees(page, call);
    samples.write(page, call.pid);
    callers::write_in_full(page, &call.stack);
}

fn in_flight(page: &mut Page, profile: &Profile, call: &InFlight) {
    let name = call.path.last().map_or("", String::as_str);
    page.paragraph(0, Style::Strong, &format!("{name}, in flight for {}", units::time(call.elapsed)));
    description(page, &call.description, &call.arguments);
    fact(page, "why", Style::Warning, &call.why);
    context(page, &call.path, &call.context);
    fact(page, "when", Style::Plain, &since_start(profile, call.started));
    fact(page, "thread", Style::Plain, &thread(profile, call.pid, call.tid));

    source::write_around(page, profile, &explain::stuck_lines(call, &profile.functions));
    if let Some(stack) = &call.stuck {
        page.heading(&match stack.state {
            ThreadState::Blocked => format!("Stuck for {}, {}", units::time(stack.time), stack.state_in_words()),
            _ => format!("Now {}", stack.state_in_words()),
        });
        if !stack.frames.is_empty() {
            let cut = if stack.cut { format!(" < {}", stacks::CUT) } else { String::new() };
            page.paragraph(GAP, Style::Plain, &(frames_in_full(&stack.frames) + &cut));
        }
    }
    let samples = Samples::new(call.inside.as_ref(), call.waited_for.as_ref(), name);
    bars::write(page, call.elapsed, samples.rows());
    samples.write(page, call.pid);
}

/// What was sampled of a call's thread, and of the one that it waited for.
struct Samples<'a> {
    own: Option<(Sampled, &'a Inside)>,
    other: Option<(Sampled, &'a WaitedFor)>,
}

impl<'a> Samples<'a> {
    fn new(inside: Option<&'a Inside>, waited_for: Option<&'a WaitedFor>, function: &str) -> Self {
        Self {
            own: inside.map(|inside| (Sampled::of_call(inside, function), inside)),
            other: waited_for.map(|waited_for| (Sampled::of_other_thread(waited_for), waited_for)),
        }
    }

    fn rows(&self) -> Vec<Row> {
        let own = self.own.iter().flat_map(|(sampled, _)| sampled.rows(""));
        let other = self.other.iter().flat_map(|(sampled, thread)| sampled.rows(&format!("thread {}: ", thread.tid)));
        own.chain(other).collect()
    }

    fn write(&self, page: &mut Page, pid: u32) {
        if let Some((sampled, inside)) = &self.own {
            sampled.write_for_call(page, inside);
        }
        if let Some((sampled, waited_for)) = &self.other {
            sampled.write_for_other_thread(page, waited_for, pid);
        }
    }
}

fn fact(page: &mut Page, label: &str, style: Style, text: &str) {
    if !text.is_empty() {
        page.advance(GAP);
        page.flow(GAP, Style::Dim, label);
        page.advance(LABEL_WIDTH - label.len());
        page.flow(GAP + LABEL_WIDTH, style, text);
        page.end_line();
    }
}

fn description(page: &mut Page, description: &str, arguments: &[u64]) {
    let registers = arguments.iter().enumerate().map(|(index, value)| format!("arg{index}={value:#x}"));
    let text = if description.is_empty() { registers.collect::<Vec<_>>().join(" ") } else { description.to_owned() };
    fact(page, "what", Style::Plain, &text);
}

fn context(page: &mut Page, path: &[String], context: &[String]) {
    fact(page, "in", Style::Plain, &path.split_last().map(|(_, callers)| callers.join(" > ")).unwrap_or_default());
    for (index, text) in context.iter().filter(|text| !text.is_empty()).enumerate() {
        fact(page, if index == 0 { "during" } else { "" }, Style::Plain, text);
    }
}

fn since_start(profile: &Profile, started: u64) -> String {
    let since = started.checked_sub(profile.started).filter(|_| profile.started > 0);
    let text = |since| format!("{} into the run, at Unix time {}", units::time(since), units::unix_seconds(started));
    since.map(text).unwrap_or_default()
}

fn thread(profile: &Profile, pid: u32, tid: u32) -> String {
    let row = profile.threads.iter().find(|thread| (thread.pid, thread.tid) == (pid, tid));
    match row.map_or("", |thread| &thread.name) {
        _ if tid == 0 => String::new(),
        "" => format!("{tid} of process {pid}"),
        name => format!("{tid} \"{name}\" of process {pid}"),
    }
}

fn usual(function: &Function) -> String {
    if function.timed_calls() <= 1 {
        return String::new();
    }
    let [median, p99] = [function.p50, function.p99].map(|figure| units::cost(figure, &function.unit));
    let sampler = if function.sampler == "wall" { String::new() } else { format!(", by {}", function.sampler) };
    format!("median {median} and p99 {p99} in {}{sampler}", units::counted(function.timed_calls(), function.noun()))
}

/// A row for each path of nested calls. A span's timeline has its steps.
fn nested_rows(call: &WorstCall, length: u64) -> Vec<Row> {
    let mut rows: Vec<(Option<usize>, Row)> = Vec::new();
    let mut row_of_span = Vec::new();
    for span in call.nested(length).into_iter().take(MOST_SPANS) {
        let parent = span.parent.map(|parent| row_of_span[parent]);
        let label = if parent.is_some() { format!("└ {}", span.name) } else { span.name.to_owned() };
        let known = rows.iter().position(|(above, row)| *above == parent && row.label == label);
        let index = known.unwrap_or(rows.len());
        if known.is_none() {
            rows.push((parent, Row { label, times: Vec::new() }));
        }
        rows[index].1.times.push(span.start..span.end);
        row_of_span.push(index);
    }
    rows.into_iter().map(|(_, row)| row).collect()
}

/// Figures in columns under these titles, each row with a name after them.
fn table<const N: usize>(page: &mut Page, heading: &str, titles: [&str; N], rows: Vec<([String; N], String)>) {
    if rows.is_empty() {
        return;
    }
    let mut cells = vec![(titles.map(|title| Cell::right(Style::Dim, title)), String::new())];
    cells.extend(rows.into_iter().map(|(texts, name)| (texts.map(|text| Cell::right(Style::Plain, &text)), name)));
    let columns = Columns::fitting(cells.iter().map(|(cells, _)| &cells[..]));
    page.heading(heading);
    for (cells, name) in &cells {
        let hang = page.cells(GAP, &columns, cells);
        page.flow(hang, Style::Name, name);
        page.end_line();
    }
}

fn time_or_dash(time: u64) -> String {
    if time == 0 { "-".to_owned() } else { units::time(time) }
}

fn steps(page: &mut Page, call: &WorstCall) {
    let rows = call.gaps.iter().map(|gap| {
        let figures =
            [units::time(gap.start), units::time(gap.duration), time_or_dash(gap.running), time_or_dash(gap.waiting)];
        (figures, format!("{} > {}", gap.from, gap.to))
    });
    table(page, "Steps", ["at", "time", "running≥", "waiting≥"], rows.collect());
}

fn awaits(page: &mut Page, call: &WorstCall) {
    let rows = call.awaits.iter().map(|wait| {
        let remark = if wait.cancelled { ", cancelled" } else { "" };
        ([units::time(wait.time), units::count(wait.waits)], wait.path.join(" > ") + remark)
    });
    table(page, "Awaits", ["time", "waits"], rows.collect());
}

fn callees(page: &mut Page, call: &WorstCall) {
    let mut rows = Vec::new();
    for child in &call.children {
        let usual_time = time_or_dash(child.usual_total);
        let usual_calls = units::mean(child.usual_calls);
        rows.push(([units::time(child.total), usual_time, units::count(child.calls), usual_calls], child.name.clone()));
    }
    if let Some(own) = call.self_time.filter(|_| !rows.is_empty()) {
        rows.push(([units::time(own), String::new(), String::new(), String::new()], "(self)".to_owned()));
    }
    table(page, "Callees", ["time", "usually", "calls", "usually"], rows);
}
