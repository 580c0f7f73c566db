//! Single calls: the worst of each function, and those still in flight.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::facts::Extent;
use super::page::{Cell, Columns, GAP, Page, Style};
use super::{Report, facts, functions, groups, left_out, units};
use crate::call_names::name_for;
use crate::escape::{escape, shell_word};
use crate::explain::Certainty;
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
    /// It follows the text.
    remark: Option<String>,
    details: Vec<String>,
    /// Lines that start under the columns, each after a label.
    facts: Vec<facts::Line>,
}

pub(super) fn write(report: &Report, page: &mut Page) {
    let threads = Threads::new(report);
    let chosen = || report.called.iter().filter(|function| function.role == Role::Chosen);
    let modules: HashSet<_> = chosen().map(|function| &function.module).collect();
    let several_modules = modules.iter().filter(|module| !module.is_empty()).count() > 1;

    let in_table = functions::leading(report);
    // A chosen function has its section even when costlier callees and waits have pushed it out of the table.
    let has_calls = |function: &&&Function| function.kept_calls().next().is_some() || !function.groups.is_empty();
    let mut with_calls: Vec<_> = chosen().take(in_table.len()).filter(has_calls).collect();
    if report.options.top.is_none() {
        let is_loop_without_stalls = |function: &Function| function.kind == Kind::Stall && !has_stalls(function);
        let first = with_calls.first().map(|function| function.id);
        with_calls.retain(|function| Some(function.id) == first || !is_loop_without_stalls(function));
    }
    // The others mostly repeat what the chosen ones' children say, so they are shown only on request.
    let usual = if with_calls.is_empty() { USUAL_FUNCTIONS } else { USUAL_FUNCTIONS.min(with_calls.len()) };
    with_calls.extend(in_table.iter().filter(|function| function.role != Role::Chosen).filter(has_calls));
    let shown = report.options.top.unwrap_or(usual);
    let mut told: Vec<&WorstCall> = Vec::new();
    for function in with_calls.iter().take(shown) {
        if let Some(call) = function.worst.first() {
            let is_most_of = |outer: &&WorstCall| call.is_inside(outer) && call.cost >= outer.cost / 5 * 4;
            let is_told = report.options.top.is_none() && call.inside.is_some() && told.iter().any(is_most_of);
            let extent = if is_told { Extent::Callees } else { Extent::All };
            worst(report, page, &threads, function, several_modules || function.role != Role::Chosen, extent);
            told.push(call);
        }
        groups::write(report, page, function);
    }
    let first = with_calls.iter().take(shown).find(|function| !function.worst.is_empty());
    further(report, page, first.map(|function| **function), (with_calls.len() > shown).then_some(in_table.len()));
    in_flight(report, page, &threads);
}

/// The commands that go further. `top` is given if some functions' worst calls were left out.
fn further(report: &Report, page: &mut Page, first: Option<&Function>, top: Option<usize>) {
    let mut ways = Vec::new();
    if let Some(function) = first {
        let name = name_for(report.profile, &report.names, function);
        let option = if name.starts_with('-') { "--call=" } else { "--call " };
        let call = shell_word(&format!("{}:1", escape(&name)));
        ways.push((format!("{option}{call}"), format!("{} #1 in full", function.noun())));
    }
    let causes = || report.called.iter().flat_map(|function| &function.causes);
    if causes().filter_map(|cause| cause.inside.as_ref()).any(|inside| !inside.stacks.is_empty()) {
        ways.push(("--weight inside".to_owned(), "the stacks of all that were late".to_owned()));
    }
    ways.extend(top.map(|top| (format!("--top {top}"), "the worst calls of the others".to_owned())));
    if !ways.is_empty() {
        page.end_line();
    }
    for (options, what) in ways {
        page.paragraph(0, Style::Dim, &format!("`{}` shows {what}.", page.command(&options)));
    }
}

/// For each worst call, the rank of an earlier one whose `why` names the same code in the same words.
fn repeated_causes(report: &Report, function: &Function) -> Vec<Option<usize>> {
    let mut told = Vec::new();
    let mut repeats = Vec::new();
    for (rank, call) in function.worst.iter().enumerate() {
        let is_sampled =
            report.options.top.is_none() && call.cause().is_some() && (call.inside.is_some() || !call.gaps.is_empty());
        let diagnosis = is_sampled.then(|| report.explainer().diagnose(function, call));
        let Some(diagnosis) = diagnosis.filter(|diagnosis| diagnosis.certainty() == Certainty::Placed) else {
            repeats.push(None);
            continue;
        };
        let words = diagnosis.summary(false);
        let lines = report.explainer().lines(function, call);
        let is_same = |(_, known_words, known_lines): &&(usize, String, Vec<_>)| {
            *known_words == words && lines.iter().all(|line| known_lines.contains(line))
        };
        let earlier = told.iter().find(is_same).map(|&(rank, ..)| rank);
        if earlier.is_none() {
            told.push((rank, words, lines));
        }
        repeats.push(earlier);
    }
    repeats
}

/// A loop that nobody watched may have had some.
fn has_stalls(function: &Function) -> bool {
    !function.background && function.late.is_none_or(|late| late.calls > 0)
}

fn worst(report: &Report, page: &mut Page, threads: &Threads, function: &Function, name_module: bool, extent: Extent) {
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
    let repeats = repeated_causes(report, function);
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
                Cell::right(Style::Dim, &format!("#{}", rank + 1)),
                Cell::right(Style::Strong, &units::cost(call.cost, &function.unit)),
                Cell::right(ratio_style, &ratio.map(units::multiple).unwrap_or_default()),
                Cell::left(Style::Dim, &place),
                Cell::left(Style::Dim, &threads.label(call.pid, call.tid)),
            ],
            unwound: call.outcome == Outcome::Unwound,
            text: description(&call.description, &call.arguments),
            details: own_callers.into_iter().chain(context(&call.context)).collect(),
            remark: repeats[rank].map(|earlier| format!("(same cause as #{})", earlier + 1)),
            facts: if repeats[rank].is_some() {
                Vec::new()
            } else {
                facts::lines(report, call, if rank == 0 { extent } else { Extent::Why })
            },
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
            remark: None,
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
        if let Some(remark) = &entry.remark {
            page.advance(if entry.text.1.is_empty() { 0 } else { GAP });
            page.flow(hang, Style::Dim, remark);
        }
        for (index, detail) in entry.details.iter().enumerate() {
            if index > 0 || !entry.text.1.is_empty() || entry.remark.is_some() {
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
