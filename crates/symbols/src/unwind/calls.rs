//! Whether the call before a return address can have led to a function.

use super::registers::{FileAddress, Position};
use super::stack::{LoadedModule, Place, Stack};
use crate::arch::{Branch, Destination};
use crate::elf::{Kind, Table};
use crate::module::{Module, Target};

/// How many functions are followed through their tail calls.
const MOST_FOLLOWED: usize = 32;

/// How a call can lead to a function, from the most certain way to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Route {
    /// It names the function, or one that jumps there.
    Direct,
    /// It could lead anywhere.
    Indirect,
    /// It leads to code without unwind information, which may have a frame of its own in between.
    Untraceable,
}

impl Module {
    /// The function of this module's that the call at `address` names.
    pub fn own_callee_at(&self, address: u64) -> Option<u64> {
        match self.call_ending_at(address)?.destination {
            Destination::Direct(entry) if !self.is_stub(entry) => Some(entry),
            _ => None,
        }
    }

    /// The jumps out of the function at `entry` that can lead to the function around `address` in `other`.
    pub fn jumps_towards(&self, entry: u64, other: &Self, address: u64) -> Vec<u64> {
        let mut modules = vec![LoadedModule { module: self, bias: 0 }];
        if !std::ptr::eq(self, other) {
            modules.push(LoadedModule { module: other, bias: 0 });
        }
        let code = Stack { modules: &modules, read: &|_| None, translate: &|address| address, generated: None };
        let callee = Place { module: modules.len() - 1, address: FileAddress(address) };
        let jumps = code.jumps_out_of(Place { module: 0, address: FileAddress(entry) }).unwrap_or_default();
        jumps.into_iter().filter(|&jump| code.route_of(0, jump, callee).is_some()).map(|jump| jump.address).collect()
    }
}

impl Stack<'_> {
    /// The call that a frame at `position` is in, and where that is.
    pub fn call_at(&self, position: Position) -> Option<(Place, Branch)> {
        let place = self.locate(position.instruction())?;
        Some((place, self.module(place).call_ending_at(place.address.0)?))
    }

    /// Whether a function can return to `position`.
    pub fn can_return_to(&self, position: Position) -> bool {
        self.call_at(position).is_some() || self.is_generated_call(position) || self.is_signal_trampoline(position)
    }

    /// How the frame at `caller` can have called the function around `callee`, if it can.
    pub fn route(&self, caller: Position, callee: Place) -> Option<Route> {
        if matches!(caller, Position::Interrupted(_)) || self.is_signal_trampoline(caller) {
            return Some(Route::Indirect);
        }
        let Some((place, call)) = self.call_at(caller) else {
            return self.is_generated_call(caller).then_some(Route::Indirect);
        };
        self.route_of(place.module, call, callee)
    }

    /// Whether the function around `caller` has a direct call of the one around `callee`, anywhere.
    pub fn calls_directly(&self, caller: Place, callee: Place) -> bool {
        let branches = self.module(caller).branches(caller.address.0).unwrap_or_default();
        let mut calls = branches.iter().filter(|branch| branch.is_call);
        calls.any(|&call| self.route_of(caller.module, call, callee) == Some(Route::Direct))
    }

    pub fn is_same_function(&self, one: Place, other: Place) -> bool {
        let extent = self.module(one).fde_extent(one.address.0);
        one.module == other.module && extent.is_some_and(|extent| extent.contains(&other.address.0))
    }

    fn route_of(&self, module: usize, call: Branch, callee: Place) -> Option<Route> {
        let mut followed: Vec<Place> = Vec::new();
        let mut pending = vec![(module, call)];
        let mut route = None;
        while let Some((module, branch)) = pending.pop() {
            let Some(targets) = self.targets(module, branch).filter(|_| followed.len() < MOST_FOLLOWED) else {
                route = route.max(Some(Route::Indirect));
                continue;
            };
            for target in targets {
                if self.is_same_function(target, callee) {
                    return Some(Route::Direct);
                }
                if followed.iter().any(|&known| self.is_same_function(known, target)) {
                    continue;
                }
                followed.push(target);
                match self.jumps_out_of(target) {
                    Some(jumps) => pending.extend(jumps.into_iter().map(|jump| (target.module, jump))),
                    None => route = Some(Route::Untraceable),
                }
            }
        }
        route
    }

    /// The tail calls of the function around `place`, and its jumps to parts that the compiler moved away.
    fn jumps_out_of(&self, place: Place) -> Option<Vec<Branch>> {
        let module = self.module(place);
        // A computed jump is a `switch` as long as the function has a frame.
        let leaves = |jump: &Branch| jump.destination != Destination::Computed || !module.has_frame_at(jump.address);
        Some(
            module
                .branches(place.address.0)?
                .iter()
                .copied()
                .filter(|branch| !branch.is_call && leaves(branch))
                .collect(),
        )
    }

    /// Every place that a branch may lead to, unless that is decided at run time.
    fn targets(&self, index: usize, branch: Branch) -> Option<Vec<Place>> {
        let module = self.modules[index].module;
        let here = |address| Some(vec![Place { module: index, address: FileAddress(address) }]);
        let slot = match branch.destination {
            Destination::Direct(address) if module.is_stub(address) => module.slot_of_stub(address)?,
            Destination::Direct(address) => return here(address),
            Destination::Slot(slot) => slot,
            Destination::Computed => return None,
        };
        match (module.slot_target(slot)?, module.interposable_name(slot)) {
            (_, Some(name)) => self.definitions(name),
            // A stub without a symbol is that of an IFUNC, whose resolver makes the choice.
            (Target::Address(address), None) if branch.destination == Destination::Slot(slot) => here(address),
            _ => None,
        }
    }

    /// The functions that are exported under `name`, unless there is none or one is an IFUNC.
    fn definitions(&self, name: &str) -> Option<Vec<Place>> {
        let mut places = Vec::new();
        for (module, loaded) in self.modules.iter().enumerate() {
            let symbols = Table::dynsym(loaded.module.elf()).into_iter().flat_map(Table::symbols);
            for symbol in symbols.filter(|symbol| symbol.name_onwards().starts_with(name.as_bytes())) {
                match symbol.kind {
                    _ if symbol.name() != Some(name) => {}
                    Kind::Indirect => return None,
                    _ => places.push(Place { module, address: FileAddress(symbol.address) }),
                }
            }
        }
        (!places.is_empty()).then_some(places)
    }
}
