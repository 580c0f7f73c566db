//! Tries the patterns on a code object, when it first runs.

use core::ops::Range;

use slowcall_cpython::hooks::is_function;
use slowcall_protocol::python::{Label, Name, Problem, Rule, Rules, strings};
use slowcall_protocol::recording_options;
use slowcall_record::layout::function_flags;

use super::api::Api;
use super::buffer::{Buffer, file_name};
use super::codes::Timing;
use super::frames::{Code, Frame, MOST_SHOWN};
use super::objects::Characters;
use super::session::{Session, Texts, report};
use crate::state::recording::Recording;

/// Keeps a program that makes up functions without end from filling the recording with their names.
const MOST_LABELS: u32 = 1 << 15;

/// How to record the calls of the code that `frame` is about to run. No exception may be pending.
#[cold]
pub fn choose(session: &Session, frame: Frame, code: Code) -> Timing {
    session.recording().and_then(|recording| chosen(session, &recording, frame, code)).unwrap_or(Timing::NOT_CHOSEN)
}

fn chosen(session: &Session, recording: &Recording, frame: Frame, code: Code) -> Option<Timing> {
    let api = &session.api;
    // SAFETY: nothing that this calls asks for it.
    let Texts { name, path, parameters, label } = &mut unsafe { session.scratch() }.texts;
    let mut dotted = Buffer::new(name);
    let room = dotted.free();
    if let Some(module) = api.string_item(frame.globals(api)?, session.module_key.get()?) {
        dotted.push_string(api, module);
        dotted.push(b".");
    }
    let prefix_len = room - dotted.free();
    dotted.push_string(api, code.qualified_name(api));
    let dotted = dotted.finish();
    let mut path = Buffer::new(path);
    path.push_string(api, code.file(api));
    let path = path.finish();

    let mut add = |what: Label, flags| {
        let mut bytes = Buffer::new(label);
        what.write(|piece| bytes.push(piece));
        let (record, is_new) = recording.recorder.labelled(bytes.into_bytes(), flags)?;
        session.labels.set(session.labels.get() + u32::from(is_new));
        Some(record)
    };
    if !is_function(code.flags(api), dotted.as_bytes()) {
        if dotted.ends_with("<module>") && !path.starts_with('<') && session.labels.get() < MOST_LABELS / 4 {
            let module = dotted.as_bytes().get(..prefix_len.saturating_sub(1))?;
            add(Label::Source { module, path: path.as_bytes() }, 0);
        }
        return None;
    }
    let name = Name { dotted, file: file_name(path) };
    let any_matches = |patterns| strings(patterns).any(|pattern| name.matches(pattern));
    if !any_matches(session.plan.chosen) || any_matches(session.plan.skipped) {
        return None;
    }

    let rules =
        Rules { description: last_rule(session.plan.descriptions, name), key: last_rule(session.plan.keys, name) };
    let has_values = !recording.has(recording_options::NO_ARGUMENTS);
    let shown = if has_values && rules.description == 0 { shown_parameters(api, code) } else { 0..0 };
    let mut parameters = Buffer::new(parameters);
    for &parameter in code.local_names(api).get(shown.clone())?.iter().flatten() {
        parameters.push_string(api, parameter);
        parameters.push(b",");
    }
    let function = Label::Function {
        name: dotted.as_bytes(),
        file: name.file.as_bytes(),
        line: code.first_line(api),
        parameters: parameters.finish().as_bytes(),
    };
    let flags = if has_values { function_flags::DESCRIBED } else { 0 };
    let Some(function) = (session.labels.get() < MOST_LABELS).then(|| add(function, flags)).flatten() else {
        report(Problem::TooManyFunctions);
        return None;
    };
    Some(Timing::new(function, rules, shown.start as u8..shown.end as u8))
}

/// The number of the last rule that matches, or zero.
fn last_rule(rules: &[u64], name: Name) -> u8 {
    let matches = |rule: &Rule| core::str::from_utf8(rule.pattern).is_ok_and(|pattern| name.matches(pattern));
    Rule::list(rules).zip(1..=u8::MAX).filter(|(rule, _)| matches(rule)).last().map_or(0, |(_, number)| number)
}

/// A method's own object says nothing that its name does not.
fn shown_parameters(api: &Api, code: Code) -> Range<usize> {
    let all = code.parameters(api);
    let first = code.local_names(api).first().and_then(|&name| api.characters(name?));
    let start = usize::from(!all.is_empty() && matches!(first, Some(Characters::Ascii(b"self" | b"cls"))));
    start..all.end.min(start + MOST_SHOWN)
}
