//! Reports where the functions that the user named were inlined, and so have calls that no hook sees.

use slowcall_profile::{Inlined, Profile};
use slowcall_symbols::Inlined as InlinedCopies;

use super::futures::FutureBuilders;
use super::skipped;
use crate::modules::Object;
use crate::spec::Spec;

const MOST_HOLDERS: usize = 8;
/// A module with more debug information than this is searched only for names that are missing.
const QUICK_DEBUG_INFO: u64 = 1 << 30;

/// What is looked for in one module's debug information.
pub(super) struct Search<'a> {
    pub spec: &'a Spec,
    pub object: &'a Object,
    /// Whether the module has a function that the user named.
    pub has_named: bool,
    /// The indices of the spec's patterns that matched nothing anywhere.
    pub missing: &'a [usize],
    /// The indices of the patterns whose matches were never called, and so may be mere namesakes.
    pub uncalled: &'a [usize],
}

impl Search<'_> {
    /// Reports the inlined copies. Gives the indices of the patterns that named a function that has only such copies.
    pub fn report(&self, profile: &mut Profile, future_builders: &mut FutureBuilders) -> Vec<usize> {
        let mut explained = Vec::new();
        if !self.is_worthwhile() {
            return explained;
        }
        let module = &self.object.module;
        for found in module.inlined(&self.spec.functions, &self.spec.skip) {
            let into = holders(&found).join(", ");
            let keep = found.language.keep_hint();
            let has_namesake = profile.functions.iter().any(|function| function.name == found.name);
            let mut functions = profile.functions.iter_mut();
            match functions.find(|function| function.name == found.name && function.module == module.name()) {
                Some(function) if found.is_async_body && !function.per_poll => {
                    let advice = format!("Its body was inlined into {into}; hook that instead.");
                    future_builders.warn(profile, &found.name, &advice);
                }
                Some(function) => {
                    let inlined = function.inlined.insert(Inlined::default());
                    inlined.copies = found.copies as u64;
                    inlined.into = holders(&found);
                    inlined.hint = format!("Mark it {keep} to keep it.");
                }
                None if self.is_meant(&found, has_namesake) => {
                    let mut reason = format!("it was inlined into {into}; hook that instead");
                    // On an `async fn` the attribute would keep only the code that builds the future.
                    if !found.is_async_body {
                        reason += &format!(", or mark it {keep} to keep it");
                    }
                    profile.skipped.push(skipped(&found.name, module.name(), &reason));
                    explained.extend(found.patterns);
                }
                None => {}
            }
        }
        explained
    }

    fn is_worthwhile(&self) -> bool {
        let has_plain_name = self.spec.functions.iter().any(|pattern| !pattern.is_glob());
        let may_explain = self.has_named || !self.uncalled.is_empty() || self.object.is_program() && has_plain_name;
        !self.missing.is_empty() || may_explain && self.object.module.debug_info_size() <= QUICK_DEBUG_INFO
    }

    /// Whether a function that has only inlined copies is likely to be what the user asked for.
    fn is_meant(&self, found: &InlinedCopies, has_namesake: bool) -> bool {
        let is_among = |patterns: &[usize]| found.patterns.iter().any(|index| patterns.contains(index));
        if is_among(self.missing) {
            return true;
        }
        // An artificial function is a wrapper that calls its namesake.
        if found.is_artificial && has_namesake {
            return false;
        }
        let is_named = found.patterns.iter().any(|&index| !self.spec.functions[index].is_glob());
        is_among(self.uncalled) || is_named && self.object.is_program() && (self.has_named || has_namesake)
    }
}

/// The first few of the functions that hold the copies.
pub(super) fn holders(found: &InlinedCopies) -> Vec<String> {
    found.into.iter().take(MOST_HOLDERS).cloned().collect()
}
