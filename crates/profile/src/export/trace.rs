//! The worst calls as Chrome trace events.
//!
//! They are short and far apart, and one may lie inside another. So each function is shown as a process and each call as
//! a thread, and all of them start at zero. A call's real process, thread and start are among its arguments.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{Function, Profile, WorstCall};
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
    name: &'a str,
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

pub(super) fn render(profile: &Profile) -> String {
    let names = Names::new(profile);
    let mut functions: Vec<_> = profile.functions.iter().collect();
    functions.sort_by_key(|function| (function.role, Sort::Max.key(function)));
    let mut events = Vec::new();
    // Processes and threads draw on one series of ids, since a thread with its process's id is taken for the main one.
    let mut last_id = 0;
    for function in functions {
        let pid = last_id + 1;
        let calls = function.worst.iter().filter_map(|call| Some((call, call.wall(function)?)));
        for (rank, (call, length)) in calls.enumerate() {
            let tid = pid + 1 + rank;
            let label =
                |name, text: String| Event { name, pid, tid, phase: Phase::Metadata, args: json!({"name": text}) };
            if rank == 0 {
                events.push(label("process_name", names.of(function)));
            }
            events.push(label("thread_name", format!("#{} {}", rank + 1, units::cost(call.cost, &function.unit))));
            events.push(Event { name: &function.name, pid, tid, phase: slice(0, length), args: facts(function, call) });
            let spans = call.nested(length).into_iter();
            events.extend(spans.map(|span| Event {
                name: span.name,
                pid,
                tid,
                phase: slice(span.start, span.end),
                args: Value::Null,
            }));
            last_id = tid;
        }
    }
    crate::json::to_string(&Trace { display_time_unit: "ns", trace_events: events })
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
