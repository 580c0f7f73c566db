//! The worst-case profiler.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use slowcall_control::{Custom, SamplerChoice, Use};
use slowcall_profile::{Profile, ThreadFunction};
use slowcall_protocol::Command;
use slowcall_record::Settings;
use slowcall_symbols::Function;

use super::callback::{Faults, WriterGuard};
use super::engine::{AgentRecording, Change, ask, lock};
use super::{Describe, Error, Sampler, Target};

/// Times native functions of this process and keeps their worst calls. Up to seven can exist at once; the first one
/// with the wall clock costs what `slowcall run` does. Dropping it ends its hooks, even with calls in flight.
///
/// See the [module](super) for an example.
#[derive(Debug)]
pub struct Profiler {
    recording_slot: AgentRecording,
    faults: Faults,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The name, module and sampler of the function at each address.
    instrumented: HashMap<u64, [String; 3]>,
    callbacks: Vec<WriterGuard>,
    sampler_notes: HashMap<String, String>,
}

impl Profiler {
    /// A profiler that keeps five worst calls of each function.
    pub fn new() -> Result<Self, Error> {
        Self::keeping(Settings::default().keep as usize)
    }

    /// One that keeps this many, from 1 to 1,000.
    pub fn keeping(worst_calls: usize) -> Result<Self, Error> {
        let settings = Settings { keep: worst_calls.min(Settings::MAX_KEEP as usize) as u32, ..Settings::default() };
        Ok(Self {
            recording_slot: AgentRecording::open(settings, 0)?,
            faults: Faults::default(),
            state: Mutex::default(),
        })
    }

    /// Starts to profile a function. If a name stands for several, it succeeds as long as one of them can be hooked.
    pub fn instrument(
        &self,
        target: impl Into<Target>,
        sampler: impl Sampler,
        describe: Describe,
    ) -> Result<(), Error> {
        let mut outcomes = self.instrument_all(&target.into(), Arc::new(sampler), &describe, &|_| true)?;
        if outcomes.iter().any(Result::is_ok) { Ok(()) } else { outcomes.swap_remove(0).map(drop) }
    }

    /// Starts to profile the functions that a glob matches and whose names `filter` accepts, all at once. Gives each
    /// one's name, or why it was left alone.
    pub fn instrument_matching(
        &self,
        glob: &str,
        sampler: impl Sampler,
        filter: impl Fn(&str) -> bool,
    ) -> Result<Vec<Result<String, Error>>, Error> {
        self.instrument_all(&glob.into(), Arc::new(sampler), &Describe::default(), &filter)
    }

    fn instrument_all(
        &self,
        target: &Target,
        sampler: Arc<dyn Sampler>,
        describe: &Describe,
        filter: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Result<String, Error>>, Error> {
        let (mut state, change) = (lock(&self.state), Change::begin());
        let image = change.image.clone();
        let place = |index: usize, function: &Function| image.0[index].bias.wrapping_add(function.entries[0].address);
        let found = target.resolve(&image)?.into_iter().filter(|(_, function)| filter(&function.name));
        let (known, new): (Vec<_>, Vec<_>) =
            found.partition(|(index, function)| state.instrumented.contains_key(&place(*index, function)));
        let custom =
            Arc::new(if new.is_empty() { Custom::default() } else { self.settings(&mut state, sampler, describe) });
        let new: Vec<_> =
            new.into_iter().map(|(index, function)| (index, function, Use::Time(Arc::clone(&custom)))).collect();
        let record = |((index, function, _), outcome): (&(usize, Function, Use), Result<Vec<u64>, Error>)| {
            let key =
                [function.name.clone(), image.0[*index].object.module.name().to_owned(), custom.sampler.to_string()];
            state
                .instrumented
                .extend(outcome?.into_iter().chain([place(*index, function)]).map(|address| (address, key.clone())));
            Ok(function.name.clone())
        };
        let outcomes = new.iter().zip(change.hook(&self.recording_slot, &new)?).map(record);
        Ok(outcomes
            .chain(known.into_iter().map(|(_, function)| Err(Error::AlreadyInstrumented(function.name))))
            .collect())
    }

    fn settings(&self, state: &mut State, sampler: Arc<dyn Sampler>, describe: &Describe) -> Custom {
        let sampler = sampler.built_in().map(|built_in| built_in.0).unwrap_or_else(|| {
            let (name, unit) = (sampler.name(), sampler.unit());
            state.sampler_notes.insert(name.clone(), sampler.note());
            let held = WriterGuard::new(&self.faults, move |invocation| {
                invocation.answer = sampler.sample();
                true
            });
            let address = held.address();
            state.callbacks.push(held);
            SamplerChoice::Callback { address, name, unit }
        });
        let mut custom = Custom { sampler, ..Custom::default() };
        let rate = (custom.sampler == SamplerChoice::Wall)
            .then(|| self.recording_slot.recording.recorder().settings().ticks_per_microsecond);
        state.callbacks.extend(describe.apply(&mut custom, &self.faults, rate));
        custom
    }

    /// Everything recorded so far. It can be called at any time, and clears nothing.
    pub fn generate_report(&self) -> Profile {
        let AgentRecording { recording, hooker, .. } = &self.recording_slot;
        let options = slowcall_read::Options { arguments: true, ..slowcall_read::Options::default() };
        let mut profile = slowcall_read::snapshot(recording.recorder(), &recording.timebase(), hooker, options);
        hooker.annotate(&mut profile);
        profile.command = std::env::args_os().take(1).map(|name| name.to_string_lossy().into_owned()).collect();
        let state = lock(&self.state);
        for function in &mut profile.functions {
            function.sampler_note += state.sampler_notes.get(&function.sampler).map_or("", String::as_str);
        }
        if let faults @ 1.. = self.faults.load(Ordering::Relaxed) {
            profile.notes.push(format!("A sampler or a description panicked {faults} times."));
        }
        profile
    }

    /// How many threads have entered any of its functions.
    pub fn number_of_threads(&self) -> usize {
        self.generate_report().threads.iter().map(|thread| thread.threads as usize).sum()
    }

    /// The cost of all the calls of a function on one thread, or zero. Threads are numbered from zero in the order in
    /// which they first entered that function. Past the first 64, a thread shares its figures with ones that have ended.
    pub fn total_duration_of(&self, thread: usize, target: impl Into<Target>) -> u64 {
        self.share(thread, &target.into()).map_or(0, |share| share.total)
    }

    /// The cost of the worst of those calls, or zero.
    pub fn worst_case_duration_of(&self, thread: usize, target: impl Into<Target>) -> u64 {
        self.share(thread, &target.into()).map_or(0, |share| share.max)
    }

    /// Its description, or nothing.
    pub fn worst_case_info_of(&self, thread: usize, target: impl Into<Target>) -> String {
        self.share(thread, &target.into()).map(|share| share.worst_description).unwrap_or_default()
    }

    fn share(&self, thread: usize, target: &Target) -> Option<ThreadFunction> {
        let image = slowcall_process::own_image();
        let place =
            |(index, function): (usize, Function)| image.0[index].bias.wrapping_add(function.entries[0].address);
        let key = target
            .resolve(&image)
            .ok()?
            .into_iter()
            .find_map(|found| lock(&self.state).instrumented.get(&place(found)).cloned())?;
        let profile = self.generate_report();
        let id = profile
            .functions
            .iter()
            .find(|function| [&function.name, &function.module, &function.sampler] == key.each_ref())?
            .id;
        let mut shares: Vec<_> =
            profile.threads.into_iter().flat_map(|thread| thread.functions).filter(|share| share.id == id).collect();
        shares.sort_by_key(|share| share.order);
        shares.into_iter().nth(thread)
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let callbacks = std::mem::take(&mut lock(&self.state).callbacks);
        if !callbacks.is_empty() && !self.recording_slot.quiesce(true) {
            std::mem::forget(callbacks);
        }
        ask(Command::CloseRecording { recording_slot: self.recording_slot.number });
    }
}
