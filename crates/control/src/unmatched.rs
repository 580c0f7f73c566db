//! The patterns that match nothing so far, found without reading debug information.

use slowcall_profile::Role;
use slowcall_symbols::{Module, Pattern};

use crate::object::lock;
use crate::{Hooker, no_match};

impl Hooker {
    /// A message for each chosen, idle or counted pattern that matches nothing in the modules seen until now.
    pub fn unmatched_so_far(&self) -> Vec<String> {
        let selections: Vec<_> = lock(&self.selections).values().cloned().collect();
        let modules: Vec<&Module> = selections.iter().map(|(object, _)| &object.module).collect();
        // Nothing could be read, which says nothing about the names.
        if modules.is_empty() {
            return Vec::new();
        }
        let is_chosen = |index: usize| {
            let mut targets = selections.iter().flat_map(|(_, selection)| &selection.targets);
            targets.any(|target| target.role == Role::Chosen && target.function.patterns.contains(&index))
        };
        let has_match = |pattern: &Pattern| {
            modules.iter().any(|module| !module.select(std::slice::from_ref(pattern), &[]).is_empty())
        };
        // A search costs time beside the running program, so it is spared where the answer is known.
        let doubtful = self.spec.functions.iter().enumerate().filter(|&(index, _)| !is_chosen(index));
        let counted = self.spec.samplers.iter().flat_map(|rule| rule.value.counted());
        let patterns = doubtful.map(|(_, pattern)| pattern).chain(&self.spec.idle).chain(counted);
        patterns.filter(|pattern| !has_match(pattern)).map(|pattern| no_match(pattern, &modules)).collect()
    }
}
