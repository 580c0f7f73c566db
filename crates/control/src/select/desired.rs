//! The hooks that a process should have, and those that it lacks.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use slowcall_symbols::Entry;

use super::{ModuleSelection, SelectedFunction, Selector, Treatment, treatment};
use crate::glibc::ProbePoint;
use crate::modules::{Image, Loaded};
use crate::spec::Request;

/// Every hook that a process should have.
pub(crate) struct DesiredHooks<'a> {
    pub image: &'a Image,
    /// One for each module of the image.
    pub selections: Vec<Arc<ModuleSelection>>,
    /// The index of the module whose allocations are counted.
    allocator: Option<usize>,
    requests: &'a [Request],
}

/// The hooks that a process lacks. Each comes after the index of its module.
#[derive(Debug, Default)]
pub(crate) struct MissingHooks {
    /// The modules that have had no hooks yet.
    pub new_modules: BTreeSet<usize>,
    pub probes: Vec<(usize, ProbePoint)>,
    pub counted: Vec<(usize, CountedEntry)>,
    /// With the index of each one's rule.
    pub marked: Vec<(usize, (usize, SelectedFunction))>,
    /// Where several share an address, the first is the one that is timed.
    pub timed: Vec<(usize, SelectedFunction)>,
}

/// An entry whose calls add one to a counter of the thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CountedEntry {
    pub entry: Entry,
    pub counter: usize,
}

/// What the selector's spec and the requests want of a process with these modules.
pub(crate) fn select<'a>(selector: &Selector, image: &'a Image, requests: &'a [Request]) -> DesiredHooks<'a> {
    let selections: Vec<_> = image.0.iter().map(|loaded| selector.selection(loaded.object)).collect();
    // The first allocator in load order is the one that is used, and it may call a later one.
    let allocator = selections.iter().position(|selection| !selection.allocators.is_empty());
    DesiredHooks { image, selections, allocator, requests }
}

/// What is left to do once the `installed` modules have their hooks. A request is new whichever module it is for.
pub(crate) fn diff(installed: &[Loaded], desired: &DesiredHooks) -> MissingHooks {
    let mut missing = MissingHooks::default();
    for (index, request) in desired.requests.iter().enumerate() {
        missing.timed.push((request.module, SelectedFunction::requested(index, request)));
    }
    let mut installed: HashSet<_> = installed.iter().map(Loaded::identity).collect();
    for (index, loaded) in desired.image.0.iter().enumerate() {
        if !installed.remove(&loaded.identity()) {
            missing.add_module(index, desired);
        }
    }
    missing
}

impl MissingHooks {
    fn add_module(&mut self, module: usize, desired: &DesiredHooks) {
        let selection = &desired.selections[module];
        self.new_modules.insert(module);
        self.probes.extend(selection.probes.iter().map(|&point| (module, point)));
        if desired.allocator == Some(module) {
            self.probes.extend(selection.allocators.iter().map(|&point| (module, point)));
        }
        self.timed.extend(selection.timed.iter().map(|selected| (module, selected.clone())));
        self.marked.extend(selection.marked.iter().map(|marked| (module, marked.clone())));
        for &(counter, ref function) in &selection.counted {
            // A part is the rest of a call that has been counted already.
            for &entry in function.entries.iter().filter(|entry| !entry.part) {
                if !matches!(treatment(selection.object, &function.symbols, entry.address), Treatment::Skip(_)) {
                    self.counted.push((module, CountedEntry { entry, counter }));
                }
            }
        }
    }
}
