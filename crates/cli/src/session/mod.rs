//! One recording from start to end, whichever way the agent got into its processes.

mod finish;
mod foreign;
mod logged;
mod metrics;
mod next_step;
mod reaper;
mod shortfalls;
mod stalls;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use slowcall_control::{Hooker, Recording, lock};
use slowcall_profile::causes::Extent;
use slowcall_profile::{Format, Profile, RenderOptions};
use slowcall_protocol::recording_options;
use slowcall_read::SamplerThread;
use slowcall_watcher::Watcher;

pub use self::finish::Finished;
pub use self::logged::Logged;
use self::metrics::Endpoint;
pub use self::next_step::Target;
use self::reaper::DeadThreadReaper;
use self::shortfalls::Shortfalls;
use crate::options::Configuration;
use crate::shell::{log, output};

/// How often [`Session::tick`] should be called.
pub const TICK: Duration = Duration::from_millis(50);

pub struct Session {
    pub configuration: Configuration,
    pub recording: Arc<Recording>,
    pub hooker: Hooker,
    watcher: Option<Watcher>,
    /// Lets the watcher put its backlog into words, away from the thread that answers signals.
    catching_up: Mutex<Option<JoinHandle<()>>>,
    /// For the threads that the session starts.
    this: Weak<Self>,
    command: Vec<String>,
    output: Option<PathBuf>,
    started: Instant,
    reaper: Mutex<DeadThreadReaper>,
    last_saved: Mutex<Instant>,
    sampler_thread: Mutex<Option<SamplerThread>>,
    unmatched_search: Mutex<Option<JoinHandle<()>>>,
    /// Bound at once, so that a bad address is refused before anything starts. Taken when it is served.
    endpoint: Mutex<Option<Endpoint>>,
}

impl Session {
    /// Makes the recording, after checking that it could be saved. It starts no thread.
    pub fn new(configuration: Configuration, command: Vec<String>, output: Option<PathBuf>) -> Result<Arc<Self>> {
        if let Some(path) = &output {
            slowcall_profile::check_writable(path)?;
        }
        let recording = Recording::new(configuration.settings).context("cannot set memory aside; lower --memory")?;
        recording.recorder().header().paused.set(configuration.after.is_some().into());
        stalls::start(&configuration.spec, recording.recorder())?;
        let recording = Arc::new(recording);
        let watcher = configuration.watcher.map(|settings| Watcher::new(recording.clone(), settings));
        if let Some(watcher) = &watcher
            && configuration.recording_options & recording_options::NO_SYSCALLS != 0
        {
            watcher.forbid_rest();
        }
        let endpoint = configuration.metrics.as_deref().map(Endpoint::bind).transpose()?;
        Ok(Arc::new_cyclic(|this| Self {
            hooker: Hooker::new(configuration.spec.clone()),
            configuration,
            recording,
            watcher,
            catching_up: Mutex::default(),
            this: this.clone(),
            command,
            output,
            started: Instant::now(),
            reaper: Mutex::default(),
            last_saved: Mutex::new(Instant::now()),
            sampler_thread: Mutex::default(),
            unmatched_search: Mutex::default(),
            endpoint: Mutex::new(endpoint),
        }))
    }

    /// Starts the watcher, the metrics endpoint and the sampler thread, as far as they are wanted.
    pub fn start_threads(&self) -> Result<()> {
        if let Some(watcher) = &self.watcher {
            watcher
                .start()
                .context("cannot start a thread to sample late calls; raise `ulimit -u`, or pass --inside off")?;
        }
        if let Some(endpoint) = lock(&self.endpoint).take() {
            let session = self.this.clone();
            endpoint.serve(move || session.upgrade()?.render_metrics())?;
        }
        if let Some(interval) = self.configuration.sample {
            let session = self.this.clone();
            let take_sample = move || {
                if let Some(session) = session.upgrade() {
                    slowcall_read::sample(session.recording.recorder());
                }
            };
            *lock(&self.sampler_thread) = Some(SamplerThread::start(interval, take_sample)?);
        }
        Ok(())
    }

    fn render_metrics(&self) -> Option<Vec<u8>> {
        let mut options = RenderOptions::default();
        options.exemplar_descriptions = self.configuration.metrics_args;
        self.profile().render(Format::OpenMetrics, &options).ok()
    }

    /// Prints a warning for each pattern that has matched nothing so far.
    pub fn warn_of_unmatched(&self) {
        self.search_for_unmatched(|message| {
            output::say(&format!("warning: {message} A library or a program that is loaded later may still bring it."));
        });
    }

    /// Gives `tell` a message for each pattern that has matched nothing so far. That happens on another thread, because
    /// near names can take long to find and signals must be answered meanwhile. Call it at most once.
    pub fn search_for_unmatched(&self, tell: impl FnMut(String) + Send + 'static) {
        let Some(session) = self.this.upgrade() else { return };
        let search = move || session.hooker.unmatched_so_far().into_iter().for_each(tell);
        *lock(&self.unmatched_search) = thread::Builder::new().spawn(search).ok();
    }

    /// Adds a sentence to the profile's notes, and logs it at once.
    pub fn note(&self, sentence: String) {
        log::step(format_args!("{sentence}"));
        self.hooker.note(sentence);
    }

    /// Keeps the watcher awake, for a process that may not make the system call that would wake it.
    pub fn forbid_rest(&self) {
        if let Some(watcher) = &self.watcher {
            watcher.forbid_rest();
        }
    }

    /// Tells of a process that has just got the recording.
    pub fn welcome(&self, pid: u32) {
        if let Some(watcher) = self.watcher.as_ref().filter(|_| self.configuration.spec.stalls) {
            watcher.survey(pid);
        }
    }

    pub fn stop_watcher(&self) {
        if let Some(watcher) = &self.watcher {
            watcher.stop();
        }
    }

    /// Frees the thread slots of a process that has become another program.
    pub fn forget_process(&self, pid: u32) {
        lock(&self.reaper).forget_process(&self.recording, pid);
        slowcall_process::end_sparing(pid);
    }

    /// Remembers that a process is about to execute a program, and so to unmap the recording for a while or for good.
    pub fn expect_exec(&self, pid: u32) {
        lock(&self.reaper).executed.insert(pid);
        slowcall_process::spare_for_exec(pid);
    }

    /// Does whatever has become due.
    pub fn tick(&self) {
        let header = self.recording.recorder().header();
        header.supervisor_silent.set(0);
        if let Some(warm_up) = self.configuration.after {
            header.paused.set((self.started.elapsed() < warm_up).into());
        }
        lock(&self.reaper).reap(&self.recording);
        stalls::give_way_to_frames(&self.configuration, self.recording.recorder());
        self.expire_worst_calls();
        self.save_if_due();
        self.catch_up();
    }

    fn catch_up(&self) {
        let mut thread = lock(&self.catching_up);
        let is_free = thread.as_ref().is_none_or(JoinHandle::is_finished);
        if is_free
            && self.watcher.as_ref().is_some_and(Watcher::has_backlog)
            && let Some(session) = self.this.upgrade()
        {
            *thread = thread::Builder::new().spawn(move || session.count_causes()).ok();
        }
    }

    /// It then pauses, which holds the work to a few percent of a CPU. Calls that find no room meanwhile are only counted.
    fn count_causes(self: Arc<Self>) {
        const PAUSE_FACTOR: u32 = 24;
        let began = Instant::now();
        let arguments = self.configuration.spec.arguments;
        let options = slowcall_read::Options { arguments, unfinished: &[], window: self.configuration.window };
        if let Some(watcher) = &self.watcher {
            watcher.catch_up(&self.hooker, options);
        }
        drop(self);
        thread::sleep(began.elapsed() * PAUSE_FACTOR);
    }

    fn expire_worst_calls(&self) {
        let Some(window) = self.configuration.window else { return };
        let expire_before = &self.recording.recorder().header().expire_before;
        let now = self.recording.now();
        let window_ticks = self.recording.timebase().ticks(window.as_nanos() as u64);
        // The limit moves in steps, since every thread looks through its worst calls whenever it changes.
        if now.saturating_sub(expire_before.get()) > window_ticks + window_ticks / 8 {
            expire_before.set(now.saturating_sub(window_ticks));
        }
    }

    fn save_if_due(&self) {
        let Some(interval) = self.configuration.every else { return };
        let Some(path) = &self.output else { return };
        let mut last_saved = lock(&self.last_saved);
        if last_saved.elapsed() < interval {
            return;
        }
        *last_saved = Instant::now();
        if let Err(error) = self.profile_with_sources().export(path) {
            self.note(format!("A periodic save failed: {error}."));
        }
    }

    /// A profile to save.
    pub fn profile_with_sources(&self) -> Profile {
        let mut profile = self.profile_to(Extent::Whole);
        self.add_sources(&mut profile);
        profile
    }

    fn add_sources(&self, profile: &mut Profile) {
        if let Some(watcher) = &self.watcher {
            watcher.add_sources(profile);
        }
    }

    /// What has been recorded so far, for views that ask often. Its causes are [brief](Extent::Brief).
    pub fn profile(&self) -> Profile {
        self.profile_to(Extent::Brief)
    }

    fn profile_to(&self, extent: Extent) -> Profile {
        let keeps_arguments = self.configuration.spec.arguments;
        let unfinished = lock(&self.reaper).unfinished.clone();
        let window = self.configuration.window;
        let options = slowcall_read::Options { arguments: keeps_arguments, unfinished: &unfinished, window };
        let recorder = self.recording.recorder();
        stalls::give_way_to_frames(&self.configuration, recorder);
        let mut profile = match &self.watcher {
            Some(watcher) => watcher.profile(&self.hooker, options, extent),
            None => slowcall_read::snapshot(recorder, &self.recording.timebase(), &self.hooker, options),
        };
        stalls::annotate(recorder, &mut profile);
        self.hooker.annotate(&mut profile);
        profile.command = self.command.clone();
        if !keeps_arguments {
            profile.command.truncate(1);
        }
        profile.host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        profile.sampling = lock(&self.sampler_thread).as_ref().map(SamplerThread::sampling);
        profile.notes.extend(Shortfalls::read(recorder.header(), self.configuration.recording_options).notes());
        profile
    }
}
