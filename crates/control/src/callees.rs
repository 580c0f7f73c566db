//! Finds the functions that the chosen ones call, for `--depth`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use slowcall_profile::Role;
use slowcall_symbols::{EntryKind, Target as Reference};

use crate::policy::{Treatment, treatment};
use crate::targets::Target;
use crate::{Hooker, Installation, Object, Use};

impl Hooker {
    /// Adds the callees of `timed`, which are targets with their modules' indices, as deep as the spec says.
    pub(crate) fn add_callees(&self, at: Installation, timed: &mut Vec<(usize, Target)>) {
        add_old_versions(timed);
        let addresses = |(index, target): &(usize, Target)| {
            target.function.entries.iter().map(|entry| (*index, entry.address)).collect::<Vec<_>>()
        };
        let mut known: HashSet<(usize, u64)> = timed.iter().flat_map(addresses).collect();
        let mut level = 0..timed.len();
        for _ in 0..self.spec.depth {
            let (mut found, mut imports) = (BTreeMap::<usize, BTreeSet<u64>>::new(), BTreeSet::new());
            for (index, target) in
                timed[level].iter_mut().filter(|(_, target)| matches!(target.role, Role::Chosen | Role::Callee))
            {
                let object = at.image.0[*index].object;
                // What a function that is only counted calls would be shown under the wrong caller.
                let is_timed = |address| treatment(object, &target.function.symbols, address) != Treatment::Count;
                for entry in target.function.entries.iter().filter(|entry| !entry.indirect && is_timed(entry.address)) {
                    let (references, unfollowed) = object.callees(entry.address);
                    target.unfollowed_calls += unfollowed;
                    for reference in references {
                        match reference {
                            Reference::Address(address) => _ = found.entry(*index).or_default().insert(address),
                            Reference::Import(name) => _ = imports.insert(name),
                        }
                    }
                }
            }
            for (index, loaded) in at.image.0.iter().enumerate() {
                let names: Vec<_> = imports.iter().copied().collect();
                for (name, address) in if names.is_empty() { Vec::new() } else { loaded.object.module.exported(&names) }
                {
                    imports.remove(names[name]);
                    found.entry(index).or_default().insert(address);
                }
            }
            let start = timed.len();
            // Threads may be running in the older modules, so those can't be patched now.
            for (index, addresses) in found.split_off(&at.first_new) {
                let module = &at.image.0[index].object.module;
                let new: Vec<_> = addresses.into_iter().filter(|&address| known.insert((index, address))).collect();
                let functions =
                    if module.is_loader() || new.is_empty() { Vec::new() } else { module.functions_at(&new) };
                let kept = functions
                    .into_iter()
                    .filter(|function| !self.spec.skip.iter().any(|skip| function.matches(skip, module)));
                timed.extend(kept.map(|function| {
                    (
                        index,
                        Target { function: Arc::new(function), role: Role::Callee, unfollowed_calls: 0, custom: None },
                    )
                }));
            }
            add_old_versions(&mut timed[start..]);
            level = start..timed.len();
        }
    }
}

/// Has the timed functions count the calls that an old symbol version answers without the current one.
fn add_old_versions(timed: &mut [(usize, Target)]) {
    for (_, target) in timed.iter_mut().filter(|(_, target)| !matches!(target.custom, Some(Use::Listen))) {
        if let Some(function) = target.function.with_old_versions() {
            target.function = Arc::new(function);
        }
    }
}

impl Object {
    /// What the function at `entry` calls, and how many of its calls can't be followed.
    fn callees(&'static self, entry: u64) -> (Vec<Reference<'static>>, u64) {
        let module = &self.module;
        let (mut references, mut unfollowed) = (Vec::new(), 0);
        let (mut pieces, mut seen) = (vec![entry], HashSet::new());
        while let Some(piece) = pieces.pop() {
            let callees = self.study(|planner| planner.callees(piece));
            let through_slots: Vec<_> = callees.slots.iter().filter_map(|&slot| module.slot_target(slot)).collect();
            unfollowed += callees.indirect + (callees.slots.len() - through_slots.len()) as u64;
            let is_tail_call = |&&jump: &&u64| module.entry_kind(jump) != EntryKind::NotCalled;
            unfollowed += callees.indirect_jumps.iter().filter(is_tail_call).count() as u64;
            references.extend(through_slots);
            // The loader may bind a library's call of its own function to another module's.
            let ways_out = callees.calls.iter().chain(&callees.jumps);
            let slots = callees.slots.iter().filter(|&&slot| module.slot_target(slot).is_some());
            references
                .extend(ways_out.chain(slots).filter_map(|&way| module.interposable_name(way)).map(Reference::Import));
            references.extend(callees.calls.iter().filter_map(|&address| module.call_target(address)));
            for address in callees.jumps {
                match module.call_target(address) {
                    // The rarely run blocks of a function, which is where its slow calls tend to be.
                    Some(Reference::Address(to)) if to == address && self.is_moved_block(address) => {
                        pieces.extend((piece == entry && seen.insert(address)).then_some(address));
                    }
                    reference => references.extend(reference),
                }
            }
        }
        (references, unfollowed)
    }

    fn is_moved_block(&self, address: u64) -> bool {
        let module = &self.module;
        module.function_ranges().binary_search_by_key(&address, |range| range.start).is_err()
            || module.entry_kind(address) == EntryKind::NotCalled
            || module.functions_at(&[address]).is_empty()
    }
}
