//! What reports call a profile and its functions.

use std::collections::{HashMap, HashSet};

use crate::model::{Function, Profile};

pub(crate) struct Names<'a> {
    by_id: HashMap<u32, &'a Function>,
    /// Names that more than one module has.
    namesakes: HashSet<&'a str>,
}

impl<'a> Names<'a> {
    pub(crate) fn new(profile: &'a Profile) -> Self {
        let mut modules = HashMap::new();
        let hooked = profile.functions.iter().map(|function| (&function.name, &function.module));
        let namesakes = hooked
            .chain(profile.skipped.iter().map(|skipped| (&skipped.name, &skipped.module)))
            .filter(|&(name, module)| *modules.entry(name).or_insert(module) != module)
            .map(|(name, _)| name.as_str())
            .collect();
        Self { by_id: profile.functions.iter().map(|function| (function.id, function)).collect(), namesakes }
    }

    pub(crate) fn function(&self, id: u32) -> Option<&'a Function> {
        self.by_id.get(&id).copied()
    }

    /// The name, with its module in pattern syntax where another module has it too.
    pub(crate) fn qualified(&self, name: &str, module: &str) -> String {
        if self.namesakes.contains(name) && !module.is_empty() { format!("{name}@{module}") } else { name.to_owned() }
    }

    pub(crate) fn of(&self, function: &Function) -> String {
        self.qualified(&function.name, &function.module)
    }

    /// The name of one step of a path.
    pub(crate) fn of_step(&self, name: &str, id: Option<u32>) -> String {
        id.and_then(|id| self.function(id)).map_or_else(|| name.to_owned(), |function| self.of(function))
    }
}

impl Profile {
    /// The command line, or the product's name if there is none.
    pub(crate) fn title(&self) -> String {
        let quoted = |argument: &String| {
            let needs_quotes = argument.is_empty() || argument.contains(char::is_whitespace);
            if needs_quotes { format!("'{argument}'") } else { argument.clone() }
        };
        if self.command.is_empty() {
            return "slowcall".to_owned();
        }
        self.command.iter().map(quoted).collect::<Vec<_>>().join(" ")
    }
}
