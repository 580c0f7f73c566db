//! Sends the agent the hooks of one module, with their recipes.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Mutex;

use slowcall_profile::Role;
use slowcall_protocol::{Command, Failure, Hook, Probe, Timed};
use slowcall_record::layout::call_flags::{BARE, COUNTED_ONLY, NO_ARGUMENTS, PART, SCOPED, UNUSUAL};

use super::spans::{SiteMarks, WantedMark};
use super::{Installation, Ledger, Occasion, Placed};
use crate::capture::{self, Capture, EntryFacts, ModuleFacts};
use crate::glibc::{ProbeArgument, ProbePoint};
use crate::modules::Loaded;
use crate::select::{AddressUses, ModuleHooks, TimedEntry, Treatment, treatment};
use crate::spec::Spec;
use crate::sync::lock;

const UNREACHABLE: &str =
    "it is an IFUNC that chooses code outside its module, such as the kernel's vDSO; hook its caller";

/// Hooks one module of an installation.
pub(super) struct ModuleInstaller<'a> {
    pub spec: &'a Spec,
    pub ledger: &'a Mutex<Ledger>,
    pub installation: Installation<'a>,
    /// The module's index in the image.
    pub module: usize,
    /// One for each of the installation's requests.
    pub placed: &'a mut [Placed],
}

/// An address that is to be patched.
struct Candidate<'a> {
    address: u64,
    uses: &'a AddressUses,
    /// The entry to time there, unless it must be left alone.
    timed: Option<&'a TimedEntry>,
    /// Whether that entry must keep its return address.
    is_counted_only: bool,
    marks: Option<SiteMarks>,
}

/// The commands for one module.
#[derive(Default)]
struct Batch<'a> {
    /// By the number of their recipe.
    captures: BTreeMap<u16, Capture>,
    /// The words of a [`Hook`] for each of `sent`.
    hooks: Vec<u64>,
    sent: Vec<Candidate<'a>>,
}

impl ModuleInstaller<'_> {
    pub fn install(&mut self, occasion: &mut Occasion, hooks: &ModuleHooks) -> io::Result<()> {
        let batch = self.prepare(hooks);
        let failures = self.send(occasion, &batch)?;
        let mut ledger = lock(self.ledger);
        for (candidate, failure) in batch.sent.iter().zip(failures) {
            match reason_for(failure) {
                Some(reason) => self.fail(&mut ledger, candidate, reason),
                None => self.confirm(&mut ledger, candidate),
            }
        }
        Ok(())
    }

    fn loaded(&self) -> Loaded {
        self.installation.image.0[self.module]
    }

    fn prepare<'a>(&mut self, hooks: &'a ModuleHooks) -> Batch<'a> {
        let loaded = self.loaded();
        let candidates = self.candidates(hooks);
        let order = planning_order(&candidates);
        let plans: HashMap<_, _> = order.iter().copied().zip(loaded.object.plans(&order)).collect();
        let timed: Vec<_> = hooks.addresses.values().filter_map(|uses| uses.timed.as_ref()).collect();
        let facts = ModuleFacts::study(self.spec, loaded.object, &timed);

        let mut ledger = lock(self.ledger);
        let mut batch = Batch::default();
        for mut candidate in candidates {
            let entry = candidate.address;
            let plan = match &plans[&entry] {
                Ok(plan) => plan,
                Err(refusal) => {
                    self.fail(&mut ledger, &candidate, &refusal.to_string());
                    continue;
                }
            };
            let timing = self.timing(&mut ledger, &candidate, facts.at(entry), &mut batch.captures);
            candidate.timed = timing.and(candidate.timed);
            let (probe, probe_argument) = probe_words(candidate.uses.probe, loaded);
            let counters = candidate.uses.counters;
            let marks = candidate.marks.map_or(0, SiteMarks::number);
            Hook { entry, timed: timing.unwrap_or_default(), probe, probe_argument, counters, marks, plan }
                .write(&mut batch.hooks);
            batch.sent.push(candidate);
        }
        for capture in batch.captures.values() {
            self.check_globals(&mut ledger, capture.globals());
        }
        for marks in batch.sent.iter().filter_map(|candidate| candidate.marks) {
            let captures = ledger.spans.captures(marks);
            self.check_globals(&mut ledger, captures.iter().flat_map(|capture| capture.globals()));
        }
        batch
    }

    /// The addresses that still have a use once the functions that must be left alone have been skipped.
    fn candidates<'a>(&mut self, hooks: &'a ModuleHooks) -> Vec<Candidate<'a>> {
        let module = self.loaded().module();
        for selected in &hooks.unreachable {
            lock(self.ledger).skip(selected, module, UNREACHABLE);
        }
        let mut candidates = Vec::new();
        for (&address, uses) in &hooks.addresses {
            let mut candidate =
                Candidate { address, uses, timed: uses.timed.as_ref(), is_counted_only: false, marks: None };
            candidate.marks = self.marks(uses);
            if let Some(timed) = &uses.timed {
                let selected = &timed.selected;
                lock(self.ledger).functions.add_aliases(selected, module, &uses.aliases);
                match treatment(self.loaded().object, &selected.function.symbols, address) {
                    Treatment::Time => {}
                    Treatment::ReadsReturnAddress if self.spec.any_caller || selected.request.is_some() => {}
                    Treatment::ReadsReturnAddress | Treatment::Count => candidate.is_counted_only = true,
                    Treatment::Skip(reason) => {
                        self.refuse(&mut lock(self.ledger), timed, reason);
                        candidate.timed = None;
                    }
                }
            }
            if candidate.timed.is_some() || uses.probe.is_some() || uses.counters != 0 || candidate.marks.is_some() {
                candidates.push(candidate);
            }
        }
        candidates
    }

    /// The marks that an address can have.
    fn marks(&self, uses: &AddressUses) -> Option<SiteMarks> {
        let object = self.loaded().object;
        let wanted = uses.marks.iter().map(|mark| WantedMark::study(self.spec, object, mark)).collect();
        lock(self.ledger).add_marks(self.installation.recorder?, object, wanted)
    }

    /// How the agent is to time a candidate, if it is to. Adds the capture that its recipe is made from.
    fn timing(
        &self,
        ledger: &mut Ledger,
        candidate: &Candidate,
        facts: EntryFacts,
        captures: &mut BTreeMap<u16, Capture>,
    ) -> Option<Timed> {
        let timed = candidate.timed?;
        if timed.selected.is_for_listeners() {
            return (!candidate.is_counted_only).then(|| Timed::new(0, BARE, 0));
        }
        let recorder = self.installation.recorder?;
        let module = self.loaded().module();
        let capture = ledger.take_choice(capture::choose(self.spec, module, timed, facts));
        let Some(record) = ledger.functions.record_of(recorder, self.spec, &timed.selected, module, &capture) else {
            ledger.skip(&timed.selected, module, "the recording's memory was full; raise --memory");
            return None;
        };
        let mut flags = entry_flags(timed);
        if candidate.is_counted_only {
            flags |= COUNTED_ONLY;
        }
        let Some(recipe) = ledger.captures.number_of(&capture) else { return Some(Timed::new(record, flags, 0)) };
        flags |= capture.call_flags();
        captures.entry(recipe).or_insert(capture);
        Some(Timed::new(record, flags, recipe))
    }

    /// Warns of the variables that a capture names and the process lacks.
    fn check_globals<'a>(&self, ledger: &mut Ledger, names: impl Iterator<Item = &'a str>) {
        for name in names {
            match self.installation.image.global(name, self.module) {
                Ok(Some(_)) => {}
                Ok(None) => ledger.warn(format!(
                    "There is no variable or parameter `{name}`, so it prints as `?`. Check its spelling; a static \
                     variable needs the symbol table, and a parameter needs debug information."
                )),
                Err(error) => ledger.warn(format!("{error}.")),
            }
        }
    }

    /// Gives the agent's [`Failure`] for each hook.
    fn send(&self, occasion: &mut Occasion, batch: &Batch) -> io::Result<Vec<u64>> {
        if batch.sent.is_empty() {
            return Ok(Vec::new());
        }
        let Installation { image, recording_slot, .. } = self.installation;
        for (&number, capture) in &batch.captures {
            let words = capture.compile(&|name| image.global(name, self.module).ok().flatten());
            occasion.agent().post(&Command::Recipe { recording_slot, number: number.into(), words: &words })?;
        }
        for marks in batch.sent.iter().filter_map(|candidate| candidate.marks) {
            let words = lock(self.ledger).spans.compile(marks, &|name| image.global(name, self.module).ok().flatten());
            occasion.agent().post(&Command::Recipe { recording_slot, number: marks.number(), words: &words })?;
        }
        let loaded = self.loaded();
        let patch = !matches!(occasion, Occasion::Running(_));
        let command =
            Command::Install { recording_slot, bias: loaded.bias, span: loaded.span(), patch, hooks: &batch.hooks };
        occasion.agent().execute(&command, None)
    }

    fn confirm(&mut self, ledger: &mut Ledger, candidate: &Candidate) {
        if let Some(marks) = candidate.marks {
            ledger.spans.confirm(marks);
        }
        let Some(timed) = candidate.timed else { return };
        let loaded = self.loaded();
        ledger.functions.confirm(&timed.selected, (loaded.object, candidate.address));
        if let Some((request, _)) = timed.selected.request {
            self.placed[request].addresses.push(loaded.locate(candidate.address).0);
        }
    }

    /// Records that an address could not be patched.
    fn fail(&mut self, ledger: &mut Ledger, candidate: &Candidate, reason: &str) {
        if let Some(timed) = candidate.timed {
            self.refuse(ledger, timed, reason);
        }
        for (_, at) in &candidate.uses.marks {
            self.refuse(ledger, at, reason);
        }
        if let Some(ProbePoint { name, probe, .. }) = candidate.uses.probe {
            let module = self.loaded().module().name();
            ledger.has_failed_probe |= probe.is_essential();
            ledger.warn(format!(
                "slowcall could not watch {name} in {module}, so it may have missed what that does: {reason}."
            ));
        }
    }

    fn refuse(&mut self, ledger: &mut Ledger, timed: &TimedEntry, reason: &str) {
        ledger.skip(&timed.selected, self.loaded().module(), reason);
        if let Some((request, _)) = timed.selected.request {
            self.placed[request].refusal = Some(reason.to_owned());
        }
    }
}

/// Where two plans collide the first wins, so probes go first, and chosen functions before the other timed ones.
fn planning_order(candidates: &[Candidate]) -> Vec<u64> {
    let mut order: Vec<_> = candidates.iter().collect();
    order.sort_by_key(|Candidate { uses, .. }| {
        (uses.probe.is_none(), uses.timed.as_ref().map(|timed| !timed.selected.is_chosen()))
    });
    order.into_iter().map(|candidate| candidate.address).collect()
}

fn probe_words(point: Option<ProbePoint>, loaded: Loaded) -> (Probe, u64) {
    let Some(point) = point else { return (Probe::None, 0) };
    match point.argument {
        ProbeArgument::Number(number) => (point.probe, number),
        ProbeArgument::Allocator(kind) => (point.probe, kind.to_word()),
        ProbeArgument::Function(address) => (point.probe, loaded.locate(address).0),
    }
}

/// The flags of a call that follow from its entry and from its function's role.
fn entry_flags(TimedEntry { selected, entry }: &TimedEntry) -> u32 {
    let mut flags = match selected.role {
        Role::Chosen => 0,
        Role::Idle => SCOPED | UNUSUAL,
        _ => SCOPED,
    };
    if entry.part {
        flags |= PART;
    }
    if entry.reshaped {
        flags |= NO_ARGUMENTS;
    }
    flags
}

fn reason_for(failure: u64) -> Option<&'static str> {
    Some(match Failure::from_word(failure) {
        Some(Failure::None) => return None,
        Some(Failure::CodeDiffers) | None => {
            "its code in memory is not that of its file; remove any breakpoint or other tool's hook on it"
        }
        Some(Failure::OutOfReach) => "there is no free memory within reach of it; raise the limit on address space",
        Some(Failure::OutOfCells) => "too many of the hooked functions start by reading memory; hook fewer",
        Some(Failure::NotWritable) => {
            "the process may not write to its own code; use `slowcall attach`, which writes from outside"
        }
    })
}
