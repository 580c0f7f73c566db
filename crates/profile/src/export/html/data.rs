//! What the page's script reads. `script/model.d.ts` has the same types.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::explain::{self, Explainer, Line};
use crate::export::Weight;
use crate::export::stacks::Frames;
use crate::model::{Function, InFlight, Profile, Source, WorstCall};
use crate::names::Names;
use crate::select::Sort;
use crate::{text, tree};

#[derive(Serialize)]
pub(super) struct Page<'a> {
    title: String,
    counted: String,
    host: &'a str,
    started: u64,
    duration: u64,
    window: Option<u64>,
    exit_status: Option<i32>,
    sort: &'a str,
    caveats: String,
    next_step: &'a str,
    next_command: &'a str,
    functions: Vec<Entry<'a>>,
    in_flight: Vec<OpenCall<'a>>,
    threads: Vec<ThreadName<'a>>,
    sources: &'a [Source],
    tree: CallTree,
}

/// Files and line numbers, the most to blame first.
type Lines = Vec<(String, u32)>;

#[derive(Serialize)]
struct Entry<'a> {
    label: String,
    noun: &'static str,
    late_noun: &'static str,
    measured: bool,
    rivalled: bool,
    /// For each of its kept calls, in their order.
    lines: Vec<Lines>,
    #[serde(flatten)]
    function: &'a Function,
}

#[derive(Serialize)]
struct OpenCall<'a> {
    lines: Lines,
    #[serde(flatten)]
    call: &'a InFlight,
}

#[derive(Serialize)]
struct ThreadName<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
}

/// The tree in columns, which load far faster than an object for each node. A node comes after its parent.
#[derive(Default, Serialize)]
struct CallTree {
    sampled: bool,
    names: Vec<String>,
    name: Vec<usize>,
    id: Vec<Option<u32>>,
    parent: Vec<usize>,
    weight: Vec<u64>,
    calls: Vec<u64>,
}

impl<'a> Page<'a> {
    pub(super) fn new(profile: &'a Profile, weight: Weight, sort: Sort) -> Self {
        let open_call = |call| OpenCall { lines: pairs(explain::stuck_lines(call, &profile.functions)), call };
        let threads = profile.threads.iter();
        Self {
            title: profile.title(),
            counted: text::counted(profile),
            host: &profile.host,
            started: profile.started,
            duration: profile.duration,
            window: profile.window,
            exit_status: profile.exit_status,
            sort: sort.name(),
            caveats: text::caveats(profile),
            next_step: &profile.next_step,
            next_command: &profile.next_command,
            functions: entries(profile),
            in_flight: profile.in_flight.iter().map(open_call).collect(),
            threads: threads
                .map(|thread| ThreadName { pid: thread.pid, tid: thread.tid, name: &thread.name })
                .collect(),
            sources: &profile.sources,
            tree: call_tree(profile, weight),
        }
    }
}

fn entries(profile: &Profile) -> Vec<Entry<'_>> {
    let rivalled = text::rivalled(profile);
    let explainer = Explainer::new(profile);
    let entry = |(function, label)| {
        let lines = |call: &WorstCall| match call.inside {
            Some(_) => pairs(explainer.lines(function, call)),
            None => Lines::new(),
        };
        Entry {
            label,
            lines: function.kept_calls().map(lines).collect(),
            noun: function.noun(),
            late_noun: function.late_noun(),
            measured: function.is_measured(),
            rivalled: rivalled.contains(&function.id),
            function,
        }
    };
    profile.functions.iter().zip(labels(profile)).map(entry).collect()
}

/// The address names a function by its label, so no two are the same.
fn labels(profile: &Profile) -> Vec<String> {
    let names = Names::new(profile);
    let mut uses = HashMap::<String, usize>::new();
    for function in &profile.functions {
        *uses.entry(names.of(function)).or_default() += 1;
    }
    let mut taken = HashSet::new();
    let label = |function: &Function| {
        let mut label = names.of(function);
        if uses[&label] > 1 {
            label += &format!(" by {}", function.sampler);
        }
        while !taken.insert(label.clone()) {
            label += &format!(" #{}", function.id);
        }
        label
    };
    profile.functions.iter().map(label).collect()
}

fn pairs(lines: Vec<Line>) -> Lines {
    lines.into_iter().map(|line| (line.file, line.number)).collect()
}

fn call_tree(profile: &Profile, weight: Weight) -> CallTree {
    let mut frames = Frames::new(profile);
    let mut columns = CallTree { sampled: weight == Weight::Samples, ..CallTree::default() };
    for node in tree::build(profile) {
        columns.name.push(frames.index(node.name, node.id));
        columns.id.push(node.id);
        columns.parent.push(node.parent);
        columns.weight.push(weight.under(&node));
        columns.calls.push(node.calls);
    }
    CallTree { names: frames.all.into_iter().map(|frame| frame.name).collect(), ..columns }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namesakes_get_labels_of_their_own() {
        let json = r#"{"format": 1, "functions": [
            {"id": 0, "name": "f"}, {"id": 1, "name": "f", "sampler": "cpu"}, {"id": 2, "name": "f"},
            {"id": 3, "name": "g"}]}"#;
        assert_eq!(labels(&Profile::from_json(json).unwrap()), ["f by wall", "f by cpu", "f by wall #2", "g"]);
    }
}
