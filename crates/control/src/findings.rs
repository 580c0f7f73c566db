//! Explains, after the fact, why a name was not found or its count is incomplete.

use std::collections::HashSet;

use slowcall_profile::{Inlined, Profile, Role, Skipped};
use slowcall_symbols::{Module, Pattern};

use crate::object::lock;
use crate::{Hooker, Object};

const MOST_SUGGESTIONS: usize = 4;
const MOST_HOLDERS: usize = 8;
/// A library with more debug information than this is searched only for names that are missing.
const QUICK_DEBUG_INFO: u64 = 1 << 30;

impl Hooker {
    /// Adds what was skipped and noted so far.
    pub fn annotate(&self, profile: &mut Profile) {
        let registry = lock(&self.registry);
        profile.skipped = registry.skipped();
        let new: Vec<_> = registry.notes.iter().filter(|note| !profile.notes.contains(note)).cloned().collect();
        profile.notes.extend(new);
    }

    /// Adds what became of the patterns and rules that led nowhere, and where functions were inlined. It may read all
    /// the debug information there is.
    pub fn investigate(&self, profile: &mut Profile) {
        let selections: Vec<_> = lock(&self.selections).values().cloned().collect();
        let refusals: Vec<_> = selections.iter().filter_map(|(_, selection)| selection.refusal.clone()).collect();
        if !refusals.is_empty() {
            return profile.notes.extend(refusals);
        }
        let chosen = |index: usize| selections[index].1.targets.iter().filter(|target| target.role != Role::Wait);
        let all_chosen = (0..selections.len()).flat_map(chosen).filter(|target| target.role == Role::Chosen);
        let mut matched: HashSet<usize> = all_chosen.flat_map(|target| target.function.patterns.clone()).collect();
        let missing: Vec<usize> = (0..self.spec.functions.len()).filter(|index| !matched.contains(index)).collect();
        for (index, (object, _)) in selections.iter().enumerate() {
            let has_targets = chosen(index).next().is_some() && object.module.debug_info_size() <= QUICK_DEBUG_INFO;
            if has_targets || !missing.is_empty() {
                self.add_inlined(profile, object, &missing, &mut matched);
            }
            if has_targets {
                profile.notes.extend(object.module.debug_file_problem().or_else(|| object.module.debug_info_problem()));
            }
        }
        let modules: Vec<&Module> = selections.iter().map(|(object, _)| &object.module).collect();
        let matches_any = |pattern: &Pattern| {
            modules.iter().any(|module| !module.select(std::slice::from_ref(pattern), &[]).is_empty())
        };
        for (_, pattern) in self.spec.functions.iter().enumerate().filter(|(index, _)| !matched.contains(index)) {
            profile.notes.push(match matches_any(pattern) {
                true => format!("Every function that `{pattern}` matches is left out by --skip or --idle."),
                false => no_match(pattern, &modules),
            });
        }
        let counted = self.spec.samplers.iter().flat_map(|rule| rule.value.counted());
        let idle_or_counted = self.spec.idle.iter().chain(counted);
        profile
            .notes
            .extend(idle_or_counted.filter(|pattern| !matches_any(pattern)).map(|pattern| no_match(pattern, &modules)));

        let registry = lock(&self.registry);
        let descriptions =
            self.spec.describe.iter().enumerate().filter(|(index, _)| !registry.used_descriptions.contains(index));
        let keys = self.spec.by.iter().enumerate().filter(|(index, _)| !registry.used_keys.contains(index));
        let unused = descriptions
            .map(|(_, rule)| ("--describe", &rule.pattern))
            .chain(keys.map(|(_, rule)| ("--by", &rule.pattern)));
        for (option, pattern) in unused {
            let is_overridden =
                profile.functions.iter().any(|function| pattern.matches(&function.name, &function.module));
            if !is_overridden && !self.spec.functions.contains(pattern) {
                profile.notes.push(format!("{option} for `{pattern}` matches no hooked function; add -f '{pattern}'."));
            }
        }
    }

    fn add_inlined(&self, profile: &mut Profile, object: &Object, missing: &[usize], matched: &mut HashSet<usize>) {
        let module = object.module.name();
        for found in object.module.inlined(&self.spec.functions, &self.spec.skip) {
            let hint = format!("Mark it {} to keep it.", found.language.keep_hint());
            let into: Vec<_> = found.into.iter().take(MOST_HOLDERS).cloned().collect();
            let is_named = |&index: &usize| {
                missing.contains(&index) || (object.is_program() && !self.spec.functions[index].is_glob())
            };
            let hooked =
                profile.functions.iter_mut().find(|function| function.name == found.name && function.module == module);
            if let Some(function) = hooked {
                let inlined = function.inlined.insert(Inlined::default());
                (inlined.copies, inlined.into, inlined.hint) = (found.copies as u64, into, hint);
            } else if found.patterns.iter().any(is_named) {
                let mut skipped = Skipped::default();
                (skipped.name, skipped.module) = (found.name, module.to_owned());
                let (holders, keep) = (into.join(", "), found.language.keep_hint());
                skipped.reason =
                    format!("it was inlined into {holders}; hook that instead, or mark it {keep} to keep it");
                profile.skipped.push(skipped);
                matched.extend(found.patterns);
            }
        }
    }
}

/// Says that a pattern matches nothing in these modules, and what to try instead.
pub fn no_match(pattern: &Pattern, modules: &[&Module]) -> String {
    if !modules.is_empty() && !modules.iter().any(|module| module.is_matched_by(pattern)) {
        let mut names: Vec<_> = modules.iter().map(|module| module.name()).collect();
        names.truncate(3 * MOST_SUGGESTIONS);
        return format!("No function matches `{pattern}`: no such module was loaded. There were {}.", names.join(", "));
    }
    let mut near: Vec<_> = modules.iter().flat_map(|module| module.near_names(pattern, MOST_SUGGESTIONS)).collect();
    near.sort_by(|left, right| right.0.total_cmp(&left.0));
    let mut seen = HashSet::new();
    let near: Vec<_> = near
        .into_iter()
        .map(|(_, name)| name)
        .filter(|name| seen.insert(name.clone()))
        .take(MOST_SUGGESTIONS)
        .collect();
    let mut message = format!("No function matches `{pattern}`.");
    if !near.is_empty() {
        message += &format!(" Did you mean {}?", near.join(", "));
    }
    match modules.first() {
        Some(program) if program.is_stripped() => {
            message += &format!(
                " {} is stripped, so only its exported functions have names; install its debug symbols for the rest.",
                program.name()
            );
        }
        Some(program) if !program.has_debug_info() => {
            message += " If it was inlined, mark it __attribute__((noinline)) or #[inline(never)]; build with -g to learn where it went.";
        }
        _ => {}
    }
    message + " `slowcall list PROGRAM` shows what can be hooked."
}
