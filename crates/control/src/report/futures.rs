//! Warns of the Rust functions whose work is done later, by the future that they return.

use std::collections::HashSet;

use slowcall_profile::Profile;

use crate::select::ModuleSelection;

/// With more Rust functions than this, reading the result type of each would take long.
const MOST_CANDIDATES: usize = 200;

/// The names of the functions that are known to build a future, and have been warned of.
#[derive(Default)]
pub(super) struct FutureBuilders(HashSet<String>);

impl FutureBuilders {
    /// Warns that a function only builds a future, with advice on what to hook instead.
    pub fn warn(&mut self, profile: &mut Profile, name: &str, advice: &str) {
        self.0.insert(name.to_owned());
        profile.notes.push(format!("The times of {name} are only those of building its future. {advice}"));
    }

    /// Warns of those among a module's chosen functions that have had no warning yet.
    pub fn warn_of_chosen(&mut self, profile: &mut Profile, selection: &ModuleSelection) {
        let candidates: Vec<_> = selection.chosen().filter(|function| function.may_build_future()).collect();
        if candidates.is_empty() || candidates.len() > MOST_CANDIDATES {
            return;
        }
        let entries: Vec<u64> = candidates.iter().map(|function| function.entries[0].address).collect();
        let signatures = selection.object.debug_info().map(|mut info| info.signatures(&entries)).unwrap_or_default();
        for (function, entry) in candidates.iter().zip(&entries) {
            let name = &function.name;
            if self.0.contains(name) {
                continue;
            }
            let body = format!("{name}::{{closure}}");
            match signatures.get(entry) {
                Some(signature) if signature.returns_future => {
                    self.warn(profile, name, &format!("For the work that it does, hook '{body}' or what polls it."));
                }
                None if function.has_async_block => profile.notes.push(format!(
                    "If {name} returns a future, its times are only those of building it; hook '{body}' for the rest."
                )),
                _ => {}
            }
        }
    }
}
