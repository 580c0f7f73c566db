//! What is read where a span passes a mark: its key, and perhaps its description and its group.

use slowcall_protocol::{Mark, Passage};
use slowcall_read::Description;
use slowcall_template::{Base, Captured, Read, Shape, Template};

use super::Signature;
use super::compile::program;
use super::format::noted_values;
use super::reads::{uses_arguments, uses_result};
use super::results::{self, WantedResult};
use crate::modules::{Global, Object};
use crate::select::TimedEntry;
use crate::spec::{Describe, MarkRule, Spec, TextLimit};

/// A longer text can't be a key.
const KEY_LIMIT: TextLimit = TextLimit { bytes: 256, last_word: None };

/// One mark at one entry. Each of its templates' reads has a note, in their order.
#[derive(Clone, Debug)]
pub(crate) struct MarkCapture {
    /// What reports call the step.
    pub name: String,
    pub passage: Passage,
    key: Read,
    /// For a beginning: shows a key that is a number, where the span has no other description.
    shown_key: Option<Template>,
    description: Option<Template>,
    group: Option<Template>,
    /// Reads that would give a wrong value here.
    unknown: Vec<Read>,
    text_limit: TextLimit,
    /// The index of the spec's rule for its description.
    pub describe_rule: Option<usize>,
    /// The index of the spec's rule for its group.
    pub key_rule: Option<usize>,
    /// Why some holes of its templates have no value.
    pub problems: Vec<String>,
}

impl MarkCapture {
    /// The error says why the key can't be read at this entry.
    pub fn new(spec: &Spec, rule: &MarkRule, object: &'static Object, at: &TimedEntry) -> Result<Self, String> {
        let usual = |describe: &Describe| if describe.after { Passage::End } else { Passage::Begin };
        let describe = rule.rule_among(&spec.describe, &spec.marks, usual);
        let group = rule.rule_among(&spec.by, &spec.marks, |_| Passage::Begin);
        let description = describe.map(|(_, describe)| &describe.template).filter(|_| spec.arguments);
        let group_key = group.map(|(_, key)| key).filter(|_| spec.arguments);

        let address = at.entry.address;
        let has_names = [Some(&rule.key), description, group_key].into_iter().flatten().any(Template::has_names);
        let signature = has_names.then(|| Signature::of(object, &[address]).remove(&address)).flatten();
        let (key_template, key_problems) = rule.key.bind(signature.as_ref());
        let [key] = key_template.reads() else {
            let problem = key_problems.first().map_or("it is no number, pointer or text", String::as_str);
            return Err(format!("the key of span {} can't be read there: {problem}", rule.span));
        };
        if at.entry.reshaped && uses_arguments(key) {
            return Err(format!("the compiler changed its parameters, so span {} has no key there", rule.span));
        }
        if uses_result(key) && is_result_dropped(object, at, key, signature.as_ref()) {
            return Err(format!("the optimiser may have removed its result, which is the key of span {}", rule.span));
        }

        let function = &at.selected.function.name;
        let mut problems = Vec::new();
        let mut bind = |template: &Template| {
            let (bound, found) = template.bind(signature.as_ref());
            problems.extend(found.iter().map(|problem| format!("In {function}, {problem}.")));
            bound
        };
        let mut description = description.map(&mut bind);
        let group_key = group_key.map(&mut bind);
        let shows_key = spec.arguments && rule.passage == Passage::Begin && description.is_none();
        if shows_key && key.shape != Shape::Scalar {
            description = Some(key_template.clone());
        }
        let reads = description.iter().chain(&group_key).flat_map(Template::reads);
        Ok(Self {
            name: rule.label.clone().unwrap_or_else(|| function.clone()),
            passage: rule.passage,
            key: key.clone(),
            unknown: reads.filter(|read| at.entry.reshaped && uses_arguments(read)).cloned().collect(),
            shown_key: (shows_key && description.is_none()).then(|| key_template.clone()),
            description,
            group: group_key,
            text_limit: spec.text_limit,
            describe_rule: describe.map(|(index, _)| index),
            key_rule: group.map(|(index, _)| index),
            problems,
        })
    }

    pub fn is_at_return(&self) -> bool {
        self.key.at_return()
    }

    /// Whether a call that passed both would pass one mark twice, as where two patterns match one function.
    pub fn does_the_same_as(&self, other: &Self) -> bool {
        self.passage == other.passage && self.key == other.key
    }

    /// The names of the variables that it reads.
    pub fn globals(&self) -> impl Iterator<Item = &str> {
        let reads = self.description.iter().chain(&self.group).flat_map(Template::reads).chain([&self.key]);
        reads.flat_map(Read::values).filter_map(|value| match &value.base {
            Base::GlobalAddress(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Appends its [`Mark`] for a process whose variables `global` looks up.
    pub fn compile(&self, span: u32, number: u16, global: &dyn Fn(&str) -> Option<Global>, out: &mut Vec<u64>) {
        let of = |template: &Option<Template>, is_key| {
            let Some(template) = template else { return Vec::new() };
            let reads = template.reads().iter().map(|read| Some(read).filter(|read| !self.unknown.contains(read)));
            // The last note keeps the program of a template without holes from being empty.
            let only_text = template.reads().is_empty().then_some(None);
            program(reads.chain(only_text), is_key, global, self.text_limit)
        };
        let mark = Mark {
            span,
            number,
            passage: self.passage,
            is_at_return: self.is_at_return(),
            key_mask: if self.key.shape == Shape::Scalar { self.key.mask } else { 0 },
            key: &program([Some(&self.key)], false, global, KEY_LIMIT),
            description: &of(&self.description, false),
            group: &of(&self.group, true),
        };
        mark.write(out);
    }

    /// The description of a span that this mark described, or else began.
    pub fn describe(&self, description: &Description) -> String {
        if let Some(template) = &self.description {
            return template.render(&noted_values(&description.return_notes).collect::<Vec<_>>());
        }
        let key = Captured::Scalar(description.head.arguments[0] << (self.key.mask.trailing_zeros() % u64::BITS));
        self.shown_key.as_ref().map(|template| format!("key={}", template.render(&[key]))).unwrap_or_default()
    }

    /// A group's key, as [`super::Capture::key`] gives it.
    pub fn group_key(&self, notes: &[u64]) -> (String, Option<u64>) {
        let values: Vec<_> = noted_values(notes).collect();
        self.group.as_ref().map(|template| super::format::key_of(template, &values)).unwrap_or_default()
    }
}

fn is_result_dropped(object: &'static Object, at: &TimedEntry, key: &Read, signature: Option<&Signature>) -> bool {
    let may_drop_unmarked =
        signature.map_or_else(|| results::may_drop_unmarked(&object.module), |signature| signature.may_drop_result);
    let wanted = WantedResult { timed: at, is_float: key.value.base == Base::FloatReturn, may_drop_unmarked };
    !results::dropped(object, &[wanted]).is_empty()
}
