//! One look at a recording: find the late calls, sample their threads and those that keep them waiting, and close the
//! calls that have ended.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use slowcall_control::Recording;
use slowcall_process::Process;
use slowcall_read::{LateCall, RecordedThread, take_late_calls};
use slowcall_record::layout::{FunctionRecord, Watch};
use slowcall_record::{Offset, Owner, Recorder, Ticks};

use super::Settings;
use super::clock::Clock;
use super::holders::{Holders, ownerless_waits};
use super::homes::Homes;
use super::lateness::Thresholds;
use super::pace::Pace;
use super::rivalry::Rivalry;
use super::seen::{Seen, Stuck};
use super::survey::Survey;
use super::thread::WatchedThread;
use super::threads::{Late, MOST_THREADS, Threads};
use super::tools::{Shortfalls, Tools};
use super::viewpoints::Viewpoints;
use crate::kernel::{Status, ThreadId};

/// How many threads with late calls are sampled in one look. Those that have waited longest go first.
const MOST_PER_LOOK: usize = 16;
/// How many threads are remembered that ended in a late call.
const MOST_CUT_OFF: usize = 256;
/// A thread keeps its events for this long after it was last sampled. They cost it a little at every switch.
const LINGER: Duration = Duration::from_secs(1);
/// The watcher rests when no call has begun or ended for so long.
const QUIET: Duration = Duration::from_millis(100);
/// A late call that has no samples is examined if it comes, on average, no sooner than this after the one before.
const TIME_PER_EXAMINED: Duration = Duration::from_micros(500);
/// How many calls can await a report.
const MOST_EXAMINED: usize = 8192;

/// A call that has ended, and what was seen of it.
#[derive(Clone, Debug)]
pub struct Examined {
    pub call: LateCall,
    pub seen: Option<Seen>,
}

/// When to look again.
pub struct Next {
    pub after: Duration,
    /// That can be put off until a call begins, but for no longer than this.
    pub rest: Option<Duration>,
}

pub struct Lookout {
    /// The calls that have ended since they were last taken.
    pub examined: Vec<Examined>,
    pub survey: Survey,
    pub homes: Homes,
    /// `None` if no sources are to be read.
    pub viewpoints: Option<Viewpoints>,
    thresholds: Thresholds,
    threads: Threads,
    /// The threads that have had late calls, by the ids that they know.
    ids: HashMap<Owner, ThreadId>,
    /// What the processes of the late threads call themselves, where that is not their real id.
    foreign_pids: HashMap<u32, u32>,
    /// The threads that ended in a late call, the earliest first.
    cut_off: Vec<WatchedThread>,
    holders: Holders,
    rivalry: Rivalry,
    pulse: u64,
    last_pulse_at: Duration,
    started: Duration,
    /// When the calls that have been examined so far will have been paid for.
    examined_until: Duration,
}

impl Lookout {
    pub fn new(settings: Settings, recording: &Recording) -> Self {
        let now = Clock::read(recording).now;
        let tools = Tools::new(settings, recording.inode().unwrap_or(0));
        Self {
            examined: Vec::new(),
            survey: Survey::default(),
            homes: Homes::default(),
            viewpoints: settings.reads_sources.then(Viewpoints::default),
            thresholds: Thresholds::new(settings.late),
            threads: Threads::new(tools, Pace::new(settings.late, now)),
            ids: HashMap::new(),
            foreign_pids: HashMap::new(),
            cut_off: Vec::new(),
            holders: Holders::default(),
            rivalry: Rivalry::default(),
            pulse: 0,
            last_pulse_at: now,
            started: now,
            examined_until: Duration::ZERO,
        }
    }

    pub fn pace(&mut self) -> &mut Pace {
        &mut self.threads.pace
    }

    pub fn floor(&self) -> Duration {
        self.thresholds.floor()
    }

    pub fn shortfalls(&self) -> Shortfalls {
        let unwinder = &self.threads.tools.unwinder;
        Shortfalls { unnamed: unwinder.unnamed(), python: unwinder.unreadable_python, ..self.threads.tools.shortfalls }
    }

    pub fn look(&mut self, recording: &Recording, watch: &Watch) -> Next {
        let recorder = recording.recorder();
        // The open calls are read first, so that one that ends meanwhile is found twice rather than not at all.
        let clock = Clock::read(recording);
        self.thresholds.begin_look(recorder, &clock);
        let mut homeless = HashMap::new();
        let (late, recorded) = self.find_late(recorder, &clock, &mut homeless);
        let ended = take_late_calls(recorder, watch);
        let earlier_late = std::mem::replace(&mut self.threads.late, late);

        if !self.threads.watched.is_empty() || !self.threads.late.is_empty() {
            self.threads.tools.unwinder.begin_look(clock.now, watch.module_changes.get());
            self.threads.begin_look();
            let due = self.due(&earlier_late, &ended, clock.now);
            for &id in &due {
                self.threads.look_at(id, self.threads.own_rate(id));
            }
            self.holders.follow(&mut self.threads, &due, recorder, watch, &clock);
            self.rivalry.follow(&mut self.threads, &due, clock.now);
            self.note_viewpoints(clock.now);
        }
        if self.survey.is_due(clock.now) {
            self.threads.tools.unwinder.begin_look(clock.now, watch.module_changes.get());
            self.survey.look(recorder, &mut self.threads.tools, clock.now);
        }
        self.examine(ended, recorder, &clock);
        for (function, thread) in homeless {
            self.threads.tools.unwinder.begin_look(clock.now, watch.module_changes.get());
            self.homes.seek(function, &thread, recorder, &mut self.threads.tools);
        }
        self.tidy(&earlier_late, &recorded, clock.now);
        self.next(clock.now)
    }

    /// The threads with late calls, and those of the last look's that are still recording. `homeless` gets an idle
    /// thread of each loop whose home is sought.
    fn find_late<'a>(
        &mut self,
        recorder: &Recorder<'a>,
        clock: &Clock,
        homeless: &mut HashMap<Offset, RecordedThread<'a>>,
    ) -> (HashMap<ThreadId, Late>, HashSet<ThreadId>) {
        const WARM_UP_AFTER: Duration = Duration::from_millis(10);
        let mut late = HashMap::new();
        let mut recorded = HashSet::new();
        let mut pulse = 0u64;
        self.foreign_pids.clear();
        let has_time_to_spare = self.threads.pace.has_time_to_spare();
        for thread in RecordedThread::all(recorder) {
            pulse = pulse.wrapping_add(thread.pulse());
            let owner = thread.owner();
            if !self.threads.late.is_empty() {
                recorded.extend(self.ids.get(&owner));
            }
            let calls = thread.open_calls();
            if let Some(function) = self.homes.wanted(&thread).filter(|_| calls.is_empty()) {
                homeless.insert(function, thread);
                continue;
            }
            let standings = calls.iter().filter_map(|call| self.thresholds.standing(recorder, clock, call));
            let Some(standing) = standings.min().filter(|standing| !standing.is_early || has_time_to_spare) else {
                continue;
            };
            let Some(id) = self.threads.tools.namespaces.locate(owner, thread.has_foreign_ids()) else { continue };
            self.ids.insert(owner, id);
            self.foreign_pids.extend((owner.pid != id.pid).then_some((id.pid, owner.pid)));
            late.insert(id, Late { starts: calls.iter().map(|call| clock.moment(call.start)).collect(), standing });
        }
        if std::mem::replace(&mut self.pulse, pulse) != pulse {
            self.last_pulse_at = clock.now;
        }
        // A program that ends at once should not have to wait for this.
        if pulse != 0 && clock.now >= self.started + WARM_UP_AFTER {
            self.threads.tools.warm_up();
        }
        (late, recorded)
    }

    /// The threads whose late calls have ended, and those that are due for a sample.
    fn due(&self, earlier_late: &HashMap<ThreadId, Late>, ended: &[LateCall], now: Duration) -> Vec<ThreadId> {
        let last_look =
            |id| self.threads.watched.get(id).filter(|thread| thread.is_active).map(|thread| thread.last_look);
        // Looks are never exactly one interval apart.
        let is_due = |last: Duration, late: &Late| last + self.threads.pace.interval(late.standing.age) * 3 / 4 <= now;
        let open = self.threads.late.iter().filter(|&(id, late)| last_look(id).is_none_or(|last| is_due(last, late)));
        let mut due: Vec<_> = open.map(|(&id, _)| id).collect();
        let waited_since = |id: &ThreadId| self.threads.watched.get(id).map(|thread| thread.last_look);
        due.sort_by_cached_key(|id| (self.threads.late[id].standing.is_early, waited_since(id)));
        due.truncate(MOST_PER_LOOK);

        let has_more_to_tell =
            |id: &&ThreadId| self.threads.watched.get(id).is_some_and(WatchedThread::has_more_to_tell);
        let with_ended = ended.iter().filter_map(|call| self.ids.get(&call.owner())).filter(has_more_to_tell);
        let no_longer_late = earlier_late.keys().filter(|id| !self.threads.late.contains_key(id));
        due.extend(with_ended.chain(no_longer_late).filter(|id| last_look(id).is_some()));
        due.sort_unstable();
        due.dedup();
        due
    }

    /// A call has the id that its process knows itself by, and a thread that it waited for has the real one.
    fn note_viewpoints(&mut self, now: Duration) {
        let Some(viewpoints) = &mut self.viewpoints else { return };
        let sampled = self.threads.watched.values().filter(|thread| thread.is_active && thread.last_look >= now);
        // A sleep that goes on names no new file.
        let has_new_stack = |thread: &&WatchedThread| thread.latest.as_ref().is_some_and(|(_, span)| span.is_empty());
        let mut pids = HashSet::new();
        for pid in sampled.filter(has_new_stack).map(|thread| thread.id.pid) {
            pids.extend([(pid, pid), (pid, self.foreign_pids.get(&pid).copied().unwrap_or(pid))]);
        }
        for (pid, known_as) in pids {
            viewpoints.note(Process { pid }, known_as, now);
        }
    }

    fn examine(&mut self, ended: Vec<LateCall>, recorder: &Recorder, clock: &Clock) {
        let most_debt = TIME_PER_EXAMINED * (MOST_EXAMINED / 2) as u32;
        for call in ended {
            let thread = self.ids.get(&call.owner()).and_then(|id| self.threads.watched.get(id));
            let window = call.unbroken_part().map(|[start, end]| clock.moment(start)..clock.moment(end));
            let start = clock.moment(call.start());
            let seen = thread.zip(window).and_then(|(thread, window)| Seen::of(thread, &window, start));
            // Writers learn a function's threshold only once it has been asked for.
            let is_late = call.is_counted
                && clock.length(Ticks(call.cost())) > self.thresholds.of(recorder, clock, call.function);
            if seen.is_none() && !call.is_counted {
                continue;
            }
            let is_affordable = seen.is_some() || self.examined_until <= clock.now + most_debt;
            if is_affordable && self.examined.len() < MOST_EXAMINED {
                self.examined_until = self.examined_until.max(clock.now) + TIME_PER_EXAMINED;
                self.examined.push(Examined { call, seen });
            } else if is_late {
                recorder.region.at::<FunctionRecord>(call.function).count_unlogged(call.cost());
            }
        }
    }

    fn tidy(&mut self, earlier_late: &HashMap<ThreadId, Late>, recorded: &HashSet<ThreadId>, now: Duration) {
        for id in earlier_late.keys().filter(|id| !recorded.contains(id)) {
            if let Some(mut thread) = self.threads.watched.remove(id) {
                thread.close_events();
                self.cut_off.push(thread);
            }
        }
        self.cut_off.drain(..self.cut_off.len().saturating_sub(MOST_CUT_OFF));
        self.threads.watched.retain(|_, thread| thread.is_active || now.saturating_sub(thread.last_look) < LINGER);
        if self.ids.len() > 2 * MOST_THREADS {
            self.ids.retain(|_, id| {
                self.threads.watched.contains_key(id) || self.cut_off.iter().any(|thread| thread.id == *id)
            });
        }

        let waits: Vec<_> = ownerless_waits(&self.threads, now).map(|(_, wait)| wait.unexplained_from).collect();
        // A call is logged a moment after it has left the open ones, and longer after if its thread is preempted.
        let recent = now.saturating_sub(LINGER / 10);
        for (id, thread) in
            self.threads.watched.iter_mut().filter(|(_, thread)| thread.is_active && thread.last_look >= now)
        {
            let own =
                [self.threads.late.get(id), earlier_late.get(id)].into_iter().flatten().flat_map(|late| &late.starts);
            let starts: Vec<_> = own.chain(&waits).copied().collect();
            thread.account.trace.tidy(&starts, recent);
            thread.blame.tidy(&starts, recent);
        }
    }

    fn next(&self, now: Duration) -> Next {
        let after = self.threads.pace.interval(Duration::ZERO);
        let until_sample = self.threads.late.values().map(|late| self.threads.pace.interval(late.standing.age)).min();
        // Every late call is to get its turn.
        let is_crowded = self.threads.late.len() > MOST_PER_LOOK;
        let rest = until_sample.map_or(QUIET, |time| if is_crowded { time / 4 } else { time });
        Next { after, rest: (now.saturating_sub(self.last_pulse_at) >= QUIET).then_some(rest.max(after)) }
    }

    /// Stops sampling, and spares the program's threads the noting of wake-ups. The traces stay.
    pub fn release(&mut self, recorder: &Recorder) {
        self.threads.watched.values_mut().for_each(WatchedThread::close_events);
        self.rivalry = Rivalry::default();
        self.survey.stop(&mut self.threads.tools);
        recorder.header().awaited_futexes.set(0);
    }

    /// What has been seen of a call that has not ended.
    pub fn stuck(&self, owner: Owner, window: &Range<Duration>) -> Option<Stuck> {
        let id = self.ids.get(&owner)?;
        // A killed thread's call stays open in the recording.
        let is_live = self.threads.late.contains_key(id) && id.status().is_ok_and(|status| status != Status::Ended);
        let live = self.threads.watched.get(id).and_then(|thread| Stuck::of(thread, window, is_live));
        live.or_else(|| Stuck::of(self.cut_off.iter().rfind(|thread| thread.id == *id)?, window, false))
    }
}
