//! Decides how the calls at an entry are described, grouped and measured.

use std::collections::HashMap;

use slowcall_profile::Role;
use slowcall_protocol::{COUNTERS, MALLOC_BYTES};
use slowcall_symbols::{Entry, Module};
use slowcall_template::{Base, Read, Template};

use crate::catalog::Registry;
use crate::recipes::Method;
use crate::signature::Signature;
use crate::spec::rule_for;
use crate::targets::Target;
use crate::{Describe, Hooker, Object, SamplerChoice, Spec};

/// With more functions than this, none is described unless a rule says so: reading the debug information of each
/// would delay the start, and copying their strings would slow the program.
const MOST_DESCRIBED: usize = 200;

impl Spec {
    /// How many `calls:` samplers there can be.
    pub const MOST_COUNTING_SAMPLERS: usize = COUNTERS - MALLOC_BYTES - 1;

    /// The sampler of a target, and the index of its rule.
    pub(crate) fn sampler_of<'a>(&'a self, target: &'a Target, module: &Module) -> (usize, &'a SamplerChoice) {
        let rule = rule_for(&self.samplers, &target.function, module).filter(|_| target.role == Role::Chosen);
        rule.unwrap_or((0, target.custom().map_or(&SamplerChoice::Wall, |custom| &custom.sampler)))
    }
}

impl Hooker {
    /// The thread's counter for the `calls:` sampler of this rule.
    pub(crate) fn counter_of(&self, rule: usize) -> usize {
        let earlier = self.spec.samplers[..rule].iter().filter(|rule| matches!(rule.value, SamplerChoice::Calls(_)));
        (MALLOC_BYTES + 1 + earlier.count()).min(COUNTERS - 1)
    }

    /// What debug information knows of the entries whose templates have a use for it.
    pub(crate) fn parameters<'a>(
        &self,
        object: &'static Object,
        timed: impl Iterator<Item = &'a (Target, Entry)> + Clone,
    ) -> HashMap<u64, Signature> {
        let (spec, module) = (&self.spec, &object.module);
        let is_few = timed.clone().filter(|(target, _)| target.role == Role::Chosen).count() <= MOST_DESCRIBED;
        let needs_them = |(target, entry): &&(Target, Entry)| {
            let describe = rule_for(&spec.describe, &target.function, module).map(|(_, describe)| &describe.template);
            let key = rule_for(&spec.by, &target.function, module).map(|(_, key)| key);
            let describe = describe.or_else(|| Some(&target.custom()?.describe.as_ref()?.template));
            let is_automatic = describe.is_none()
                && target.custom.is_none()
                && spec.explore == 0
                && target.role == Role::Chosen
                && is_few
                && !entry.indirect;
            spec.arguments && (is_automatic || describe.into_iter().chain(key).any(Template::has_names))
        };
        Signature::of(object, &timed.filter(needs_them).map(|(_, entry)| entry.address).collect::<Vec<_>>())
    }

    pub(crate) fn method(
        &self,
        registry: &mut Registry,
        target: &Target,
        object: &Object,
        entry: &Entry,
        signature: Option<&Signature>,
    ) -> Method {
        let (spec, module, function) = (&self.spec, &object.module, &*target.function);
        let mut unknown = Vec::new();
        let (describe, key) = (rule_for(&spec.describe, function, module), rule_for(&spec.by, function, module));
        registry.used_descriptions.extend(describe.map(|(rule, _)| rule));
        registry.used_keys.extend(key.map(|(rule, _)| rule));
        let mut bind = |template: &Template| {
            // A clone's registers need not hold what the source's order says.
            unknown.extend(template.reads().iter().filter(|read| entry.reshaped && uses_arguments(read)).cloned());
            let (bound, problems) = template.bind(signature);
            problems.into_iter().for_each(|problem| registry.note(format!("In {}, {problem}.", function.name)));
            bound
        };
        let describe = match describe
            .map(|(_, describe)| describe)
            .or_else(|| target.custom()?.describe.as_ref())
            .filter(|_| spec.arguments)
        {
            Some(Describe { template, after }) => Some(Describe { template: bind(template), after: *after }),
            None => signature.map(|signature| Describe {
                template: signature.template(&function.name, !entry.reshaped),
                after: false,
            }),
        };
        let key = key.filter(|_| spec.arguments).map(|(_, key)| bind(key));
        let (rule, sampler) = spec.sampler_of(target, module);
        let (sampler, callbacks) =
            (sampler.in_agent(self.counter_of(rule)), target.custom().map_or([0; 2], |custom| custom.callbacks));
        let wording =
            target.custom().and_then(|custom| custom.wording.clone()).map(|wording| registry.add_wording(wording));
        Method {
            describe,
            key,
            unknown,
            sampler,
            callbacks,
            wording,
            explore: spec.explore,
            text_limit: spec.text_limit,
        }
    }
}

fn uses_arguments(read: &Read) -> bool {
    read.values().any(|value| matches!(value.base, Base::Arg(_) | Base::FloatArg(_)))
}
