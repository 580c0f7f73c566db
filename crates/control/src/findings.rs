//! Explains, after the fact, why a name was not found or its count is incomplete.

use std::collections::HashSet;
use std::sync::Arc;

use slowcall_profile::{Function, Inlined, Profile, Role, Skipped};
use slowcall_symbols::{self as symbols, Module, Pattern};

use crate::object::lock;
use crate::targets::Selection;
use crate::{Hooker, Object};

const MOST_SUGGESTIONS: usize = 4;
/// With more Rust functions than this, reading the result type of each would take long.
const MOST_FUTURE_BUILDERS: usize = 200;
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
        let uncalled = self.uncalled_patterns(profile, &selections, &missing);
        let mut explained = HashSet::new();
        for (index, (object, selection)) in selections.iter().enumerate() {
            let has_targets = chosen(index).next().is_some();
            let search = Search { object, has_targets, missing: &missing, uncalled: &uncalled };
            if self.is_worth_reading(&search) {
                explained.extend(self.add_inlined(profile, &search));
            }
            if has_targets {
                note_future_builders(profile, object, selection);
            }
            if has_targets || object.is_program() && !(missing.is_empty() && uncalled.is_empty()) {
                profile.notes.extend(object.module.debug_file_problem().or_else(|| object.module.debug_info_problem()));
            }
        }
        if let Some((program, _)) = selections.iter().find(|(object, _)| object.is_program()) {
            for &index in uncalled.iter().filter(|index| !explained.contains(index)) {
                profile.notes.extend(possible_namesake(&self.spec.functions[index], &program.module));
            }
        }
        matched.extend(explained);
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

    /// The indices of the plain names that matched only functions that were never called.
    fn uncalled_patterns(
        &self,
        profile: &Profile,
        selections: &[(&Object, Arc<Selection>)],
        missing: &[usize],
    ) -> Vec<usize> {
        let called = profile.functions.iter().filter(|function| function.calls > 0);
        let called: HashSet<(&str, &str)> = called.map(|function| (&*function.name, &*function.module)).collect();
        let mut fruitful = HashSet::<usize>::new();
        for (object, selection) in selections {
            for target in selection.targets.iter().filter(|target| target.role == Role::Chosen) {
                if called.contains(&(&*target.function.name, object.module.name())) {
                    fruitful.extend(&target.function.patterns);
                }
            }
        }
        let plain = (0..self.spec.functions.len()).filter(|&index| !self.spec.functions[index].is_glob());
        plain.filter(|index| !fruitful.contains(index) && !missing.contains(index)).collect()
    }

    fn is_worth_reading(&self, search: &Search) -> bool {
        let has_plain_name = self.spec.functions.iter().any(|pattern| !pattern.is_glob());
        let may_explain =
            search.has_targets || !search.uncalled.is_empty() || search.object.is_program() && has_plain_name;
        !search.missing.is_empty() || may_explain && search.object.module.debug_info_size() <= QUICK_DEBUG_INFO
    }

    /// Reports the inlined copies in one module. Gives the indices of the patterns that named a function with no other.
    fn add_inlined(&self, profile: &mut Profile, search: &Search) -> Vec<usize> {
        let module = search.object.module.name();
        let mut explained = Vec::new();
        for found in search.object.module.inlined(&self.spec.functions, &self.spec.skip) {
            let into: Vec<_> = found.into.iter().take(MOST_HOLDERS).cloned().collect();
            let holders = into.join(", ");
            let keep = found.language.keep_hint();
            let has_namesake = profile.functions.iter().any(|function| function.name == found.name);
            let is_hooked = |function: &&mut Function| function.name == found.name && function.module == module;
            match profile.functions.iter_mut().find(is_hooked) {
                Some(function) if found.is_async_body && !function.per_poll => profile.notes.push(format!(
                    "{} Its body was inlined into {holders}; hook that instead.",
                    builds_future(&found.name)
                )),
                Some(function) => {
                    let inlined = function.inlined.insert(Inlined::default());
                    inlined.copies = found.copies as u64;
                    inlined.into = into;
                    inlined.hint = format!("Mark it {keep} to keep it.");
                }
                None if self.is_meant(&found, has_namesake, search) => {
                    let mut skipped = Skipped::default();
                    skipped.name = found.name;
                    skipped.module = module.to_owned();
                    // The attribute would keep only the code that builds the future.
                    let remedy =
                        if found.is_async_body { String::new() } else { format!(", or mark it {keep} to keep it") };
                    skipped.reason = format!("it was inlined into {holders}; hook that instead{remedy}");
                    profile.skipped.push(skipped);
                    explained.extend(found.patterns);
                }
                None => {}
            }
        }
        explained
    }

    /// Whether a function that has only inlined copies is likely to be what the user asked for.
    fn is_meant(&self, found: &symbols::Inlined, has_namesake: bool, search: &Search) -> bool {
        let is_among = |patterns: &[usize]| found.patterns.iter().any(|index| patterns.contains(index));
        if is_among(search.missing) {
            return true;
        }
        // Such a wrapper calls its namesake.
        if found.is_artificial && has_namesake {
            return false;
        }
        let is_named = found.patterns.iter().any(|&index| !self.spec.functions[index].is_glob());
        is_among(search.uncalled) || is_named && search.object.is_program() && (search.has_targets || has_namesake)
    }
}

/// What is looked for in one module's debug information. The numbers are indices of the spec's patterns.
struct Search<'a> {
    object: &'a Object,
    has_targets: bool,
    /// Those that matched nothing anywhere.
    missing: &'a [usize],
    /// Those whose matches were never called, and so may be mere namesakes.
    uncalled: &'a [usize],
}

/// Warns where only debug information could tell that a library's function stands in for an inlined one.
fn possible_namesake(pattern: &Pattern, program: &Module) -> Option<String> {
    let name = pattern.to_string();
    let is_foreign = !name.contains('@')
        && !program.has_debug_info()
        && !program.is_stripped()
        && !program.mentions(&name)
        && program.select(std::slice::from_ref(pattern), &[]).is_empty();
    is_foreign.then(|| {
        format!(
            "`{pattern}` matches only in libraries, where it was never called. If {} has its own, that was inlined; \
             build with -g to learn where it went.",
            program.name()
        )
    })
}

fn builds_future(name: &str) -> String {
    format!("The times of {name} are only those of building its future.")
}

/// Warns of the Rust functions whose work is done later by the future that they return.
fn note_future_builders(profile: &mut Profile, object: &'static Object, selection: &Selection) {
    let chosen = selection.targets.iter().filter(|target| target.role == Role::Chosen);
    let candidates: Vec<_> =
        chosen.map(|target| &target.function).filter(|function| function.may_build_future()).collect();
    if candidates.is_empty() || candidates.len() > MOST_FUTURE_BUILDERS {
        return;
    }
    let entries: Vec<u64> = candidates.iter().map(|function| function.entries[0].address).collect();
    let signatures = object.debug_info().map(|mut info| info.signatures(&entries)).unwrap_or_default();
    for (function, entry) in candidates.iter().zip(&entries) {
        let name = &function.name;
        if profile.notes.iter().any(|note| note.starts_with(&builds_future(name))) {
            continue;
        }
        let body = format!("{name}::{{closure}}");
        let note = match signatures.get(entry) {
            Some(signature) if !signature.returns_future => continue,
            Some(_) => format!("{} For the work that it does, hook '{body}' or what polls it.", builds_future(name)),
            None if function.has_async_block => {
                format!(
                    "If {name} returns a future, its times are only those of building it; hook '{body}' for the rest."
                )
            }
            None => continue,
        };
        profile.notes.push(note);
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
    if let Some(hint) = modules.first().and_then(|program| inlined_without_path(pattern, program)) {
        message += &hint;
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

/// Line tables alone give an inlined function only the last part of its name.
fn inlined_without_path(pattern: &Pattern, program: &Module) -> Option<String> {
    let text = pattern.to_string();
    let (_, last) = text.rsplit_once("::").filter(|_| !pattern.is_glob())?;
    let found = program.inlined(&[format!("::{last}").parse().ok()?], &[]).pop()?;
    let holders: Vec<_> = found.into.into_iter().take(MOST_HOLDERS).collect();
    Some(format!(
        " A function that the debug information calls just `{}` was inlined into {}.",
        found.name,
        holders.join(", ")
    ))
}
