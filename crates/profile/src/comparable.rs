//! Which functions of different profiles are the same, and whether their figures can be put side by side.

use std::collections::{BTreeSet, HashMap};

use crate::escape::escape;
use crate::model::{Function, Kind, Profile};

/// What makes a function one and the same in two profiles.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    code: Code,
    sampler: String,
    unit: String,
}

/// A function, however it was measured.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Code {
    kind: Kind,
    name: String,
    module: String,
}

impl Function {
    pub(crate) fn identity(&self) -> Identity {
        Identity { code: self.code(), sampler: self.sampler.clone(), unit: self.unit.clone() }
    }

    fn code(&self) -> Code {
        Code { kind: self.kind, name: self.name.clone(), module: self.module.clone() }
    }
}

/// Two profiles measured different things, so they can be neither merged nor compared.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", escape(.0))]
pub struct Incomparable(pub(crate) String);

/// How each function was measured by the first profile that has it, and that profile's name.
#[derive(Default)]
pub(crate) struct Samplers(HashMap<Code, (String, String)>);

impl Samplers {
    /// Refuses a profile that measures a function differently from an earlier one.
    pub(crate) fn admit(&mut self, name: &str, profile: &Profile) -> Result<(), Incomparable> {
        let mut own: HashMap<_, BTreeSet<String>> = HashMap::new();
        for function in &profile.functions {
            own.entry(function.code()).or_default().insert(format!("{} ({})", function.sampler, function.unit));
        }
        for function in &profile.functions {
            let Some((code, samplers)) = own.remove_entry(&function.code()) else { continue };
            let samplers = Vec::from_iter(samplers).join(" and ");
            let (first_samplers, first) = self.0.entry(code).or_insert_with(|| (samplers.clone(), name.to_owned()));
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
