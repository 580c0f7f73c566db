//! Which functions of different profiles are the same, and whether their figures can be put side by side.

use std::collections::{BTreeSet, HashMap};

use crate::escape::escape;
use crate::model::{Function, Kind, Profile};

/// What makes a function one and the same in two profiles.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity(Kind, String, String, String, String);

impl Function {
    pub(crate) fn identity(&self) -> Identity {
        Identity(self.kind, self.name.clone(), self.module.clone(), self.sampler.clone(), self.unit.clone())
    }
}

/// Two profiles measured different things, so they can be neither merged nor compared.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", escape(.0))]
pub struct Incomparable(pub(crate) String);

/// How each function was measured by the first profile that has it, and that profile's name.
#[derive(Default)]
pub(crate) struct Samplers(HashMap<(Kind, String, String), (String, String)>);

impl Samplers {
    /// Refuses a profile that measures a function differently from an earlier one.
    pub(crate) fn admit(&mut self, name: &str, profile: &Profile) -> Result<(), Incomparable> {
        let place = |function: &Function| (function.kind, function.name.clone(), function.module.clone());
        let mut own: HashMap<_, BTreeSet<String>> = HashMap::new();
        for function in &profile.functions {
            own.entry(place(function)).or_default().insert(format!("{} ({})", function.sampler, function.unit));
        }
        for function in &profile.functions {
            let Some((place, samplers)) = own.remove_entry(&place(function)) else { continue };
            let samplers = Vec::from_iter(samplers).join(" and ");
            let (first_samplers, first) = self.0.entry(place).or_insert_with(|| (samplers.clone(), name.to_owned()));
            if *first_samplers != samplers {
                return Err(Incomparable(format!(
                    "{} is measured by {first_samplers} in {first} but by {samplers} in {name}; \
                     record both with the same --sampler",
                    function.name
                )));
            }
        }
        Ok(())
    }
}
