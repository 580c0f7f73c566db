//! Decides how the calls at an entry are described, grouped and measured.

use std::collections::HashMap;

use slowcall_symbols::Module;
use slowcall_template::{Base, Read, Template};

use super::{Capture, Signature};
use crate::modules::Object;
use crate::select::{SelectedFunction, TimedEntry};
use crate::spec::{Describe, Describer, Spec, rule_for};

/// With more functions than this, none is described unless a rule says so: reading the debug information of each
/// would delay the start, and copying their strings would slow the program.
const MOST_DESCRIBED: usize = 200;

/// What is captured at an entry, and how the spec led to that.
pub(crate) struct Choice {
    pub capture: Capture,
    /// The index of the spec's rule for its description.
    pub describe_rule: Option<usize>,
    /// The index of the spec's rule for its key.
    pub key_rule: Option<usize>,
    /// Why some holes of its templates have no value.
    pub problems: Vec<String>,
}

/// What debug information knows of those of a module's entries that have a use for it, by their addresses.
pub(crate) fn signatures(spec: &Spec, object: &'static Object, timed: &[&TimedEntry]) -> HashMap<u64, Signature> {
    if !spec.arguments {
        return HashMap::new();
    }
    let are_few = timed.iter().filter(|timed| timed.selected.is_chosen()).count() <= MOST_DESCRIBED;
    let mut addresses = Vec::new();
    for TimedEntry { selected, entry } in timed {
        let describe = description_template(spec, selected, &object.module);
        let key = rule_for(&spec.by, &selected.function, &object.module).map(|(_, key)| key);
        let is_described_by_signature = are_few
            && describe.is_none()
            && selected.is_chosen()
            && selected.request.is_none()
            && spec.explore == 0
            && !entry.indirect;
        if is_described_by_signature || describe.into_iter().chain(key).any(Template::has_names) {
            addresses.push(entry.address);
        }
    }
    Signature::of(object, &addresses)
}

fn description_template<'a>(spec: &'a Spec, selected: &'a SelectedFunction, module: &Module) -> Option<&'a Template> {
    if let Some((_, describe)) = rule_for(&spec.describe, &selected.function, module) {
        return Some(&describe.template);
    }
    match &selected.custom()?.describer {
        Describer::Template(Describe { template, .. }) | Describer::Formatted(template, _) => Some(template),
        _ => None,
    }
}

pub(crate) fn choose(spec: &Spec, module: &Module, timed: &TimedEntry, signature: Option<&Signature>) -> Choice {
    let selected = &timed.selected;
    let describe_rule = rule_for(&spec.describe, &selected.function, module);
    let key_rule = rule_for(&spec.by, &selected.function, module);
    let mut binder = Binder { timed, signature, unknown: Vec::new(), problems: Vec::new() };
    let describer = match (describe_rule, selected.custom()) {
        _ if spec.explore != 0 => Describer::Explore(spec.explore),
        _ if !spec.arguments => Describer::Nothing,
        (Some((_, describe)), _) => binder.describer(Describer::Template(describe.clone())),
        (None, Some(custom)) => binder.describer(custom.describer.clone()),
        (None, None) => binder.describer_from_signature(),
    };
    let key = key_rule.filter(|_| spec.arguments).map(|(_, key)| binder.bind(key));
    let (sampler, counter) = selected.sampler(spec, module);
    let (sampler, sampler_argument) = sampler.in_agent(counter);
    let Binder { unknown, problems, .. } = binder;
    Choice {
        capture: Capture { describer, key, unknown, sampler, sampler_argument, text_limit: spec.text_limit },
        describe_rule: describe_rule.map(|(index, _)| index),
        key_rule: key_rule.map(|(index, _)| index),
        problems,
    }
}

/// Gives the names in templates their meaning at one entry.
struct Binder<'a> {
    timed: &'a TimedEntry,
    signature: Option<&'a Signature>,
    unknown: Vec<Read>,
    problems: Vec<String>,
}

impl Binder<'_> {
    fn describer(&mut self, mut describer: Describer) -> Describer {
        if let Describer::Template(Describe { template, .. }) | Describer::Formatted(template, _) = &mut describer {
            *template = self.bind(template);
        }
        describer
    }

    fn describer_from_signature(&self) -> Describer {
        let Some(signature) = self.signature else { return Describer::Nothing };
        let name = &self.timed.selected.function.name;
        let with_result = signature.template_with_result(name).filter(|_| !self.timed.entry.reshaped);
        Describer::Signature { call: signature.call_template(name), with_result }
    }

    fn bind(&mut self, template: &Template) -> Template {
        if self.timed.entry.reshaped {
            // A clone's registers need not hold what the source's order says.
            self.unknown.extend(template.reads().iter().filter(|read| uses_arguments(read)).cloned());
        }
        let (bound, problems) = template.bind(self.signature);
        let name = &self.timed.selected.function.name;
        self.problems.extend(problems.iter().map(|problem| format!("In {name}, {problem}.")));
        bound
    }
}

fn uses_arguments(read: &Read) -> bool {
    read.values().any(|value| matches!(value.base, Base::Arg(_) | Base::FloatArg(_)))
}
