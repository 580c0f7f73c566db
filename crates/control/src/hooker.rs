//! Hooks what a spec asks for in a process's new modules.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, Mutex};

use slowcall_profile::Role;
use slowcall_protocol::{Command, Failure, Hook, Probe, Timed};
use slowcall_record::{Recorder, host};
use slowcall_symbols::Entry;

use crate::catalog::Registry;
use crate::custom::listening;
use crate::object::lock;
use crate::policy::{Treatment, treatment};
use crate::recipes::reads_memory;
use crate::targets::{Selection, Target};
use crate::{Agent, Image, Loaded, Object, Spec, Use};

/// Applies one spec to any number of processes, and remembers what it hooked.
#[derive(Debug)]
pub struct Hooker {
    pub(crate) spec: Spec,
    pub(crate) selections: Mutex<BTreeMap<usize, (&'static Object, Arc<Selection>)>>,
    /// Never held while an agent is waited for.
    pub(crate) registry: Mutex<Registry>,
}

/// One occasion for hooking.
#[derive(Clone, Copy, Debug)]
pub struct Installation<'a> {
    /// The process's modules.
    pub image: &'a Image,
    /// The index of the first that is new. Only new ones are patched.
    pub first_new: usize,
    /// The recording slot that records.
    pub recording_slot: u64,
    /// Whether the new modules have been relocated, so that their IFUNC resolvers can run.
    pub are_relocated: bool,
    /// Whether the agent is to write the code itself.
    pub patch: bool,
}

/// What one address is wanted for.
#[derive(Default)]
pub(crate) struct Roles {
    probe: Option<(&'static str, Probe, u64)>,
    counters: u64,
    pub timed: Option<(Target, Entry)>,
}

/// The roles by module and by address in it.
pub(crate) type Wanted = BTreeMap<usize, BTreeMap<u64, Roles>>;

impl Hooker {
    /// Hooks nothing yet.
    pub fn new(spec: Spec) -> Self {
        Self { spec, selections: Mutex::default(), registry: Mutex::default() }
    }

    /// What it hooks.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub(crate) fn selection(&self, object: &'static Object) -> Arc<Selection> {
        let make = || (object, Arc::new(Selection::new(&self.spec, &object.module)));
        Arc::clone(&lock(&self.selections).entry(object.id).or_insert_with(make).1)
    }

    /// Hooks the new modules of a process. Functions that can't be hooked are noted, and are no error.
    pub fn install(&self, agent: &mut dyn Agent, recorder: &Recorder, at: Installation) -> io::Result<()> {
        for (index, roles) in self.wanted(agent, at, Vec::new())? {
            self.install_module(agent, recorder, at, index, &roles)?;
        }
        Ok(())
    }

    /// Has the copies of the library in the new modules send their global frames to the agent.
    pub fn invite_frames(&self, agent: &mut dyn Agent, at: Installation) -> io::Result<()> {
        let mut slots = Vec::new();
        for Loaded { object, bias } in &at.image.0[at.first_new..] {
            let Some((start, bytes)) = object.module.section(host::SECTION) else { continue };
            for (slot, address) in
                bytes.chunks_exact(size_of::<host::Slot>()).zip((start..).step_by(size_of::<host::Slot>()))
            {
                if slot.starts_with(&host::VERSION.to_ne_bytes()) {
                    slots.push(bias.wrapping_add(address));
                } else {
                    let module = object.module.name();
                    self.note(format!(
                        "{module} has another version of the slowcall library, so it kept its frames to itself."
                    ));
                }
            }
        }
        if !slots.is_empty() {
            lock(&self.registry).has_frames = true;
            agent.execute(&Command::Announce { slots: &slots }, None)?;
        }
        Ok(())
    }

    /// Lets the agent remember readable pages, if it can see every change to them. Call it after [`Hooker::install`],
    /// once the patches are in. `files` are the starts and ends of the files that were mapped before.
    pub fn allow_remembering_pages(&self, agent: &mut dyn Agent, image: &Image, files: &[u64]) -> io::Result<()> {
        let libc = self.index_of_libc(image);
        let is_seen = |(index, loaded): (usize, &Loaded)| {
            Some(index) == libc || loaded.object.module.is_loader() || !loaded.object.makes_system_calls()
        };
        let is_watched = self.remembers_pages(image) && libc.is_some() && !lock(&self.registry).has_failed_probe;
        if is_watched && image.0.iter().enumerate().all(is_seen) {
            agent.execute(&Command::RememberPages { files }, None)?;
        }
        Ok(())
    }

    fn index_of_libc(&self, image: &Image) -> Option<usize> {
        image.0.iter().position(|loaded| !self.selection(loaded.object).remappers.is_empty())
    }

    fn remembers_pages(&self, image: &Image) -> bool {
        let is_described = |loaded: &Loaded| {
            self.selection(loaded.object).targets.iter().any(|target| target.role == Role::Chosen)
                && loaded.object.module.has_debug_info()
        };
        let at_entry = self.spec.describe.iter().filter(|rule| !rule.value.after).map(|rule| &rule.value.template);
        let mut templates = at_entry.chain(self.spec.by.iter().map(|rule| &rule.value));
        let reads_memory = templates.any(|template| template.has_names() || template.reads().iter().any(reads_memory));
        let has_use =
            self.spec.arguments && (reads_memory || self.spec.explore != 0 || image.0.iter().any(is_described));
        *lock(&self.registry).remembers_pages.get_or_insert(has_use)
    }

    /// What the spec wants of the new modules, and `timed` besides.
    pub(crate) fn wanted(
        &self,
        agent: &mut dyn Agent,
        at: Installation,
        mut timed: Vec<(usize, Target)>,
    ) -> io::Result<Wanted> {
        let mut wanted = Wanted::new();
        let mut counted = Vec::new();
        // The first allocator in load order is the one that is used, and it may call a later one.
        let allocator = at.image.0.iter().position(|loaded| !self.selection(loaded.object).allocators.is_empty());
        for (index, loaded) in at.image.0.iter().enumerate().skip(at.first_new) {
            let selection = self.selection(loaded.object);
            for found in selection
                .probes
                .iter()
                .chain(&selection.remappers)
                .chain(selection.allocators.iter().filter(|_| allocator == Some(index)))
            {
                let probe = (found.name, found.probe, found.argument_at(loaded.bias));
                wanted.entry(index).or_default().entry(found.entry).or_default().probe = Some(probe);
            }
            timed.extend(selection.targets.iter().map(|target| (index, target.clone())));
            for (rule, function) in &selection.counted {
                let is_safe = |entry: &&Entry| {
                    !matches!(treatment(loaded.object, &function.symbols, entry.address), Treatment::Skip(_))
                };
                let entries = function.entries.iter().filter(|entry| !entry.part).filter(is_safe);
                counted.extend(entries.map(|&entry| (index, entry, self.counter_of(*rule))));
            }
        }
        self.add_callees(at, &mut timed);
        let entries =
            timed.iter().flat_map(|(index, target)| target.function.entries.iter().map(|&entry| (*index, entry)));
        let choices = Choices::new(agent, at, entries.chain(counted.iter().map(|&(index, entry, _)| (index, entry))))?;
        for (index, entry, counter) in counted {
            for (index, address) in choices.of(at, index, entry) {
                wanted.entry(index).or_default().entry(address).or_default().counters |= 1 << counter;
            }
        }
        for (index, target) in timed {
            for &entry in &target.function.entries {
                let places = choices.of(at, index, entry);
                if places.is_empty() {
                    let reason = "it is an IFUNC that chooses code outside its module, such as the kernel's vDSO; hook its caller";
                    lock(&self.registry).skip(&target, at.image.0[index].object, reason);
                }
                for (index, address) in places {
                    match &mut wanted.entry(index).or_default().entry(address).or_default().timed {
                        Some((first, _)) => lock(&self.registry).add_alias(first, at.image.0[index].object, &target),
                        free => *free = Some((target.clone(), Entry { address, ..entry })),
                    }
                }
            }
        }
        Ok(wanted)
    }

    /// Gives each address that was to be timed, with the reason if it is not.
    pub(crate) fn install_module(
        &self,
        agent: &mut dyn Agent,
        recorder: &Recorder,
        at: Installation,
        index: usize,
        wanted: &BTreeMap<u64, Roles>,
    ) -> io::Result<Vec<(u64, Option<String>)>> {
        let loaded @ Loaded { object, bias } = at.image.0[index];
        let treatment_of =
            |(target, entry): &(Target, Entry)| match treatment(object, &target.function.symbols, entry.address) {
                Treatment::ReadsReturnAddress if self.spec.any_caller || target.custom.is_some() => Treatment::Time,
                Treatment::ReadsReturnAddress => Treatment::Count,
                other => other,
            };
        let treatments: HashMap<u64, Treatment> = wanted
            .iter()
            .filter_map(|(&address, roles)| Some((address, treatment_of(roles.timed.as_ref()?))))
            .collect();
        let is_needed = |&(address, roles): &(&u64, &Roles)| {
            roles.probe.is_some() || roles.counters != 0 || !matches!(treatments[address], Treatment::Skip(_))
        };
        // Where two plans collide the first wins: probes, then the chosen functions.
        let mut order: Vec<_> = wanted.iter().filter(is_needed).collect();
        order.sort_by_key(|(_, roles)| {
            (roles.probe.is_none(), roles.timed.as_ref().map(|(target, _)| target.role != Role::Chosen))
        });
        let addresses: Vec<u64> = order.iter().map(|&(&address, _)| address).collect();
        let plans: HashMap<_, _> = addresses.iter().copied().zip(object.plans(&addresses)).collect();
        let parameters = self.parameters(object, wanted.values().filter_map(|roles| roles.timed.as_ref()));

        let (mut hooks, mut sent, mut recipes) = (Vec::new(), Vec::new(), BTreeMap::new());
        let (mut registry, mut outcomes) = (lock(&self.registry), Vec::new());
        for (address, roles) in wanted {
            let mut timed = roles.timed.as_ref();
            if let (Some((target, _)), Some(Treatment::Skip(reason))) = (timed, treatments.get(address)) {
                registry.skip(target, object, reason);
                outcomes.push((*address, Some((*reason).to_owned())));
                timed = None;
            }
            let plan = match plans.get(address) {
                Some(Ok(plan)) => plan,
                Some(Err(refusal)) => {
                    outcomes.extend(timed.map(|_| (*address, Some(refusal.to_string()))));
                    registry.fail(
                        object,
                        timed.map(|(target, _)| target),
                        roles.probe.map(|probe| probe.0),
                        &refusal.to_string(),
                    );
                    continue;
                }
                None => continue,
            };
            let timing = timed.and_then(|(target, entry)| {
                if matches!(target.custom, Some(Use::Listen)) {
                    return (treatments[address] == Treatment::Time).then(listening);
                }
                let method = self.method(&mut registry, target, object, entry, parameters.get(address));
                let number = registry.number_of(&method);
                let timed = registry.timed(
                    recorder,
                    &self.spec,
                    target,
                    object,
                    (entry, treatments[address]),
                    (&method, number),
                );
                recipes.entry(number).or_insert(method);
                timed
            });
            let (_, probe, probe_argument) = roles.probe.unwrap_or(("", Probe::None, 0));
            let (entry, counters) = (*address, roles.counters);
            Hook { entry, timed: timing.unwrap_or(Timed(0)), probe, probe_argument, counters, plan }.write(&mut hooks);
            sent.push((
                entry,
                timed.filter(|_| timing.is_some()).map(|(target, _)| target),
                roles.probe.map(|probe| probe.0),
            ));
        }
        recipes.remove(&0);
        recipes.values().for_each(|method| registry.check_globals(method, at.image, index));
        drop(registry);

        for (number, method) in recipes {
            let words = method.compile(&|name| at.image.global(name, index).ok().flatten());
            agent.execute(
                &Command::Recipe { recording_slot: at.recording_slot, number: number.into(), words: &words },
                None,
            )?;
        }
        let command = Command::Install {
            recording_slot: at.recording_slot,
            bias,
            span: loaded.span(),
            patch: at.patch,
            hooks: &hooks,
        };
        let failures = if sent.is_empty() { Vec::new() } else { agent.execute(&command, None)? };
        let mut registry = lock(&self.registry);
        for ((entry, target, probe), failure) in sent.into_iter().zip(failures) {
            outcomes.extend(target.map(|_| (entry, reason_for(failure).map(str::to_owned))));
            match (reason_for(failure), target) {
                (Some(reason), _) => registry.fail(object, target, probe, reason),
                (None, Some(target)) => registry.confirm(target, object),
                (None, None) => {}
            }
        }
        Ok(outcomes)
    }
}

fn reason_for(failure: u64) -> Option<&'static str> {
    Some(match Failure::from_word(failure) {
        Some(Failure::None) => return None,
        Some(Failure::CodeDiffers) | None => {
            "its code in memory is not that of its file; remove any breakpoint or other tool's hook on it"
        }
        Some(Failure::OutOfReach) => "there is no free memory within 2 GiB of it; raise the limit on address space",
        Some(Failure::OutOfCells) => "too many of the hooked functions start by reading memory; hook fewer",
        Some(Failure::NotWritable) => {
            "the process may not write to its own code; use `slowcall attach`, which writes from outside"
        }
    })
}

/// What the IFUNC resolvers of a process return, by their addresses.
struct Choices(HashMap<u64, u64>);

impl Choices {
    fn new(agent: &mut dyn Agent, at: Installation, entries: impl Iterator<Item = (usize, Entry)>) -> io::Result<Self> {
        let indirect = entries.filter(|(_, entry)| entry.indirect && at.are_relocated);
        let resolvers: Vec<u64> =
            indirect.map(|(index, entry)| at.image.0[index].bias.wrapping_add(entry.address)).collect();
        let chosen = if resolvers.is_empty() {
            Vec::new()
        } else {
            agent.execute(&Command::Resolve { resolvers: &resolvers }, None)?
        };
        Ok(Self(resolvers.into_iter().zip(chosen).collect()))
    }

    /// The modules and addresses at which an entry's calls arrive.
    fn of(&self, at: Installation, index: usize, entry: Entry) -> Vec<(usize, u64)> {
        let loaded = at.image.0[index];
        if !entry.indirect {
            return vec![(index, entry.address)];
        }
        match self.0.get(&loaded.bias.wrapping_add(entry.address)) {
            Some(chosen) if loaded.span().contains(chosen) => vec![(index, chosen.wrapping_sub(loaded.bias))],
            Some(_) => Vec::new(),
            None => {
                let choices = loaded.object.study(|planner| planner.indirect_choices(entry.address));
                choices.into_iter().map(|address| (index, address)).collect()
            }
        }
    }
}
