//! Learns what describing calls needs from a module's debug information and code.

use std::collections::{HashMap, HashSet};

use slowcall_symbols::Module;
use slowcall_template::{Base, Template};

use super::Signature;
use super::reads::uses_result;
use super::results::{self, WantedResult};
use crate::modules::Object;
use crate::select::{SelectedFunction, TimedEntry};
use crate::spec::{Describe, Describer, Spec, rule_for};

/// With more functions than this, none is described unless a rule says so: reading the debug information of each
/// would delay the start, and copying their strings would slow the program.
const MOST_DESCRIBED: usize = 200;

/// What is known of one entry.
#[derive(Clone, Copy, Default)]
pub(crate) struct EntryFacts<'a> {
    pub(super) signature: Option<&'a Signature>,
    /// Whether the compiler may have stopped computing its result.
    pub(super) is_result_dropped: bool,
}

/// What is known of a module's entries, by their addresses. It has only what their captures have a use for.
#[derive(Default)]
pub(crate) struct ModuleFacts {
    signatures: HashMap<u64, Signature>,
    dropped_results: HashSet<u64>,
}

impl ModuleFacts {
    pub fn study(spec: &Spec, object: &'static Object, timed: &[&TimedEntry]) -> Self {
        if !spec.arguments {
            return Self::default();
        }
        let module = &object.module;
        let signatures = Signature::of(object, &needing_signature(spec, module, timed));
        let may_drop_unmarked = results::may_drop_unmarked(module);
        let mut wanted = Vec::new();
        for &timed in timed {
            let signature = signatures.get(&timed.entry.address);
            let declared = signature.and_then(Signature::returns_float);
            let Some(is_float) = declared.or_else(|| reads_float_result(spec, &timed.selected, module)) else {
                continue;
            };
            let may_drop_unmarked = signature.map_or(may_drop_unmarked, |signature| signature.may_drop_result);
            wanted.push(WantedResult { timed, is_float, may_drop_unmarked });
        }
        Self { signatures, dropped_results: results::dropped(object, &wanted) }
    }

    pub fn at(&self, address: u64) -> EntryFacts<'_> {
        EntryFacts {
            signature: self.signatures.get(&address),
            is_result_dropped: self.dropped_results.contains(&address),
        }
    }
}

/// The addresses of the entries that are described by their signature, or whose templates have names.
fn needing_signature(spec: &Spec, module: &Module, timed: &[&TimedEntry]) -> Vec<u64> {
    let are_few = timed.iter().filter(|timed| timed.selected.is_chosen()).count() <= MOST_DESCRIBED;
    let mut addresses = Vec::new();
    for TimedEntry { selected, entry } in timed {
        let is_described_by_signature = are_few
            && description_template(spec, selected, module).is_none()
            && selected.is_chosen()
            && selected.request.is_none()
            && spec.explore == 0
            && !entry.indirect;
        if is_described_by_signature || templates(spec, selected, module).any(Template::has_names) {
            addresses.push(entry.address);
        }
    }
    addresses
}

/// If a function's templates read its result, whether they take it for a float.
fn reads_float_result(spec: &Spec, selected: &SelectedFunction, module: &Module) -> Option<bool> {
    let read = templates(spec, selected, module).flat_map(Template::reads).find(|read| uses_result(read))?;
    Some(read.value.base == Base::FloatReturn)
}

/// Those of a function's description and of its key.
fn templates<'a>(
    spec: &'a Spec,
    selected: &'a SelectedFunction,
    module: &Module,
) -> impl Iterator<Item = &'a Template> + use<'a> {
    let key = rule_for(&spec.by, &selected.function, module).map(|(_, key)| key);
    description_template(spec, selected, module).into_iter().chain(key)
}

fn description_template<'a>(spec: &'a Spec, selected: &'a SelectedFunction, module: &Module) -> Option<&'a Template> {
    if let Some((_, describe)) = rule_for(&spec.describe, &selected.function, module) {
        return Some(&describe.template);
    }
    match &selected.custom()?.describer {
        Describer::Template(Describe { template, .. }) | Describer::Formatted(template, _) => Some(template),
        _ => None,
    }
}
