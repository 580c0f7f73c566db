//! The worst calls, and the costliest call of each cause, as Chrome trace events.
//!
//! They are short and far apart, and one may lie inside another. So each function is shown as a process and each call as
//! a thread, and all of them start at zero. A call's real process, thread and start are among its arguments. Its samples
//! follow as a second thread, and those of the thread that it waited for as a third.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::trace_samples::{self, Bar, Shown};
use crate::model::{Function, Profile, Relation, WaitedFor, WorstCall};
use crate::names::Names;
use crate::select::Sort;
use crate::units;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Trace<'a> {
    display_time_unit: &'a str,
    trace_events: Vec<Event<'a>>,
}

#[derive(Serialize)]
struct Event<'a> {
    name: Cow<'a, str>,
    pid: usize,
    tid: usize,
    #[serde(flatten)]
    phase: Phase,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
}

#[derive(Serialize)]
#[serde(tag = "ph")]
enum Phase {
    #[serde(rename = "M")]
    Metadata,
    /// In microseconds.
    #[serde(rename = "X")]
    Slice { ts: f64, dur: f64 },
}

fn slice(start: u64, end: u64) -> Phase {
    Phase::Slice { ts: start as f64 / 1000.0, dur: (end - start) as f64 / 1000.0 }
}

/// The events so far, and the process and the thread that the next one goes to.
///
/// Both draw on one series of ids, since a thread with its process's id is taken for the main one.
#[derive(Default)]
struct Tracks<'a> {
    events: Vec<Event<'a>>,
    pid: usize,
    tid: usize,
}

impl<'a> Tracks<'a> {
    fn add(&mut self, name: impl Into<Cow<'a, str>>, phase: Phase, args: Value) {
        self.events.push(Event { name: name.into(), pid: self.pid, tid: self.tid, phase, args });
    }

    fn begin_process(&mut self, name: &str) {
        self.pid = self.tid + 1;
        self.tid = self.pid;
        let args = json!({"name": name});
        self.events.push(Event {
            name: "process_name".into(),
            pid: self.pid,
            tid: self.pid + 1,
            phase: Phase::Metadata,
            args,
        });
    }

    fn begin_thread(&mut self, name: &str) {
        self.tid += 1;
        self.add("thread_name", Phase::Metadata, json!({"name": name}));
    }

    fn add_call(&mut self, label: &str, function: &'a Function, call: &'a WorstCall, length: u64) {
        self.begin_thread(&format!("{label} {}", units::cost(call.cost, &function.unit)));
        self.add(&function.name, slice(0, length), facts(function, call));
        for span in call.nested(length) {
            self.add(span.name, slice(span.start, span.end), Value::Null);
        }
        if let Some(inside) = &call.inside {
            self.add_samples(&format!("{label} samples"), trace_samples::bars(&inside.stacks, &inside.slices, length));
        }
        if let Some(other) = &call.waited_for {
            let bars = trace_samples::bars(&other.stacks, &other.slices, length);
            self.add_samples(&format!("{label} {}", other_thread(other)), bars);
        }
    }

    fn add_samples(&mut self, name: &str, bars: Vec<Bar<'a>>) {
        if !bars.is_empty() {
            self.begin_thread(name);
        }
        for Bar { what, start, end } in bars {
            match what {
                Shown::Function(function) => self.add(function, slice(start, end), Value::Null),
                Shown::State(stack) => {
                    let args = trace_samples::line(stack).map_or(Value::Null, |line| json!({"line": line}));
                    self.add(format!("[{}]", stack.state_in_words()), slice(start, end), args);
                }
            }
        }
    }
}

pub(super) fn render(profile: &Profile) -> String {
    let names = Names::new(profile);
    let mut functions: Vec<_> = profile.functions.iter().collect();
    functions.sort_by_key(|function| (function.role, Sort::Max.key(function)));
    let mut tracks = Tracks::default();
    for function in functions {
        let calls = labelled_calls(function).filter_map(|(label, call)| Some((label, call, call.wall(function)?)));
        for (index, (label, call, length)) in calls.enumerate() {
            if index == 0 {
                tracks.begin_process(&names.of(function));
            }
            tracks.add_call(&label, function, call, length);
        }
    }
    crate::json::to_string(&Trace { display_time_unit: "ns", trace_events: tracks.events })
}

/// Its worst calls, and then those of its causes that are not among them.
fn labelled_calls(function: &Function) -> impl Iterator<Item = (String, &WorstCall)> {
    let worst = function.worst.iter().zip(1..).map(|(call, rank)| (format!("#{rank}"), call));
    let of_causes = function.causes.iter().zip(1..).filter_map(|(cause, rank)| {
        let call = cause.worst.as_ref().filter(|call| !function.worst.iter().any(|other| other.is_same_call(call)))?;
        Some((format!("cause {rank}:"), call))
    });
    worst.chain(of_causes)
}

fn other_thread(other: &WaitedFor) -> String {
    let relation = match other.relation {
        Relation::Owner => "owner",
        Relation::Waker => "waker",
        Relation::Rival => "rival",
    };
    let name = if other.thread.is_empty() { String::new() } else { format!(" \"{}\"", other.thread) };
    format!("{relation}{name} (tid {})", other.tid)
}

fn facts(function: &Function, call: &WorstCall) -> Value {
    let texts = [
        ("cost", units::cost(call.cost, &function.unit)),
        ("description", call.description.clone()),
        ("why", call.why.clone()),
        ("path", call.path.join(" > ")),
        ("context", call.context.join(" > ")),
        ("origin", call.origin.clone()),
        ("thread", format!("pid {} tid {}", call.pid, call.tid)),
        ("started", units::unix_seconds(call.started)),
    ];
    texts.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}
