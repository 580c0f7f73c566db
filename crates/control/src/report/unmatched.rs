//! Says that a pattern matches nothing, and what to try instead.

use std::collections::HashSet;
use std::sync::Arc;

use slowcall_symbols::{Module, Pattern};

use super::inlined::holders;
use crate::select::{ModuleSelection, Selector};
use crate::spec::{Spec, has_match};

const MOST_SUGGESTIONS: usize = 4;
const MOST_MODULES_LISTED: usize = 12;

/// A message for each chosen, idle or counted pattern that matches nothing in the modules seen until now.
pub(crate) fn unmatched_so_far(selector: &Selector) -> Vec<String> {
    let spec = &selector.spec;
    let selections = selector.selections();
    let modules = modules_of(&selections);
    // Nothing could be read, which says nothing about the names.
    if modules.is_empty() {
        return Vec::new();
    }
    // A search costs time beside the running program, so it is spared where the answer is known.
    let doubtful = choosing_nothing(spec, &selections).into_iter().map(|index| &spec.functions[index]);
    let unmatched = doubtful.chain(spec.auxiliary_patterns()).filter(|pattern| !matches_any(pattern, &modules));
    unmatched.map(|pattern| no_match(pattern, &modules)).collect()
}

pub(super) fn modules_of(selections: &[Arc<ModuleSelection>]) -> Vec<&'static Module> {
    selections.iter().map(|selection| &selection.object.module).collect()
}

pub(super) fn matches_any(pattern: &Pattern, modules: &[&Module]) -> bool {
    modules.iter().any(|module| has_match(pattern, module))
}

/// The indices of the spec's patterns that chose no function in any module.
pub(super) fn choosing_nothing(spec: &Spec, selections: &[Arc<ModuleSelection>]) -> Vec<usize> {
    let chosen = selections.iter().flat_map(|selection| selection.chosen());
    let matched: HashSet<_> = chosen.flat_map(|function| &function.patterns).collect();
    (0..spec.functions.len()).filter(|index| !matched.contains(index)).collect()
}

/// Says that a pattern matches nothing in these modules, of which the first is the program, and what to try instead.
pub fn no_match(pattern: &Pattern, modules: &[&Module]) -> String {
    let Some(program) = modules.first() else {
        return format!("`{pattern}` could not be looked for, as neither the program nor any library could be read.");
    };
    if !modules.iter().any(|module| module.is_matched_by(pattern)) {
        let names: Vec<_> = modules.iter().take(MOST_MODULES_LISTED).map(|module| module.name()).collect();
        return format!("No function matches `{pattern}`: no such module was loaded. There were {}.", names.join(", "));
    }
    let mut sentences = vec![format!("No function matches `{pattern}`.")];
    let near = near_names(pattern, modules);
    if !near.is_empty() {
        sentences.push(format!("Did you mean {}?", near.join(", ")));
    }
    sentences.extend(inlined_without_path(pattern, program));
    sentences.extend(advice_on_building(program));
    sentences.push("`slowcall list PROGRAM` shows what can be hooked.".into());
    sentences.join(" ")
}

/// The names that are most like the pattern, the likest first.
fn near_names(pattern: &Pattern, modules: &[&Module]) -> Vec<String> {
    let mut scored: Vec<_> = modules.iter().flat_map(|module| module.near_names(pattern, MOST_SUGGESTIONS)).collect();
    scored.sort_by(|left, right| right.0.total_cmp(&left.0));
    let mut names = Vec::new();
    for (_, name) in scored {
        if names.len() < MOST_SUGGESTIONS && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Line tables alone give an inlined function only the last part of its name.
fn inlined_without_path(pattern: &Pattern, program: &Module) -> Option<String> {
    let text = pattern.to_string();
    let (_, last) = text.rsplit_once("::").filter(|_| !pattern.is_glob())?;
    let found = program.inlined(&[format!("::{last}").parse().ok()?], &[]).pop()?;
    let holders = holders(&found).join(", ");
    Some(format!("A function that the debug information calls just `{}` was inlined into {holders}.", found.name))
}

fn advice_on_building(program: &Module) -> Option<String> {
    if program.is_stripped() {
        Some(format!(
            "{} is stripped, so only its exported functions have names; install its debug symbols for the rest.",
            program.name()
        ))
    } else if !program.has_debug_info() {
        let advice = "If it was inlined, mark it __attribute__((noinline)) or #[inline(never)]; \
                      build with -g to learn where it went.";
        Some(advice.into())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::fixtures::libc;

    fn message(pattern: &str) -> String {
        no_match(&pattern.parse().unwrap(), &[libc().module()])
    }

    #[test]
    fn a_misspelt_name_gets_a_suggestion() {
        assert!(message("getadrinfo").contains("Did you mean getaddrinfo"));
    }

    #[test]
    fn without_modules_a_name_is_not_said_to_match_nothing() {
        assert!(no_match(&"handle".parse().unwrap(), &[]).starts_with("`handle` could not be looked for"));
    }

    #[test]
    fn a_module_that_is_not_loaded_gets_the_list_of_those_that_are() {
        assert!(message("getenv@libnone").contains("no such module was loaded. There were libc"));
    }
}
