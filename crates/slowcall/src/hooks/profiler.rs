//! The worst-case profiler.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use slowcall_control::{Custom, Image, Recording, Request, SamplerChoice, Use};
use slowcall_profile::{Profile, ThreadFunction};
use slowcall_record::Settings;
use slowcall_symbols::Function;

use super::callback::{BoxedCallback, Faults};
use super::engine::{Change, RecordingSlot, lock};
use super::{Describe, Error, Sampler, Target};

/// Times native functions of this process and keeps their worst calls. Six to eight can exist at once; the first one
/// with the wall clock costs what `slowcall run` does. Dropping it ends its hooks, even with calls in flight.
///
/// See the [module](super) for an example.
#[derive(Debug)]
pub struct Profiler {
    recording: Recording,
    slot: RecordingSlot,
    faults: Faults,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// By each run-time address of a function.
    instrumented: HashMap<u64, Instrumented>,
    callbacks: Vec<BoxedCallback>,
    /// Those that the agent reads by itself. One that counts stops when it is dropped.
    built_in_samplers: Vec<KeptSampler>,
    /// By the sampler's name.
    sampler_notes: HashMap<String, String>,
}

struct KeptSampler(Arc<dyn Sampler>);

impl std::fmt::Debug for KeptSampler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.name().fmt(formatter)
    }
}

/// What finds a function in a profile.
#[derive(Clone, Debug)]
struct Instrumented {
    name: String,
    module: String,
    sampler: String,
}

/// The run-time address that stands for a function of the module with this index.
fn first_address(image: &Image, module: usize, function: &Function) -> u64 {
    image.0[module].bias.wrapping_add(function.entries[0].address)
}

impl Profiler {
    /// A profiler that keeps five worst calls of each function.
    pub fn new() -> Result<Self, Error> {
        Self::keeping(Settings::default().keep as usize)
    }

    /// One that keeps this many, from 1 to 1,000.
    pub fn keeping(worst_calls: usize) -> Result<Self, Error> {
        let settings = Settings { keep: worst_calls.min(Settings::MAX_KEEP as usize) as u32, ..Settings::default() };
        let recording = Recording::new(settings)?;
        Ok(Self {
            slot: RecordingSlot::open(&recording)?,
            recording,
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
        let mut state = lock(&self.state);
        let change = Change::begin();
        let image = change.image.clone();
        let mut new = Vec::new();
        let mut repeated = Vec::new();
        for (module, function) in target.resolve(&image)? {
            if !filter(&function.name) {
                continue;
            }
            if state.instrumented.contains_key(&first_address(&image, module, &function)) {
                repeated.push(Err(Error::AlreadyInstrumented(function.name)));
            } else {
                new.push((module, function));
            }
        }
        let custom = if new.is_empty() { Custom::default() } else { self.settings(&mut state, sampler, describe) };
        let sampler = custom.sampler.to_string();
        let usage = Use::Time(Arc::new(custom));
        let requests: Vec<_> =
            new.into_iter().map(|(module, function)| Request { module, function, usage: usage.clone() }).collect();
        let outcomes = change.hook(&self.slot, Some(self.recording.recorder()), &requests)?;

        let mut names = Vec::new();
        for (Request { module, function, .. }, outcome) in requests.into_iter().zip(outcomes) {
            if let Ok(addresses) = &outcome {
                let instrumented = Instrumented {
                    name: function.name.clone(),
                    module: image.0[module].object.module.name().to_owned(),
                    sampler: sampler.clone(),
                };
                for &address in addresses.iter().chain([&first_address(&image, module, &function)]) {
                    state.instrumented.insert(address, instrumented.clone());
                }
            }
            names.push(outcome.map(|_| function.name));
        }
        names.extend(repeated);
        Ok(names)
    }

    /// The form that the agent takes. The callbacks that it refers to are kept in `state`.
    fn settings(&self, state: &mut State, sampler: Arc<dyn Sampler>, describe: &Describe) -> Custom {
        let sampler = match sampler.built_in() {
            Some(built_in) => {
                state.built_in_samplers.push(KeptSampler(sampler));
                built_in.0
            }
            None => self.sample_by_callback(state, sampler),
        };
        let clock_rate = self.recording.recorder().settings().ticks_per_microsecond;
        let rate = (sampler == SamplerChoice::Wall).then_some(clock_rate);
        Custom { sampler, describer: describe.describer(&mut state.callbacks, &self.faults, rate) }
    }

    fn sample_by_callback(&self, state: &mut State, sampler: Arc<dyn Sampler>) -> SamplerChoice {
        let name = sampler.name();
        let unit = sampler.unit();
        state.sampler_notes.insert(name.clone(), sampler.note());
        let callback = BoxedCallback::new(&self.faults, move |invocation| {
            invocation.answer = sampler.sample();
            true
        });
        let address = callback.address();
        state.callbacks.push(callback);
        SamplerChoice::Callback { address, name, unit }
    }

    /// Everything recorded so far. It can be called at any time, and clears nothing.
    pub fn generate_report(&self) -> Profile {
        let recording = &self.recording;
        let hooker = &self.slot.hooker;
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
    /// which they first entered that function. Past the first 64, a thread shares its figures with ones that have
    /// ended.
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

    /// The first of a target's functions that this profiler has.
    fn instrumented(&self, target: &Target) -> Option<Instrumented> {
        let image = slowcall_process::own_image();
        let functions = target.resolve(&image).ok()?;
        let state = lock(&self.state);
        let mut addresses = functions.iter().map(|(module, function)| first_address(&image, *module, function));
        addresses.find_map(|address| state.instrumented.get(&address).cloned())
    }

    /// One thread's figures for a function.
    fn share(&self, thread: usize, target: &Target) -> Option<ThreadFunction> {
        let Instrumented { name, module, sampler } = self.instrumented(target)?;
        let profile = self.generate_report();
        let mut functions = profile.functions.iter();
        let id = functions.find(|known| known.name == name && known.module == module && known.sampler == sampler)?.id;
        let mut shares: Vec<_> =
            profile.threads.into_iter().flat_map(|thread| thread.functions).filter(|share| share.id == id).collect();
        shares.sort_by_key(|share| share.order);
        shares.into_iter().nth(thread)
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let callbacks = std::mem::take(&mut lock(&self.state).callbacks);
        // The agent calls this library to ask where a counting sampler keeps its counts.
        let is_called = !callbacks.is_empty() || !lock(&self.state).built_in_samplers.is_empty();
        if is_called && !self.slot.end_callbacks() {
            std::mem::forget(callbacks);
        }
        self.slot.close();
    }
}
