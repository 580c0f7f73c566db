//! Finds the functions that the chosen ones call, for `--depth`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use slowcall_profile::Role;
use slowcall_symbols::{EntryKind, Module, Target as Reference};

use super::{MissingHooks, SelectedFunction, Treatment, treatment};
use crate::modules::{Image, Object};
use crate::spec::Spec;

/// Addresses by the index of their module.
type Addresses = BTreeMap<usize, BTreeSet<u64>>;

/// Adds the callees of the chosen functions, as deep as the spec says.
pub(crate) fn add_callees(spec: &Spec, image: &Image, missing: &mut MissingHooks) {
    if spec.depth == 0 {
        return;
    }
    let mut known = HashSet::new();
    for (index, selected) in &missing.timed {
        known.extend(selected.function.entries.iter().map(|entry| (*index, entry.address)));
    }
    let mut level_start = 0;
    for _ in 0..spec.depth {
        let called = called_by(&mut missing.timed[level_start..], image);
        level_start = missing.timed.len();
        for (index, addresses) in called {
            let module = image.0[index].module();
            // Threads may be running in the older modules, so those can't be patched now.
            if !missing.new_modules.contains(&index) || module.is_loader() {
                continue;
            }
            let new: Vec<_> = addresses.into_iter().filter(|&address| known.insert((index, address))).collect();
            if new.is_empty() {
                continue;
            }
            for function in module.functions_at(&new) {
                if !spec.skip.iter().any(|skip| function.matches(skip, module)) {
                    missing.timed.push((index, SelectedFunction::timed(function, Role::Callee)));
                }
            }
        }
    }
}

/// What these functions call. Each is also told how many of its calls can't be followed.
fn called_by(callers: &mut [(usize, SelectedFunction)], image: &Image) -> Addresses {
    let mut called = Addresses::new();
    let mut imports = BTreeSet::new();
    for (index, caller) in callers {
        if !matches!(caller.role, Role::Chosen | Role::Callee) {
            continue;
        }
        let object = image.0[*index].object;
        for entry in &caller.function.entries {
            // What a function that is only counted calls would be shown under the wrong caller.
            if entry.indirect || treatment(object, &caller.function.symbols, entry.address) == Treatment::Count {
                continue;
            }
            let calls = Calls::of(object, entry.address);
            caller.unfollowed_calls += calls.unfollowed;
            for reference in calls.references {
                match reference {
                    Reference::Address(address) => called.entry(*index).or_default().insert(address),
                    Reference::Import(name) => imports.insert(name),
                };
            }
        }
    }
    bind_imports(imports, image, &mut called);
    called
}

/// Adds the first export of each name in load order, which is the one that the loader chooses.
fn bind_imports(mut imports: BTreeSet<&str>, image: &Image, called: &mut Addresses) {
    for (index, loaded) in image.0.iter().enumerate() {
        if imports.is_empty() {
            break;
        }
        let names: Vec<_> = imports.iter().copied().collect();
        for (name, address) in loaded.module().exported(&names) {
            imports.remove(names[name]);
            called.entry(index).or_default().insert(address);
        }
    }
}

/// The calls and tail calls in one function.
#[derive(Default)]
struct Calls {
    references: Vec<Reference<'static>>,
    /// How many have a target that is worked out at run time.
    unfollowed: u64,
}

impl Calls {
    fn of(object: &'static Object, entry: u64) -> Self {
        let mut calls = Self::default();
        // The rarely run blocks of a function are where its slow calls tend to be.
        for block in calls.add_code(object, entry).into_iter().rev() {
            calls.add_code(object, block);
        }
        calls
    }

    /// Adds the calls in the code at `start`, and gives the blocks that the compiler moved out of that code.
    fn add_code(&mut self, object: &'static Object, start: u64) -> Vec<u64> {
        let module = &object.module;
        let callees = object.study(|planner| planner.callees(start));
        let is_tail_call = |&&jump: &&u64| module.entry_kind(jump) != EntryKind::NotCalled;
        self.unfollowed += callees.indirect + callees.indirect_jumps.iter().filter(is_tail_call).count() as u64;
        for &slot in &callees.slots {
            match module.slot_target(slot) {
                Some(reference) => self.add(module, slot, Some(reference)),
                None => self.unfollowed += 1,
            }
        }
        for &target in &callees.calls {
            self.add(module, target, module.call_target(target));
        }
        let mut moved_blocks = Vec::new();
        for &target in &callees.jumps {
            let mut reference = module.call_target(target);
            if reference == Some(Reference::Address(target)) && is_moved_block(module, target) {
                moved_blocks.push(target);
                reference = None;
            }
            self.add(module, target, reference);
        }
        moved_blocks
    }

    fn add(&mut self, module: &'static Module, stub_or_slot: u64, reference: Option<Reference<'static>>) {
        self.references.extend(reference);
        // The loader may bind a library's call of its own function to another module's.
        self.references.extend(module.interposable_name(stub_or_slot).map(Reference::Import));
    }
}

fn is_moved_block(module: &Module, address: u64) -> bool {
    module.function_ranges().binary_search_by_key(&address, |range| range.start).is_err()
        || module.entry_kind(address) == EntryKind::NotCalled
        || module.functions_at(&[address]).is_empty()
}
