//! A function to hook, with the reason.

use std::sync::Arc;

use slowcall_profile::Role;
use slowcall_symbols::{Function, Module};

use crate::spec::{Custom, Request, SamplerChoice, Spec, Use, rule_for};

/// A function to time, or to listen to.
#[derive(Clone, Debug)]
pub(crate) struct SelectedFunction {
    pub function: Arc<Function>,
    pub role: Role,
    /// How many indirect calls in it `--depth` could not follow.
    pub unfollowed_calls: u64,
    /// The index of the [`Request`] that asked for it and what for, unless the spec did.
    pub request: Option<(usize, Use)>,
}

impl SelectedFunction {
    /// A function to time. Its calls include those that an old symbol version answers without the current one.
    pub fn timed(function: Function, role: Role) -> Self {
        let function = function.with_old_versions().unwrap_or(function);
        Self { function: Arc::new(function), role, unfollowed_calls: 0, request: None }
    }

    pub fn requested(index: usize, request: &Request) -> Self {
        let function = request.function.clone();
        let selected = match request.usage {
            Use::Time(_) => Self::timed(function, Role::Chosen),
            // A listener would see a call twice if an old version passed it on.
            Use::Listen => {
                Self { function: Arc::new(function), role: Role::Chosen, unfollowed_calls: 0, request: None }
            }
        };
        Self { request: Some((index, request.usage.clone())), ..selected }
    }

    pub fn is_chosen(&self) -> bool {
        self.role == Role::Chosen
    }

    pub fn is_for_listeners(&self) -> bool {
        matches!(self.request, Some((_, Use::Listen)))
    }

    pub fn custom(&self) -> Option<&Custom> {
        match &self.request {
            Some((_, Use::Time(custom))) => Some(custom),
            _ => None,
        }
    }

    /// Its sampler, and the thread's counter that a `calls:` sampler would read.
    pub fn sampler<'a>(&'a self, spec: &'a Spec, module: &Module) -> (&'a SamplerChoice, usize) {
        if self.is_chosen()
            && let Some((rule, sampler)) = rule_for(&spec.samplers, &self.function, module)
        {
            return (sampler, spec.counter_of(rule));
        }
        (self.custom().map_or(&SamplerChoice::Wall, |custom| &custom.sampler), spec.counter_of(0))
    }
}
