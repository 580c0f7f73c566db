//! Keeps each function's threshold in step with its median, and tells the recording's writers.

use std::collections::HashMap;
use std::time::Duration;

use slowcall_read::{OpenCall, median_cost};
use slowcall_record::layout::{FunctionRecord, function_flags};
use slowcall_record::{Offset, Recorder, Ticks};

use super::clock::Clock;
use crate::threshold::{self, FLOOR, SETTLED_CALLS};

/// With fewer calls than this there is no usual one, and every call past the floor is sampled.
const FEWEST_CALLS: u64 = 5;
/// The most time for which a threshold is used without a look at the figures.
const LONGEST_LIFE: Duration = Duration::from_secs(1);
/// Reading a median takes time for each thread, so only this many are read in one look.
const MOST_READINGS: usize = 16;
/// More functions than this are the work of a program that scribbles on the recording.
const MOST_FUNCTIONS: usize = 1 << 16;

/// Much of a call is over when it passes such a threshold, so it is looked at now and then before that.
const LONG_THRESHOLD: Duration = Duration::from_millis(6);
/// Until then it is paced like a late call that has run for this many thresholds.
const EARLY_AGE: u32 = 8;

/// How urgently an open call is to be sampled. The most urgent is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    /// It is not late yet.
    pub is_early: bool,
    /// The age that sets its pace.
    pub age: Duration,
}

pub struct Thresholds {
    fixed: Option<Duration>,
    /// Of the functions that have had a call past the floor.
    known: HashMap<Offset, Known>,
    readings_left: usize,
    next_sweep: Duration,
}

#[derive(Clone, Copy)]
struct Known {
    threshold: Duration,
    first_read: Duration,
    expires: Duration,
}

impl Thresholds {
    pub fn new(fixed: Option<Duration>) -> Self {
        Self { fixed, known: HashMap::new(), readings_left: 0, next_sweep: Duration::ZERO }
    }

    pub fn floor(&self) -> Duration {
        self.fixed.unwrap_or(FLOOR)
    }

    /// Renews some thresholds that have expired. One that is too high would otherwise never be asked for.
    pub fn begin_look(&mut self, recorder: &Recorder, clock: &Clock) {
        const SWEEP_INTERVAL: Duration = Duration::from_millis(10);
        self.readings_left = MOST_READINGS;
        if clock.now < self.next_sweep {
            return;
        }
        self.next_sweep = clock.now + SWEEP_INTERVAL;
        let expired = self.known.iter().filter(|(_, known)| known.expires <= clock.now);
        for function in expired.map(|(&function, _)| function).take(MOST_READINGS / 2).collect::<Vec<_>>() {
            self.of(recorder, clock, function);
        }
    }

    pub fn of(&mut self, recorder: &Recorder, clock: &Clock, function: Offset) -> Duration {
        let known = self.known.get(&function).copied();
        let is_fresh = known.is_some_and(|known| clock.now < known.expires);
        if self.fixed.is_some() || is_fresh || self.readings_left == 0 || self.known.len() > MOST_FUNCTIONS {
            return known.map_or(self.floor(), |known| known.threshold);
        }
        self.readings_left -= 1;
        let (calls, median) = median_cost(recorder, function);
        let median = median.filter(|_| calls >= FEWEST_CALLS).map(|median| clock.length(Ticks(median)));
        let record: &FunctionRecord = recorder.region.at(function);
        let is_loop = record.flags.get() & function_flags::LOOP != 0;
        let least = threshold::least(is_loop);
        let threshold = median.map_or(least, threshold::for_median).max(least);
        let first_read = known.map_or(clock.now, |known| known.first_read);
        let life = ((clock.now - first_read) / 4).min(LONGEST_LIFE);
        self.known.insert(function, Known { threshold, first_read, expires: clock.now + life });
        // The first calls are all logged, and are judged once their median has settled.
        let for_writers = match calls {
            SETTLED_CALLS.. => clock.ticks(threshold),
            _ if is_loop => clock.ticks(least),
            _ => Ticks::ZERO,
        };
        record.late_threshold.set(for_writers);
        threshold
    }

    /// `None` for a call that is not to be looked at.
    pub fn standing(&mut self, recorder: &Recorder, clock: &Clock, call: &OpenCall) -> Option<Standing> {
        let age = clock.now.saturating_sub(clock.moment(call.start)).saturating_sub(clock.length(call.idle));
        if age <= self.floor() {
            return None;
        }
        let threshold = match call.mean_wall {
            Some(mean) => self.fixed.unwrap_or_else(|| threshold::for_median(clock.length(mean))),
            None => self.of(recorder, clock, call.function),
        };
        if age > threshold {
            return Some(Standing { is_early: false, age });
        }
        let is_long = self.fixed.is_none() && threshold >= LONG_THRESHOLD;
        is_long.then(|| Standing { is_early: true, age: threshold.saturating_mul(EARLY_AGE) })
    }
}
