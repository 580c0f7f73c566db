//! Single calls: the worst of each function, and those still in flight.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::page::{Cell, Columns, GAP, Page, Style};
use super::{Report, facts, functions, groups, left_out, units};
use crate::model::{Function, Kind, Outcome, Role, WorstCall};
use crate::shorten::shorten;

const USUAL_FUNCTIONS: usize = 5;
const USUAL_IN_FLIGHT: usize = 8;
const USUAL_ALIASES: usize = 3;
/// A longer chain of callers loses its middle, unless `--top` is given.
const USUAL_CALLERS: usize = 4;
const SHOWN_REGISTERS: usize = 3;
const WIDEST_ORIGIN: usize = 24;
const WIDEST_THREAD_NAME: usize = 16;
/// A call that cost this many medians is highlighted.
const OUTLIER: f64 = 10.0;

/// One call: its columns, the text beside them, and lines under that.
struct Entry {
    cells: Vec<Cell>,
    unwound: bool,
    text: (Style, String),
    details: Vec<String>,
    /// Lines that start under the columns, each after a label.
    facts: Vec<facts::Line>,
}

pub(super) fn write(report: &Report, page: &mut Page) {
    let threads = Threads::new(report);
    let modules: HashSet<_> = report.called.iter().map(|function| &function.module).collect();
    let several_modules = modules.iter().filter(|module| !module.is_empty()).count() > 1;

    let in_table = functions::shown(report);
    // A chosen function has its section even when costlier callees and waits have pushed it out of the table.
    let has_calls = |function: &&&Function| function.kept_calls().next().is_some() || !function.groups.is_empty();
    let chosen = report.called.iter().filter(|function| function.role == Role::Chosen).take(in_table.len());
    let mut with_calls: Vec<_> = chosen.filter(has_calls).collect();
    if report.options.top.is_none() {
        let is_loop_without_stalls = |function: &Function| function.kind == Kind::Stall && !has_stalls(function);
        let first = with_calls.first().map(|function| function.id);
        with_calls.retain(|function| Some(function.id) == first || !is_loop_without_stalls(function));
    }
    // The others mostly repeat what the chosen ones' children say, so they are shown only on request.
    let usual = if with_calls.is_empty() { USUAL_FUNCTIONS } else { USUAL_FUNCTIONS.min(with_calls.len()) };
    with_calls.extend(in_table.iter().filter(|function| function.role != Role::Chosen).filter(has_calls));
    let shown = report.options.top.unwrap_or(usual);
    for function in with_calls.iter().take(shown) {
        if !function.worst.is_empty() {
            worst(report, page, &threads, function, several_modules);
        }
        groups::write(report, page, function);
    }
    if with_calls.len() > shown {
        page.end_line();
        let how = format!("`slowcall report --top {}` shows the worst calls of the others.", in_table.len());
        page.paragraph(0, Style::Dim, &how);
    }
    in_flight(report, page, &threads);
}

/// A loop that nobody watched may have had some.
fn has_stalls(function: &Function) -> bool {
    !function.background && function.late.is_none_or(|late| late.calls > 0)
}

fn worst(report: &Report, page: &mut Page, threads: &Threads, function: &Function, name_module: bool) {
    let noun = function.noun();
    let label = if name_module && !function.module.is_empty() && function.kind != Kind::Stall {
        format!("{}@{}", function.name, function.module)
    } else {
        report.label(function)
    };
    let has_median = function.timed_calls() > 1 && function.p50 > 0;
    let mut remarks = Vec::new();
    if function.sampler != "wall" {
        remarks.push(format!("by {}", function.sampler));
    }
    if has_median {
        remarks.push(format!("median {}", units::cost(function.p50, &function.unit)));
    }
    remarks.extend(report.profile.window.map(|window| format!("in the last {}", units::time(window))));
    page.end_line();
    page.flow(GAP, Style::Strong, &format!("Worst {} of ", units::plural(function.worst.len() != 1, noun)));
    page.flow(GAP, Style::Name, &label);
    if !remarks.is_empty() {
        page.flow(GAP, Style::Dim, &format!(" ({})", remarks.join(", ")));
    }
    page.end_line();
    if !function.aliases.is_empty() {
        let aliases = report.list(function.aliases.iter().cloned(), USUAL_ALIASES);
        page.paragraph(GAP, Style::Dim, &format!("also named {aliases}"));
    }

    // Callers that all the calls share are said once.
    let same_callers = function.worst.windows(2).all(|pair| pair[0].path == pair[1].path);
    if same_callers && let Some(callers) = function.worst.first().and_then(|call| callers(report, &call.path)) {
        page.paragraph(GAP, Style::Dim, &callers);
    }
    let entry = |(rank, call): (usize, &WorstCall)| {
        let ratio = has_median.then(|| call.cost as f64 / function.p50 as f64);
        let ratio_style = if ratio.is_some_and(|ratio| ratio >= OUTLIER) { Style::Outlier } else { Style::Plain };
        let since_start = call.started.checked_sub(report.profile.started).filter(|_| report.profile.started > 0);
        // Runs that were merged began at different times, so a call is placed by its origin.
        let place = match since_start {
            _ if !call.origin.is_empty() => shorten(&call.origin, WIDEST_ORIGIN),
            Some(at) => format!("at {}", units::time(at)),
            None => String::new(),
        };
        let own_callers = if same_callers { None } else { callers(report, &call.path) };
        Entry {
            cells: vec![
                Cell::right(Style::Strong, &units::cost(call.cost, &function.unit)),
                Cell::right(ratio_style, &ratio.map(units::multiple).unwrap_or_default()),
                Cell::left(Style::Dim, &place),
                Cell::left(Style::Dim, &threads.label(call.pid, call.tid)),
            ],
            unwound: call.outcome == Outcome::Unwound,
            text: description(&call.description, &call.arguments),
            details: own_callers.into_iter().chain(context(&call.context)).collect(),
            facts: facts::lines(report, call, rank == 0),
        }
    };
    entries(page, &function.worst.iter().enumerate().map(entry).collect::<Vec<_>>());
}

fn in_flight(report: &Report, page: &mut Page, threads: &Threads) {
    let mut calls: Vec<_> = report.profile.in_flight.iter().collect();
    if calls.is_empty() {
        return;
    }
    calls.sort_by_key(|call| Reverse(call.elapsed));
    let shown = report.limit(USUAL_IN_FLIGHT);
    let rows = calls.iter().take(shown).map(|call| {
        const WIDEST_NAME: usize = 32;
        let name = shorten(call.path.last().map_or("", String::as_str), WIDEST_NAME);
        Entry {
            cells: vec![
                Cell::right(Style::Strong, &units::time(call.elapsed)),
                Cell::left(Style::Name, &name),
                Cell::left(Style::Dim, &threads.label(call.pid, call.tid)),
            ],
            unwound: false,
            text: description(&call.description, &call.arguments),
            details: callers(report, &call.path).into_iter().chain(context(&call.context)).collect(),
            facts: facts::lines_in_flight(call),
        }
    });
    page.heading("Still in flight");
    entries(page, &rows.collect::<Vec<_>>());
    left_out(page, calls.len(), shown, "call");
}

fn entries(page: &mut Page, entries: &[Entry]) {
    let columns = Columns::fitting(entries.iter().map(|entry| entry.cells.as_slice()));
    for entry in entries {
        let hang = page.cells(GAP, &columns, &entry.cells);
        if entry.unwound {
            page.flow(hang, Style::Warning, "unwound");
            page.advance(GAP);
        }
        page.flow(hang, entry.text.0, &entry.text.1);
        for (index, detail) in entry.details.iter().enumerate() {
            if index > 0 || !entry.text.1.is_empty() {
                page.end_line();
                page.advance(hang);
            }
            page.flow(hang, Style::Dim, detail);
        }
        page.end_line();
        facts::write(page, &entry.facts);
    }
}

pub(super) fn description(description: &str, arguments: &[u64]) -> (Style, String) {
    if !description.is_empty() {
        return (Style::Plain, description.to_owned());
    }
    let registers = arguments.iter().take(SHOWN_REGISTERS).enumerate();
    (Style::Dim, registers.map(|(index, value)| format!("arg{index}={value:#x}")).collect::<Vec<_>>().join(" "))
}

/// The path without its last name, with recursion folded.
fn callers(report: &Report, path: &[String]) -> Option<String> {
    let (_, callers) = path.split_last().filter(|(_, callers)| !callers.is_empty())?;
    let mut names: Vec<_> = (callers.chunk_by(|outer, inner| outer == inner))
        .map(|run| if run.len() == 1 { run[0].clone() } else { format!("{} x{}", run[0], run.len()) })
        .collect();
    if report.options.top.is_none() && names.len() > USUAL_CALLERS + 1 {
        let hidden = names.len() - USUAL_CALLERS;
        names.splice(1..=hidden, [format!("({hidden} more)")]);
    }
    Some(format!("in {}", names.join(" > ")))
}

fn context(context: &[String]) -> Option<String> {
    let described: Vec<_> = context.iter().map(String::as_str).filter(|text| !text.is_empty()).collect();
    (!described.is_empty()).then(|| format!("during {}", described.join(" > ")))
}

/// Names the thread of a call, as far as is needed to tell it from others.
struct Threads<'a> {
    names: HashMap<(u32, u32), &'a str>,
    several_processes: bool,
    several_threads: bool,
    names_differ: bool,
}

impl<'a> Threads<'a> {
    fn new(report: &Report<'a>) -> Self {
        let profile = report.profile;
        let worst = profile.functions.iter().flat_map(|function| &function.worst).map(|call| (call.pid, call.tid));
        let open = profile.in_flight.iter().map(|call| (call.pid, call.tid));
        let mut names: HashMap<_, _> = worst.chain(open).map(|thread| (thread, "")).collect();
        let busy = profile.threads.iter().filter(|thread| thread.functions.iter().any(|share| share.calls > 0));
        names.extend(busy.map(|thread| ((thread.pid, thread.tid), thread.name.as_str())));
        names.remove(&(0, 0));
        let processes = names.keys().map(|&(pid, _)| pid).collect::<HashSet<_>>().len();
        let names_differ = names.values().filter(|name| !name.is_empty()).collect::<HashSet<_>>().len() > 1;
        Self { several_processes: processes > 1, several_threads: names.len() > processes, names_differ, names }
    }

    fn label(&self, pid: u32, tid: u32) -> String {
        let Some(name) = self.names.get(&(pid, tid)) else { return String::new() };
        let id = match (self.several_processes, self.several_threads) {
            (false, false) => return String::new(),
            (false, true) => format!("tid {tid}"),
            (true, true) if tid != pid => format!("pid {pid} tid {tid}"),
            (true, _) => format!("pid {pid}"),
        };
        if self.names_differ && !name.is_empty() { format!("{id} {}", shorten(name, WIDEST_THREAD_NAME)) } else { id }
    }
}
