//! A record of how time was spent, from which any call's part can be cut.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::time::Duration;

use super::timeline::{Piece, Timeline};

/// A longer trace is compacted to half of this.
const MOST_SLICES: usize = 4096;

/// Some time that was spent on one thing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share<T> {
    pub what: T,
    pub time: Duration,
    pub samples: u64,
}

#[derive(Clone, Debug)]
struct Slice<T> {
    /// Its time is spread over this span. An empty span is the moment of a sample, which stands for the time before it.
    span: Range<Duration>,
    share: Share<T>,
}

#[derive(Clone, Debug)]
pub struct Trace<T> {
    slices: Vec<Slice<T>>,
    /// Where its samples and its known spans lie. Time that is only spread over a span is not in it.
    pub timeline: Timeline<T>,
}

impl<T> Default for Trace<T> {
    fn default() -> Self {
        Self { slices: Vec::new(), timeline: Timeline::default() }
    }
}

impl<T> Slice<T> {
    /// A sample belongs to the call that it was taken in, and to no other. It stands for no time before `earliest`.
    fn time_within(&self, window: &Range<Duration>, earliest: Duration) -> Option<Duration> {
        let Range { start, end } = self.span;
        if start == end {
            return (window.start < end && end <= window.end).then(|| self.share.time.min(end - earliest));
        }
        let overlap = end.min(window.end).saturating_sub(start.max(window.start));
        let time = self.share.time.as_nanos() * overlap.as_nanos() / (end - start).as_nanos();
        (!overlap.is_zero()).then(|| Duration::from_nanos(time as u64))
    }
}

impl<T: Clone + Eq + Hash> Trace<T> {
    /// Adds a sample that was taken at a moment, and stands for this much time.
    pub fn add_sample(&mut self, at: Duration, time: Duration, what: T) {
        self.timeline.add_sample(at, time, what.clone());
        self.add_spread(at..at, Share { what, time, samples: 1 });
    }

    /// Adds a span that is known to have been spent on one thing.
    pub fn add_span(&mut self, span: Range<Duration>, what: T, samples: u64) {
        if span.start < span.end {
            self.timeline.cover(Piece { span: span.clone(), what: what.clone() });
            self.add_spread(span.clone(), Share { what, time: span.end - span.start, samples });
        }
    }

    /// Adds time that lies somewhere in a span.
    pub fn add_spread(&mut self, span: Range<Duration>, share: Share<T>) {
        self.slices.push(Slice { span: span.start..span.end.max(span.start), share });
    }

    /// How the window's time was spent, the longest first.
    pub fn within(&self, window: &Range<Duration>) -> Vec<Share<T>> {
        self.continuing(window, window.start)
    }

    /// The same for a window that follows on one from `earliest`, so that a sample at their boundary counts in full.
    pub fn continuing(&self, window: &Range<Duration>, earliest: Duration) -> Vec<Share<T>> {
        let mut sums = HashMap::<&T, (Duration, u64)>::new();
        for slice in &self.slices {
            if let Some(time) = slice.time_within(window, earliest.min(window.start)) {
                let sum = sums.entry(&slice.share.what).or_default();
                sum.0 += time;
                sum.1 += slice.share.samples;
            }
        }
        let share = |(what, (time, samples)): (&T, _)| Share { what: what.clone(), time, samples };
        let mut shares: Vec<_> = sums.into_iter().map(share).collect();
        shares.sort_by_key(|share| Reverse(share.time));
        shares
    }

    /// Whether a span that was spent on such a thing holds the moment.
    pub fn was_at(&self, moment: Duration, is_such: impl Fn(&T) -> bool) -> bool {
        self.slices.iter().rev().any(|slice| slice.span.contains(&moment) && is_such(&slice.share.what))
    }

    /// Bounds its size. From now on, windows will start only at these moments, or after `recent`.
    pub fn tidy(&mut self, starts: &[Duration], recent: Duration) {
        let earliest = starts.iter().copied().min().unwrap_or(recent).min(recent);
        self.slices.retain(|slice| slice.span.end >= earliest);
        self.timeline.forget_before(earliest);
        if self.slices.len() <= MOST_SLICES && !self.timeline.is_too_long() {
            return;
        }
        let mut bounds: Vec<_> = starts.iter().copied().filter(|&start| start < recent).chain([recent]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        self.timeline.compact(&bounds);
        let mut compact = Self::default();
        for pair in bounds.windows(2) {
            let window = pair[0]..pair[1];
            // What is dropped here is shown as unseen.
            for share in self.within(&window).into_iter().take(MOST_SLICES / 2 / bounds.len()) {
                compact.add_spread(window.clone(), share);
            }
        }
        for slice in &self.slices {
            if slice.span.end > recent {
                let time = slice.time_within(&(recent..Duration::MAX), recent).unwrap_or_default();
                compact.add_spread(slice.span.start.max(recent)..slice.span.end, Share { time, ..slice.share.clone() });
            }
        }
        self.slices = compact.slices;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    fn times(trace: &Trace<&'static str>, window: Range<u64>) -> Vec<(&'static str, u128)> {
        let shares = trace.within(&(ms(window.start)..ms(window.end)));
        shares.iter().map(|share| (share.what, share.time.as_millis())).collect()
    }

    #[test]
    fn a_span_is_cut_at_the_windows_edges() {
        let mut trace = Trace::default();
        trace.add_span(ms(10)..ms(30), "read", 1);
        assert_eq!(times(&trace, 25..100), [("read", 5)]);
    }

    #[test]
    fn a_sample_after_the_window_is_no_part_of_it() {
        let mut trace = Trace::default();
        trace.add_sample(ms(21), ms(5), "idle");
        assert_eq!(times(&trace, 0..20), []);
    }

    #[test]
    fn a_sample_stands_for_no_time_before_the_window() {
        let mut trace = Trace::default();
        trace.add_sample(ms(12), ms(5), "work");
        assert_eq!(times(&trace, 10..20), [("work", 2)]);
    }

    #[test]
    fn compacting_keeps_the_figures_of_each_open_call() {
        let mut trace = Trace::default();
        for at in 1..=6000 {
            trace.add_sample(ms(at), ms(1), if at <= 1000 { "outer" } else { "inner" });
        }
        trace.tidy(&[ms(0), ms(1000)], ms(5990));
        assert_eq!(trace.slices.len(), 12);
        assert_eq!(times(&trace, 0..6000), [("inner", 5000), ("outer", 1000)]);
        assert_eq!(times(&trace, 1000..6000), [("inner", 5000)]);
    }

    #[test]
    fn compacting_keeps_when_each_thing_was_done() {
        let mut trace = Trace::default();
        for at in 1..=6000 {
            trace.add_sample(ms(at), ms(1), if at <= 1000 { "first" } else { "second" });
        }
        trace.tidy(&[ms(0)], ms(5990));
        let expected =
            [Piece { span: ms(0)..ms(1000), what: "first" }, Piece { span: ms(1000)..ms(6000), what: "second" }];
        assert_eq!(trace.timeline.pieces(), expected);
    }

    #[test]
    fn time_that_is_spread_over_a_span_is_placed_nowhere() {
        let mut trace = Trace::default();
        trace.add_spread(ms(0)..ms(10), Share { what: "work", time: ms(4), samples: 1 });
        assert_eq!(trace.timeline.pieces(), []);
    }

    #[test]
    fn a_sample_counts_in_full_where_one_window_follows_on_another() {
        let mut trace = Trace::default();
        trace.add_sample(ms(12), ms(5), "work");
        assert_eq!(trace.continuing(&(ms(10)..ms(20)), ms(0))[0].time, ms(5));
    }
}
