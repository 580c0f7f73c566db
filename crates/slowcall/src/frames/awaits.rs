//! The nested frames at which one async call waited.
//!
//! Waits are placed by the call's suspended time, a clock that stands still while the call is being polled. Where they
//! overlap, as in a join or a select, each moment goes to at most one of them:
//!
//! - A frame that finished takes the time of those that ended before it, since the call had to wait for it anyway.
//! - Any other gets only the time after the last one that ended. Of two that were given up together, neither is named.

use std::borrow::Cow;

use slowcall_record::Ticks;
use slowcall_record::layout::AwaitRow;

use super::Frame;

/// A shorter wait explains nothing, and is not worth an allocation. It is from 2 to 10 µs, depending on the clock.
pub(super) const SHORTEST_WAIT: Ticks = Ticks(10_000);
/// So many waits are kept singly, and so many frames' shorter waits as sums.
const MOST_WAITS: usize = 16;
const MOST_LEVELS: u64 = 8;

/// A frame's name, which is put into words only for a worst call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Label {
    Frame(&'static Frame),
    #[cfg(feature = "tracing")]
    Span(&'static str),
}

impl Label {
    fn name(self) -> Cow<'static, [u8]> {
        match self {
            Self::Frame(frame) => frame.name(),
            #[cfg(feature = "tracing")]
            Self::Span(name) => name.as_bytes().into(),
        }
    }

    fn address(self) -> *const () {
        match self {
            Self::Frame(frame) => std::ptr::from_ref(frame).cast(),
            #[cfg(feature = "tracing")]
            Self::Span(name) => name.as_ptr().cast(),
        }
    }
}

/// How a nested call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Finished,
    Cancelled,
    /// A span closes in the same way whether or not its future finished.
    #[cfg_attr(not(feature = "tracing"), expect(dead_code))]
    Closed,
}

/// A moment in a call, by both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moment {
    pub now: Ticks,
    pub suspended: Ticks,
}

/// A call's wait at a nested frame.
#[derive(Debug)]
pub(super) struct Wait {
    pub label: Label,
    pub ending: Ending,
    pub from: Moment,
    pub to: Moment,
    /// How long the nested call was suspended, by its own clock.
    pub nested_suspended: Ticks,
    /// The nested call's own longest wait.
    pub inner: Option<Box<Wait>>,
}

impl Wait {
    fn time(&self) -> Ticks {
        self.to.suspended.saturating_sub(self.from.suspended)
    }

    fn is_mostly_before(&self, moment: Moment) -> bool {
        moment.suspended.saturating_sub(self.from.suspended).0 > self.time().0 / 2
    }

    /// Adds its row and those of the waits below it, for a call that began at `started`.
    fn write(&self, started: Ticks, words: &mut Vec<u64>) {
        let mut wait = self;
        let mut start = self.from.now;
        let mut end = self.to.now;
        let mut waited = self.time();
        for depth in 1..=MOST_LEVELS {
            let row = AwaitRow {
                depth,
                start: start.saturating_sub(started),
                duration: end.saturating_sub(start),
                waited,
                waits: 1,
                is_cancelled: wait.ending == Ending::Cancelled,
            };
            words.extend(row.words(&wait.label.name()));
            let Some(inner) = &wait.inner else { break };
            // The inner wait may lie in the part of the nested call's waiting that doesn't count here.
            let uncounted = wait.nested_suspended.saturating_sub(waited);
            waited = inner.time().saturating_sub(uncounted).min(waited);
            if waited < SHORTEST_WAIT {
                break;
            }
            start = start.max(inner.from.now);
            end = end.min(inner.to.now);
            wait = inner;
        }
    }
}

/// The shorter waits at one frame.
#[derive(Debug)]
struct Sum {
    label: Label,
    is_cancelled: bool,
    time: Ticks,
    waits: u64,
}

/// One call's waits so far.
#[derive(Debug, Default)]
pub(super) struct Awaits {
    /// In order, and none overlaps another.
    longest: Vec<Wait>,
    sums: Vec<Sum>,
    /// The suspended time at which the latest wait in `sums` ended.
    summed_until: Ticks,
    /// When the latest wait ended, even if it was not kept.
    last_end: Moment,
}

impl Awaits {
    /// Waits must be added in the order of their ends.
    pub fn add(&mut self, mut wait: Wait) {
        let overlaps = |earlier: &mut Wait| earlier.to.suspended > wait.from.suspended;
        if self.summed_until > wait.from.suspended && wait.ending != Ending::Cancelled {
            self.sums.clear();
        }
        if wait.ending == Ending::Finished {
            while let Some(mut earlier) = self.longest.pop_if(overlaps) {
                if earlier.is_mostly_before(wait.from) {
                    earlier.to = wait.from;
                    self.longest.push(earlier);
                }
            }
        } else if self.last_end.suspended > wait.from.suspended {
            self.longest.retain_mut(|earlier| earlier.ending == Ending::Finished || !overlaps(earlier));
            wait.from = self.last_end;
        }
        self.last_end = wait.to;
        if wait.time() >= SHORTEST_WAIT {
            self.longest.push(wait);
        }
        if self.longest.len() > MOST_WAITS {
            self.sum_up_shortest();
        }
    }

    fn sum_up_shortest(&mut self) {
        let Some(index) = (0..self.longest.len()).min_by_key(|&index| self.longest[index].time()) else { return };
        let wait = self.longest.remove(index);
        let is_cancelled = wait.ending == Ending::Cancelled;
        self.summed_until = self.summed_until.max(wait.to.suspended);
        let is_same = |sum: &&mut Sum| sum.label.address() == wait.label.address() && sum.is_cancelled == is_cancelled;
        if let Some(sum) = self.sums.iter_mut().find(is_same) {
            sum.time = sum.time.saturating_add(wait.time());
            sum.waits += 1;
        } else if self.sums.len() < MOST_WAITS {
            self.sums.push(Sum { label: wait.label, is_cancelled, time: wait.time(), waits: 1 });
        }
    }

    pub fn into_longest(self) -> Option<Wait> {
        self.longest.into_iter().max_by_key(Wait::time)
    }

    /// Its rows, for a call that began at `started`. The shortest waits come last, where a lack of room cuts them off.
    pub fn words(&self, started: Ticks) -> Vec<u64> {
        let mut words = Vec::new();
        for &Sum { label, is_cancelled, time, waits } in &self.sums {
            let row = AwaitRow { depth: 1, waited: time, waits, is_cancelled, ..AwaitRow::default() };
            words.extend(row.words(&label.name()));
        }
        let mut waits: Vec<_> = self.longest.iter().collect();
        waits.sort_by_key(|wait| std::cmp::Reverse(wait.time()));
        for wait in waits {
            wait.write(started, &mut words);
        }
        words
    }
}
