//! The watcher's thread, and the profiles that are made while it runs.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use slowcall_control::{Hooker, Recording, lock};
use slowcall_profile::Profile;
use slowcall_profile::causes::Extent;
use slowcall_read::{Nanoseconds, Options, Timebase};
use slowcall_record::layout::Watch;
use slowcall_record::{Owner, Ticks};

use crate::kernel;
use crate::report::{self, Casebook, Hook, Reading};
use crate::watch::{Clock, Examined, Lookout, Next, Settings, Shortfalls, jittered};

/// With this many calls awaiting a profile, one should be made even if nobody wants it.
const BACKLOG: usize = 1024;
/// A look that has taken so long is stuck in the kernel, as on a dead file server. Nothing waits for it any longer.
const LONGEST_LOOK: Duration = Duration::from_secs(3);
/// The program's threads take the watcher for dead when a look is overdue by so long.
const OVERDUE: Duration = Duration::from_secs(1);

const STUCK: &str =
    "The thread that samples late calls got stuck or failed, so the latest ones have no stacks or causes.";

const SOURCES_STUCK: &str =
    "Reading a source file took too long, so some source lines are missing. --no-source skips them.";

/// Samples the late calls of one recording.
pub struct Watcher {
    shared: Arc<Shared>,
    casebook: Mutex<Casebook>,
    /// Set for good once a source file has not been read in time, since each try would leave a thread behind.
    are_sources_stuck: AtomicBool,
    /// With a channel that closes when the thread ends.
    thread: Mutex<Option<(JoinHandle<()>, Receiver<()>)>>,
}

struct Shared {
    recording: Arc<Recording>,
    lookout: Mutex<Lookout>,
    findings: Mutex<Findings>,
    is_stopped: AtomicBool,
}

/// What the finished looks have found. It is never locked across a system call, so a stuck look can't keep it back.
#[derive(Default)]
struct Findings {
    examined: Vec<Examined>,
    shortfalls: Shortfalls,
    looking_since: Option<Instant>,
    has_failed: bool,
}

/// Ends the sampling when the watcher's thread ends, even by a panic.
struct Release<'a>(&'a Shared);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        let Self(shared) = self;
        lock(&shared.findings).looking_since = Some(Instant::now());
        lock(&shared.lookout).release(shared.recording.recorder());
        let mut findings = lock(&shared.findings);
        findings.looking_since = None;
        findings.has_failed = thread::panicking();
    }
}

impl Watcher {
    /// Readies a recording that no process has yet. It starts no thread.
    pub fn new(recording: Arc<Recording>, settings: Settings) -> Self {
        let lookout = Lookout::new(settings, &recording);
        let recorder = recording.recorder();
        // The rough rate of the clock serves, and spares the start of the program a measurement.
        let floor = lookout.floor().as_nanos() * u128::from(recorder.settings().ticks_per_microsecond) / 1000;
        recorder.start_watch(Ticks(u64::try_from(floor * 9 / 10).unwrap_or(u64::MAX)));
        recorder.header().has_fixed_threshold.set(settings.late.is_some().into());
        let shared = Shared {
            recording,
            lookout: Mutex::new(lookout),
            findings: Mutex::default(),
            is_stopped: AtomicBool::new(false),
        };
        Self {
            shared: Arc::new(shared),
            casebook: Mutex::new(Casebook::new(settings.late)),
            are_sources_stuck: AtomicBool::new(false),
            thread: Mutex::default(),
        }
    }

    /// Starts to look.
    pub fn start(&self) -> io::Result<()> {
        let shared = self.shared.clone();
        let (sender, ended) = mpsc::channel();
        let thread = thread::Builder::new().name("slowcall-watch".into()).spawn(move || {
            let _dropped_at_end = sender;
            shared.look_until_stopped();
        })?;
        *lock(&self.thread) = Some((thread, ended));
        Ok(())
    }

    /// Has the watcher stay awake, since some process may not make the system call that would wake it.
    pub fn forbid_rest(&self) {
        if let Some(watch) = self.shared.watch() {
            watch.must_not_rest.set(1);
        }
    }

    /// Has a process sampled lightly, for as long as the program has no loop that works.
    pub fn survey(&self, pid: u32) {
        if let Some(mut lookout) = self.shared.between_looks() {
            lookout.survey.add(pid, kernel::monotonic());
        }
    }

    /// The functions that such processes were busiest in.
    pub fn busiest(&self) -> Vec<String> {
        let running = self.shared.between_looks().map(|lookout| Vec::from_iter(lookout.survey.running.clone()));
        report::busiest(&running.unwrap_or_default())
    }

    /// Takes a last look. From then on no thread is sampled, but by a look that is stuck.
    pub fn stop(&self) {
        self.shared.is_stopped.store(true, Ordering::Release);
        let Some((thread, ended)) = lock(&self.thread).take() else { return };
        if let Some(watch) = self.shared.watch() {
            kernel::rouse(&watch.is_resting);
        }
        thread.thread().unpark();
        if ended.recv_timeout(LONGEST_LOOK) == Err(RecvTimeoutError::Timeout) {
            self.shared.recording.recorder().header().awaited_futexes.set(0);
        } else {
            let _ = thread.join();
        }
    }

    /// Whether [`Watcher::catch_up`] should be called soon, so that no late call goes unexamined.
    pub fn has_backlog(&self) -> bool {
        lock(&self.shared.findings).examined.len() >= BACKLOG
    }

    /// Counts the causes of the calls that have ended.
    pub fn catch_up(&self, hooker: &Hooker, options: Options) {
        self.unexplained_profile(hooker, options, Extent::Brief);
    }

    fn unexplained_profile(&self, hooker: &Hooker, options: Options, extent: Extent) -> (Profile, Timebase) {
        let mut casebook = lock(&self.casebook);
        let recording = &self.shared.recording;
        let examined = self.shared.take_examined();
        let timebase = recording.timebase();
        let homes = self.shared.between_looks().map(|lookout| lookout.homes.confirmed(recording.recorder()));
        let homes = homes.unwrap_or_default();
        let reading =
            Reading { recorder: recording.recorder(), timebase: &timebase, hooker, options, extent, homes: &homes };
        (casebook.profile(examined, reading), timebase)
    }

    /// The profile of what has been recorded and seen so far.
    pub fn profile(&self, hooker: &Hooker, options: Options, extent: Extent) -> Profile {
        let (mut profile, timebase) = self.unexplained_profile(hooker, options, extent);
        let clock = Clock::read(&self.shared.recording);
        self.add_stuck(&mut profile, hooker, &timebase, &clock);
        report::drop_loops_with_unseen_waits(&mut profile);
        profile.notes.extend(self.notes());
        profile.notes.extend(report::kernel_time_note(&profile));
        profile.notes.extend(report::interpreter_note(&profile));
        profile.explain();
        report::lighten(&mut profile);
        profile
    }

    /// Adds the source lines around those that the causes of one of its profiles name, if the settings ask for them.
    pub fn add_sources(&self, profile: &mut Profile) {
        if self.shared.between_looks().is_none_or(|lookout| lookout.viewpoints.is_none()) {
            return;
        }
        let sight_of = |pid| self.shared.between_looks()?.viewpoints.as_ref()?.of(pid);
        if self.are_sources_stuck.load(Ordering::Relaxed) || report::add_sources(profile, sight_of).is_err() {
            self.are_sources_stuck.store(true, Ordering::Relaxed);
            profile.notes.push(SOURCES_STUCK.to_owned());
        }
    }

    fn notes(&self) -> Vec<String> {
        let findings = lock(&self.shared.findings);
        let mut notes = report::notes(findings.shortfalls);
        notes.extend((findings.has_failed || findings.is_stuck()).then(|| STUCK.to_owned()));
        notes
    }

    /// A span gets no samples, since the thread that began it may be at anything.
    fn add_stuck(&self, profile: &mut Profile, hooker: &Hooker, timebase: &Timebase, clock: &Clock) {
        for call in profile.in_flight.iter_mut().filter(|call| call.started != 0 && call.gap.is_none()) {
            let start = clock.moment(timebase.moment(Nanoseconds(call.started)));
            let window = start..start + Duration::from_nanos(call.elapsed);
            let owner = Owner { pid: call.pid, tid: call.tid };
            let stuck = self.shared.between_looks().and_then(|lookout| lookout.stuck(owner, &window));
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

impl Findings {
    fn is_stuck(&self) -> bool {
        self.looking_since.is_some_and(|since| since.elapsed() >= LONGEST_LOOK)
    }
}

impl Shared {
    fn watch(&self) -> Option<&Watch> {
        self.recording.recorder().watch()
    }

    /// Waits for the present look to end. `None` if it is stuck.
    fn between_looks(&self) -> Option<MutexGuard<'_, Lookout>> {
        const RETRY_AFTER: Duration = Duration::from_micros(100);
        loop {
            match self.lookout.try_lock() {
                Ok(lookout) => return Some(lookout),
                Err(TryLockError::Poisoned(lookout)) => return Some(lookout.into_inner()),
                Err(TryLockError::WouldBlock) if lock(&self.findings).is_stuck() => return None,
                Err(TryLockError::WouldBlock) => thread::sleep(RETRY_AFTER),
            }
        }
    }

    fn take_examined(&self) -> Vec<Examined> {
        let lookout = self.between_looks();
        let mut examined = std::mem::take(&mut lock(&self.findings).examined);
        if let Some(mut lookout) = lookout {
            examined.append(&mut lookout.examined);
        }
        examined
    }

    fn look_until_stopped(&self) {
        let Some(watch) = self.watch() else { return };
        let _release = Release(self);
        kernel::prefer_prompt_wake_ups();
        thread::park_timeout(Duration::from_millis(1));
        while !self.is_stopped.load(Ordering::Acquire) {
            let next = self.look(watch);
            self.promise_look(watch, next.rest.unwrap_or(next.after));
            self.pause(watch, &next);
        }
        self.look(watch);
    }

    fn look(&self, watch: &Watch) -> Next {
        lock(&self.findings).looking_since = Some(Instant::now());
        let mut lookout = lock(&self.lookout);
        self.promise_look(watch, Duration::ZERO);
        let next = lookout.look(&self.recording, watch);
        lookout.pace().review(kernel::monotonic(), kernel::own_cpu_time);
        let mut findings = lock(&self.findings);
        findings.looking_since = None;
        findings.shortfalls = lookout.shortfalls();
        // The rest stay with the lookout, which has a cap on them.
        if findings.examined.len() < BACKLOG {
            findings.examined.append(&mut lookout.examined);
        }
        next
    }

    /// Has the program's threads go on noting wake-ups until a look that is due in `time`.
    fn promise_look(&self, watch: &Watch, time: Duration) {
        let ticks_per_microsecond = u64::from(self.recording.recorder().settings().ticks_per_microsecond);
        let ticks = ((time + OVERDUE).as_micros() as u64).saturating_mul(ticks_per_microsecond);
        watch.awaited_until.set(Ticks(self.recording.now().saturating_add(ticks)));
    }

    fn pause(&self, watch: &Watch, next: &Next) {
        let Some(limit) = next.rest.filter(|_| watch.must_not_rest.get() == 0) else {
            return thread::park_timeout(jittered(next.after));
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
