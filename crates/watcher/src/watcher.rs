//! The watcher's thread, and the profiles that are made while it runs.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use slowcall_control::{Hooker, Recording};
use slowcall_profile::Profile;
use slowcall_read::{Nanoseconds, Options, Timebase};
use slowcall_record::Owner;
use slowcall_record::layout::Watch;

use crate::kernel;
use crate::report::{self, Casebook, Hook, Reading};
use crate::watch::{Clock, Lookout, Next, Settings};

/// With this many calls awaiting a profile, one should be made even if nobody wants it.
const BACKLOG: usize = 1024;

/// Samples the late calls of one recording.
pub struct Watcher {
    shared: Arc<Shared>,
    casebook: Mutex<Casebook>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    recording: Arc<Recording>,
    lookout: Mutex<Lookout>,
    is_stopped: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watcher {
    /// Readies a recording that no process has yet. It starts no thread.
    pub fn new(recording: Arc<Recording>, settings: Settings) -> Self {
        let lookout = Lookout::new(settings, &recording);
        let recorder = recording.recorder();
        // The rough rate of the clock serves, and spares the start of the program a measurement.
        let floor = lookout.floor().as_nanos() * u128::from(recorder.settings().ticks_per_microsecond) / 1000;
        recorder.start_watch(slowcall_record::Ticks(u64::try_from(floor * 9 / 10).unwrap_or(u64::MAX)));
        let shared = Shared { recording, lookout: Mutex::new(lookout), is_stopped: AtomicBool::new(false) };
        Self { shared: Arc::new(shared), casebook: Mutex::new(Casebook::new(settings.late)), thread: Mutex::default() }
    }

    /// Starts to look.
    pub fn start(&self) -> io::Result<()> {
        let shared = self.shared.clone();
        let thread = thread::Builder::new().name("slowcall-watch".into()).spawn(move || shared.look_until_stopped())?;
        *lock(&self.thread) = Some(thread);
        Ok(())
    }

    /// Has the watcher stay awake, since some process may not make the system call that would wake it.
    pub fn forbid_rest(&self) {
        if let Some(watch) = self.shared.watch() {
            watch.must_not_rest.set(1);
        }
    }

    /// Takes a last look. From then on no thread is sampled.
    pub fn stop(&self) {
        self.shared.is_stopped.store(true, Ordering::Release);
        let Some(thread) = lock(&self.thread).take() else { return };
        if let Some(watch) = self.shared.watch() {
            kernel::rouse(&watch.is_resting);
        }
        thread.thread().unpark();
        let _ = thread.join();
    }

    /// Whether [`Watcher::profile`] should be called soon, so that no late call goes unexamined.
    pub fn has_backlog(&self) -> bool {
        self.shared.lookout.try_lock().is_ok_and(|lookout| lookout.examined.len() >= BACKLOG)
    }

    /// The profile of what has been recorded and seen so far.
    pub fn profile(&self, hooker: &Hooker, options: Options) -> Profile {
        let mut casebook = lock(&self.casebook);
        let recording = &self.shared.recording;
        let examined = std::mem::take(&mut lock(&self.shared.lookout).examined);
        let timebase = recording.timebase();
        let clock = Clock::read(recording);
        let reading = Reading { recorder: recording.recorder(), timebase: &timebase, hooker, options };
        let mut profile = casebook.profile(examined, reading);
        self.add_stuck(&mut profile, hooker, &timebase, &clock);
        profile.notes.extend(report::notes(lock(&self.shared.lookout).shortfalls()));
        profile.notes.extend(report::kernel_time_note(&profile));
        profile.explain();
        Casebook::lighten(&mut profile);
        profile
    }

    fn add_stuck(&self, profile: &mut Profile, hooker: &Hooker, timebase: &Timebase, clock: &Clock) {
        for call in profile.in_flight.iter_mut().filter(|call| call.started != 0) {
            let start = clock.moment(timebase.moment(Nanoseconds(call.started)));
            let window = start..start + Duration::from_nanos(call.elapsed);
            let stuck = lock(&self.shared.lookout).stuck(Owner { pid: call.pid, tid: call.tid }, &window);
            if let Some(stuck) = stuck {
                let hook = call.path.last().map(|name| Hook::new(hooker, name)).unwrap_or_default();
                report::add_stuck(call, &hook, &stuck);
            }
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn watch(&self) -> Option<&Watch> {
        self.recording.recorder().watch()
    }

    fn look_until_stopped(&self) {
        let Some(watch) = self.watch() else { return };
        kernel::prefer_prompt_wake_ups();
        thread::park_timeout(Duration::from_millis(1));
        while !self.is_stopped.load(Ordering::Acquire) {
            let mut lookout = lock(&self.lookout);
            let next = lookout.look(&self.recording, watch);
            lookout.pace().review(kernel::monotonic(), kernel::own_cpu_time);
            drop(lookout);
            self.pause(watch, &next);
        }
        let mut lookout = lock(&self.lookout);
        lookout.look(&self.recording, watch);
        lookout.release(self.recording.recorder());
    }

    fn pause(&self, watch: &Watch, next: &Next) {
        let Some(limit) = next.rest.filter(|_| watch.must_not_rest.get() == 0) else {
            return thread::park_timeout(next.after);
        };
        watch.is_resting.set(1);
        if !self.is_stopped.load(Ordering::Acquire) {
            kernel::rest(&watch.is_resting, limit);
        }
        // The call that woke the watcher has not begun yet, and is to be looked at soon.
        if !watch.is_resting.replace_if(1, 0) {
            thread::park_timeout(next.after);
        }
    }
}
