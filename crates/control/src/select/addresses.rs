//! Gathers the uses of each address, since an address has one patch however many functions and probes share it.

use std::collections::{BTreeMap, HashMap};

use slowcall_symbols::Entry;

use super::{MissingHooks, SelectedFunction};
use crate::glibc::ProbePoint;
use crate::modules::{Image, Loaded, RunTimeAddress};

/// The code that each IFUNC resolver of a process chose, by the resolver's address.
pub(crate) type IfuncChoices = HashMap<RunTimeAddress, RunTimeAddress>;

/// The hooks to add to one module.
#[derive(Debug, Default)]
pub(crate) struct ModuleHooks {
    pub addresses: BTreeMap<u64, AddressUses>,
    /// IFUNCs that chose code outside the module.
    pub unreachable: Vec<SelectedFunction>,
}

/// What one address is wanted for.
#[derive(Debug, Default)]
pub(crate) struct AddressUses {
    pub probe: Option<ProbePoint>,
    /// A mask of the thread's counters that a call adds one to.
    pub counters: u64,
    pub timed: Option<TimedEntry>,
    /// Its parts in spans, each with the index of its rule.
    pub marks: Vec<(usize, TimedEntry)>,
    /// The names of the other functions that turned out to be at the address.
    pub aliases: Vec<String>,
}

/// One way into a selected function.
#[derive(Debug)]
pub(crate) struct TimedEntry {
    pub selected: SelectedFunction,
    /// For an IFUNC, the address is that of the chosen code.
    pub entry: Entry,
}

/// The resolvers that [`by_address`] should be given the choices of.
pub(crate) fn ifunc_resolvers(missing: &MissingHooks, image: &Image) -> Vec<RunTimeAddress> {
    let timed = missing.timed.iter().map(|(index, selected)| (index, &selected.function.entries[..]));
    let counted = missing.counted.iter().map(|(index, counted)| (index, std::slice::from_ref(&counted.entry)));
    let marked = missing.marked.iter().map(|(index, (_, selected))| (index, &selected.function.entries[..]));
    let mut resolvers = Vec::new();
    for (&index, entries) in timed.chain(counted).chain(marked) {
        let indirect = entries.iter().filter(|entry| entry.indirect);
        resolvers.extend(indirect.map(|entry| image.0[index].locate(entry.address)));
    }
    resolvers
}

/// The missing hooks by the index of their module.
pub(crate) fn by_address(
    missing: &MissingHooks,
    image: &Image,
    choices: &IfuncChoices,
) -> BTreeMap<usize, ModuleHooks> {
    let mut modules = BTreeMap::<usize, ModuleHooks>::new();
    for &(index, point) in &missing.probes {
        modules.entry(index).or_default().at(point.entry).probe = Some(point);
    }
    for &(index, counted) in &missing.counted {
        for address in arrivals(image.0[index], counted.entry, choices) {
            modules.entry(index).or_default().at(address).counters |= 1 << counted.counter;
        }
    }
    for (index, (rule, selected)) in &missing.marked {
        // A part is the rest of a call that has passed the mark already.
        for &entry in selected.function.entries.iter().filter(|entry| !entry.part) {
            for address in arrivals(image.0[*index], entry, choices) {
                let at = TimedEntry { selected: selected.clone(), entry: Entry { address, ..entry } };
                modules.entry(*index).or_default().at(address).marks.push((*rule, at));
            }
        }
    }
    for (index, selected) in &missing.timed {
        let hooks = modules.entry(*index).or_default();
        for &entry in &selected.function.entries {
            let addresses = arrivals(image.0[*index], entry, choices);
            if addresses.is_empty() {
                hooks.unreachable.push(selected.clone());
            }
            for address in addresses {
                hooks.at(address).time(selected, Entry { address, ..entry });
            }
        }
    }
    modules
}

/// The addresses in its module at which an entry's calls arrive.
fn arrivals(loaded: Loaded, entry: Entry, choices: &IfuncChoices) -> Vec<u64> {
    if !entry.indirect {
        return vec![entry.address];
    }
    match choices.get(&loaded.locate(entry.address)) {
        Some(&chosen) => loaded.file_address(chosen).into_iter().collect(),
        // The resolver could not be run, so all the code that it might choose is hooked.
        None => loaded.object.study(|planner| planner.indirect_choices(entry.address)).into_iter().collect(),
    }
}

impl ModuleHooks {
    fn at(&mut self, address: u64) -> &mut AddressUses {
        self.addresses.entry(address).or_default()
    }
}

impl AddressUses {
    fn time(&mut self, selected: &SelectedFunction, entry: Entry) {
        let name = &selected.function.name;
        match &self.timed {
            None => self.timed = Some(TimedEntry { selected: selected.clone(), entry }),
            Some(first) if first.selected.function.name != *name => self.aliases.push(name.clone()),
            Some(_) => {}
        }
    }
}
