//! Compiles patterns and templates for the agent.

use slowcall_protocol::put_bytes;
use slowcall_protocol::python::{self, Hole, Plan, Root, Rule, Step};
use slowcall_symbols::Pattern;
use slowcall_template::{ObjectHole, ObjectRoot, Transform};

use super::interpreter::Interpreter;
use crate::spec::{PythonRule, Spec};

pub(super) const SUBSCRIPT: &str = "__getitem__";

/// The words of a [`Plan`]. The error is an export that the interpreter lacks.
pub(super) fn compile(spec: &Spec, interpreter: &Interpreter) -> Result<Vec<u64>, &'static str> {
    let mut names = Names::default();
    let descriptions = rules(&spec.python.describe, &mut names);
    let keys = rules(&spec.python.by, &mut names);
    let uncountable = interpreter.hides_subscripts().then(|| SUBSCRIPT.to_owned());
    let span = interpreter.loaded.span();
    let plan = Plan {
        version: interpreter.version.0.into(),
        module: [interpreter.loaded.bias, span.start, span.end],
        symbols: interpreter.symbols()?,
        text_limit: spec.text_limit.bytes as u64,
        last_word: spec.text_limit.last_word.map_or(0, u64::from_le_bytes),
        chosen: &strings(spec.python.functions.iter().map(text_of)),
        skipped: &strings(spec.python.skip.iter().map(text_of).chain(uncountable)),
        names: &strings(names.0.into_iter()),
        descriptions: &descriptions,
        keys: &keys,
    };
    let mut words = Vec::new();
    plan.write(&mut words);
    Ok(words)
}

/// Whether a hole's value is captured when a call ends.
pub(super) fn is_at_end(rule: &PythonRule, hole: &ObjectHole) -> bool {
    rule.after || hole.root == ObjectRoot::Result
}

fn text_of(pattern: &Pattern) -> String {
    pattern.python().map_or_else(|| pattern.to_string(), str::to_owned)
}

fn strings(texts: impl Iterator<Item = String>) -> Vec<u64> {
    let mut words = Vec::new();
    texts.for_each(|text| put_bytes(&mut words, text.as_bytes()));
    words
}

/// The names that holes refer to by their indices here.
#[derive(Default)]
struct Names(Vec<String>);

impl Names {
    fn step(&mut self, name: &str) -> u64 {
        self.0.push(name.to_owned());
        Step::new(self.0.len() as u32 - 1, name.parse().ok()).0
    }
}

fn rules(rules: &[PythonRule], names: &mut Names) -> Vec<u64> {
    let mut words = Vec::new();
    for rule in rules {
        let mut holes = Vec::new();
        for (_, hole) in &rule.template.holes {
            let (root, first) = match &hole.root {
                ObjectRoot::Name(name) => (Root::Name, Some(names.step(name))),
                ObjectRoot::Position(position) => (Root::Position, Some(names.step(&position.to_string()))),
                ObjectRoot::Result => (Root::Result, None),
            };
            let steps: Vec<_> = first.into_iter().chain(hole.fields.iter().map(|field| names.step(field))).collect();
            let transform = match hole.transform {
                None => python::Transform::None,
                Some(Transform::Digits) => python::Transform::Digits,
                Some(Transform::Pow2) => python::Transform::Pow2,
            };
            Hole { root, is_at_end: is_at_end(rule, hole), transform, steps: &steps }.write(&mut holes);
        }
        Rule { pattern: text_of(&rule.pattern).as_bytes(), holes: &holes }.write(&mut words);
    }
    words
}
