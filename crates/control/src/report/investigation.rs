//! Explains, after the fact, why a name was not found or its count is incomplete.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use slowcall_profile::{Profile, Role};
use slowcall_symbols::{Module, Pattern};

use super::futures::FutureBuilders;
use super::inlined::Search;
use super::unmatched::{choosing_nothing, matches_any, modules_of, no_match};
use crate::install::Ledger;
use crate::select::{ModuleSelection, Selector};
use crate::spec::{Rule, Spec, has_match};
use crate::sync::lock;

pub(crate) fn investigate(selector: &Selector, ledger: &Mutex<Ledger>, profile: &mut Profile) {
    let spec = &selector.spec;
    let selections = selector.selections();
    let refusals: Vec<_> = selections.iter().filter_map(|selection| selection.refusal.clone()).collect();
    if !refusals.is_empty() {
        return profile.notes.extend(refusals);
    }
    let mut missing = choosing_nothing(spec, &selections);
    let mut uncalled = uncalled_patterns(spec, &selections, profile);
    uncalled.retain(|index| !missing.contains(index));

    let explained = search_debug_info(spec, &selections, &missing, &uncalled, profile);
    missing.retain(|index| !explained.contains(index));
    uncalled.retain(|index| !explained.contains(index));

    if let Some(program) = selections.iter().find(|selection| selection.object.is_program()) {
        for index in uncalled {
            profile.notes.extend(possible_namesake(&spec.functions[index], &program.object.module));
        }
    }
    warn_of_unmatched(spec, &missing, &modules_of(&selections), profile);
    // Without a module, no rule could have held.
    if selections.is_empty() {
        return;
    }
    let ledger = lock(ledger);
    warn_of_unused_rules(spec, "--describe", &spec.describe, &ledger.used_describe_rules, profile);
    warn_of_unused_rules(spec, "--by", &spec.by, &ledger.used_key_rules, profile);
}

/// The indices of the plain names among the spec's patterns that match no function that was called.
fn uncalled_patterns(spec: &Spec, selections: &[Arc<ModuleSelection>], profile: &Profile) -> Vec<usize> {
    let called = profile.functions.iter().filter(|function| function.calls > 0);
    let called: HashSet<(&str, &str)> = called.map(|function| (&*function.name, &*function.module)).collect();
    let mut fruitful = HashSet::<usize>::new();
    for selection in selections {
        for function in selection.chosen() {
            if called.contains(&(&*function.name, selection.object.module.name())) {
                fruitful.extend(&function.patterns);
            }
        }
    }
    (0..spec.functions.len()).filter(|index| !spec.functions[*index].is_glob() && !fruitful.contains(index)).collect()
}

/// Reports inlined functions and futures. Gives the indices of the patterns that inlining explains.
fn search_debug_info(
    spec: &Spec,
    selections: &[Arc<ModuleSelection>],
    missing: &[usize],
    uncalled: &[usize],
    profile: &mut Profile,
) -> HashSet<usize> {
    let has_open_question = !missing.is_empty() || !uncalled.is_empty();
    let mut explained = HashSet::new();
    let mut future_builders = FutureBuilders::default();
    for selection in selections {
        let object = selection.object;
        let has_named = selection.timed.iter().any(|selected| selected.role != Role::Wait);
        explained.extend(Search { spec, object, has_named, missing, uncalled }.report(profile, &mut future_builders));
        future_builders.warn_of_chosen(profile, selection);
        if has_named || object.is_program() && has_open_question {
            profile.notes.extend(object.module.debug_file_problem().or_else(|| object.module.debug_info_problem()));
        }
    }
    explained
}

/// Warns where only debug information could tell that a library's function stands in for an inlined one.
fn possible_namesake(pattern: &Pattern, program: &Module) -> Option<String> {
    let name = pattern.to_string();
    let is_foreign = !name.contains('@')
        && !program.has_debug_info()
        && !program.is_stripped()
        && !program.mentions(&name)
        && !has_match(pattern, program);
    is_foreign.then(|| {
        format!(
            "`{pattern}` matches only in libraries, where it was never called. If {} has its own, that was inlined; \
             build with -g to learn where it went.",
            program.name()
        )
    })
}

fn warn_of_unmatched(spec: &Spec, missing: &[usize], modules: &[&Module], profile: &mut Profile) {
    for &index in missing {
        let pattern = &spec.functions[index];
        profile.notes.push(if matches_any(pattern, modules) {
            format!("Every function that `{pattern}` matches is left out by --skip or --idle.")
        } else {
            no_match(pattern, modules)
        });
    }
    for pattern in spec.auxiliary_patterns() {
        if !matches_any(pattern, modules) {
            profile.notes.push(no_match(pattern, modules));
        }
    }
}

fn warn_of_unused_rules<T>(spec: &Spec, option: &str, rules: &[Rule<T>], used: &HashSet<usize>, profile: &mut Profile) {
    for (index, Rule { pattern, .. }) in rules.iter().enumerate() {
        if used.contains(&index) || spec.functions.contains(pattern) {
            continue;
        }
        let is_overridden = profile.functions.iter().any(|function| pattern.matches(&function.name, &function.module));
        if !is_overridden {
            profile.notes.push(format!("{option} for `{pattern}` matches no hooked function; add -f '{pattern}'."));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::Loaded;
    use crate::modules::fixtures::libc;

    fn notes(spec: Spec, modules: &[Loaded]) -> Vec<String> {
        let selector = Selector::new(spec);
        for loaded in modules {
            selector.selection(loaded.object);
        }
        let mut profile = Profile::default();
        investigate(&selector, &Mutex::default(), &mut profile);
        profile.notes
    }

    fn grouping(name: &str) -> Vec<Rule<slowcall_template::Template>> {
        vec![Rule { pattern: name.parse().unwrap(), value: "{arg0:i32}".parse().unwrap() }]
    }

    #[test]
    fn a_rule_for_no_hooked_function_is_named() {
        let notes = notes(Spec { by: grouping("parse"), ..Spec::default() }, &[libc()]);
        assert_eq!(notes, ["--by for `parse` matches no hooked function; add -f 'parse'."]);
    }

    #[test]
    fn where_no_module_was_read_no_name_is_blamed() {
        let spec = Spec { functions: vec!["pars*".parse().unwrap()], by: grouping("parse"), ..Spec::default() };
        assert_eq!(
            notes(spec, &[]),
            ["`pars*` could not be looked for, as neither the program nor any library could be read."]
        );
    }
}
