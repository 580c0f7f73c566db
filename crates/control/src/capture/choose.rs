//! Decides how the calls at an entry are described, grouped and measured.

use slowcall_symbols::Module;
use slowcall_template::{Read, Template};

use super::Capture;
use super::reads::{uses_arguments, uses_result};
use super::study::EntryFacts;
use crate::select::TimedEntry;
use crate::spec::{Describe, Describer, Spec, rule_for};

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

pub(crate) fn choose(spec: &Spec, module: &Module, timed: &TimedEntry, facts: EntryFacts) -> Choice {
    let selected = &timed.selected;
    let describe_rule = rule_for(&spec.describe, &selected.function, module);
    let key_rule = rule_for(&spec.by, &selected.function, module);
    let mut binder = Binder { timed, facts, unknown: Vec::new(), problems: Vec::new() };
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
    facts: EntryFacts<'a>,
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
        let Some(signature) = self.facts.signature else { return Describer::Nothing };
        let name = &self.timed.selected.function.name;
        let with_result = signature.template_with_result(name).filter(|_| !self.facts.is_result_dropped);
        Describer::Signature { call: signature.call_template(name), with_result }
    }

    fn bind(&mut self, template: &Template) -> Template {
        if self.timed.entry.reshaped {
            // A clone's registers need not hold what the source's order says.
            self.unknown.extend(template.reads().iter().filter(|read| uses_arguments(read)).cloned());
        }
        let (bound, problems) = template.bind(self.facts.signature);
        let name = &self.timed.selected.function.name;
        self.problems.extend(problems.iter().map(|problem| format!("In {name}, {problem}.")));
        if self.facts.is_result_dropped && bound.reads().iter().any(uses_result) {
            self.unknown.extend(bound.reads().iter().filter(|read| uses_result(read)).cloned());
            self.problems.push(format!(
                "In {name}, `ret` prints as `?`: the optimiser may have removed the result, as no caller seems to use it."
            ));
        }
        bound
    }
}
