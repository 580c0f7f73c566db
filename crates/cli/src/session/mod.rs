//! One recording from start to end, whichever way the agent got into its processes.

mod finish;
mod metrics;
mod reaper;
mod restrictions;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use slowcall_control::{Hooker, Recording};
use slowcall_profile::Profile;
use slowcall_read::SamplerThread;

pub use self::finish::Finished;
use self::reaper::DeadThreadReaper;
use crate::options::Configuration;

/// How often [`Session::tick`] should be called.
pub const TICK: Duration = Duration::from_millis(50);

pub struct Session {
    pub configuration: Configuration,
    pub recording: Recording,
    pub hooker: Hooker,
    command: Vec<String>,
    output: Option<PathBuf>,
    started: Instant,
    /// The recording slot that the agents gave this recording.
    recording_slot: AtomicU64,
    reaper: Mutex<DeadThreadReaper>,
    sampler: Mutex<Option<SamplerThread>>,
    last_saved: Mutex<Instant>,
    metrics: Mutex<Option<TcpListener>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    /// Makes the recording, after checking that it could be saved. It starts no thread.
    pub fn new(configuration: Configuration, command: Vec<String>, output: Option<PathBuf>) -> Result<Arc<Self>> {
        output.as_ref().map(slowcall_profile::check_writable).transpose()?;
        let recording = Recording::new(configuration.settings).context("cannot set memory aside; lower --memory")?;
        recording.recorder().header().paused.set(configuration.after.is_some().into());
        Ok(Arc::new(Self {
            metrics: Mutex::new(configuration.metrics.as_deref().map(metrics::bind).transpose()?),
            hooker: Hooker::new(configuration.spec.clone()),
            configuration,
            recording,
            command,
            output,
            started: Instant::now(),
            recording_slot: AtomicU64::new(0),
            reaper: Mutex::default(),
            sampler: Mutex::default(),
            last_saved: Mutex::new(Instant::now()),
        }))
    }

    /// Starts the sampler and the metrics endpoint, if they were asked for.
    pub fn start_threads(self: &Arc<Self>) -> Result<()> {
        lock(&self.metrics).take().map(|listener| metrics::serve(listener, self)).transpose()?;
        let session = Arc::downgrade(self);
        let look = move || _ = session.upgrade().map(|session| slowcall_read::sample(session.recording.recorder()));
        *lock(&self.sampler) =
            self.configuration.sample.map(|interval| SamplerThread::start(interval, look)).transpose()?;
        Ok(())
    }

    pub fn recording_slot(&self) -> u64 {
        self.recording_slot.load(Ordering::Acquire)
    }

    pub fn set_recording_slot(&self, recording_slot: u64) {
        self.recording_slot.store(recording_slot, Ordering::Release);
    }

    /// Frees the thread slots of a process that has become another program.
    pub fn forget_process(&self, pid: u32) {
        lock(&self.reaper).forget_process(&self.recording, pid);
    }

    /// Notes that a process is about to execute a program, and so to unmap the recording for a while or for good.
    pub fn note_exec(&self, pid: u32) {
        lock(&self.reaper).executed.insert(pid);
    }

    /// Does whatever has become due.
    pub fn tick(&self) {
        let (header, elapsed) = (self.recording.recorder().header(), self.started.elapsed());
        header.supervisor_silent.set(0);
        self.configuration.after.inspect(|&after| header.paused.set((elapsed < after).into()));
        lock(&self.reaper).take(&self.recording, false);
        if let Some(window) = self.configuration.window {
            // In steps, since every thread looks through its worst calls at each one.
            let (now, window) = (self.recording.now(), self.recording.timebase().ticks(window.as_nanos() as u64));
            if now.saturating_sub(header.expire_before.get()) > window + window / 8 {
                header.expire_before.set(now.saturating_sub(window));
            }
        }
        let mut last_saved = lock(&self.last_saved);
        if let (Some(every), Some(path)) = (self.configuration.every, &self.output)
            && last_saved.elapsed() >= every
        {
            *last_saved = Instant::now();
            if let Err(error) = self.profile().export(path) {
                self.hooker.note(format!("A periodic save failed: {error}."));
            }
        }
    }

    /// What has been recorded so far.
    pub fn profile(&self) -> Profile {
        let unfinished = lock(&self.reaper).unfinished.clone();
        let options = slowcall_read::Options {
            arguments: self.configuration.spec.arguments,
            unfinished: &unfinished,
            window: self.configuration.window,
        };
        let recorder = self.recording.recorder();
        let mut profile = slowcall_read::snapshot(recorder, &self.recording.timebase(), &self.hooker, options);
        self.hooker.annotate(&mut profile);
        profile.command = match self.configuration.spec.arguments {
            true => self.command.clone(),
            false => self.command.iter().take(1).cloned().collect(),
        };
        profile.host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        profile.sampling = lock(&self.sampler).as_ref().map(SamplerThread::sampling);
        if recorder.header().exhausted.get() != 0 {
            profile.notes.push(
                "The recording's memory ran out, so some calls are untimed or under _overflow; raise --memory.".into(),
            );
        }
        profile.notes.extend(restrictions::notes(recorder.header(), self.configuration.recording_options));
        if let missed @ 1.. = recorder.header().supervisor_missed.get() {
            profile.notes.push(format!(
                "Programs or libraries went unhooked {missed} times, because their process could not reach slowcall: it \
                 was stopped, or the process had no free descriptor or its own network namespace."
            ));
        }
        profile
    }
}
