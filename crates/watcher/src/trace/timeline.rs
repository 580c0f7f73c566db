//! When a thread did what, as far as that is known.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::time::Duration;

/// A longer timeline has its older part thinned to a quarter of this.
const MOST_PIECES: usize = 4096;

/// A span that was spent on one thing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece<T> {
    pub span: Range<Duration>,
    pub what: T,
}

impl<T> Piece<T> {
    fn length(&self) -> Duration {
        self.span.end - self.span.start
    }
}

/// Its pieces are in order. None is empty, none overlaps another, and two that touch differ.
#[derive(Clone, Debug)]
pub struct Timeline<T>(Vec<Piece<T>>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone + Eq + Hash> FromIterator<Piece<T>> for Timeline<T> {
    fn from_iter<I: IntoIterator<Item = Piece<T>>>(pieces: I) -> Self {
        let mut timeline = Self::default();
        pieces.into_iter().for_each(|piece| timeline.fill(piece));
        timeline
    }
}

impl<T: Clone + Eq + Hash> Timeline<T> {
    pub fn pieces(&self) -> &[Piece<T>] {
        &self.0
    }

    /// The pieces that reach into the window, cut to fit it.
    pub fn within(&self, window: &Range<Duration>) -> impl Iterator<Item = Piece<&T>> + use<'_, T> {
        let pieces = self.0[self.overlapping(window)].iter();
        let Range { start, end } = *window;
        pieces.map(move |piece| Piece { span: piece.span.start.max(start)..piece.span.end.min(end), what: &piece.what })
    }

    /// Gives a sample the time before it that nothing else has.
    pub fn add_sample(&mut self, at: Duration, time: Duration, what: T) {
        let start = at.saturating_sub(time);
        // Ticks are never exactly one period apart.
        let previous_end =
            self.0.last().map(|last| last.span.end).filter(|&end| end < start && start - end <= time / 4);
        self.fill(Piece { span: previous_end.unwrap_or(start)..at, what });
    }

    /// Adds a piece that is known exactly. It takes the place of whatever samples had of its time.
    pub fn cover(&mut self, piece: Piece<T>) {
        let covered = self.overlapping(&piece.span);
        let rests: Vec<_> = self.0.drain(covered).collect();
        self.fill(piece);
        rests.into_iter().for_each(|rest| self.fill(rest));
    }

    /// Adds the parts of a piece that no other has.
    pub fn fill(&mut self, Piece { span, what }: Piece<T>) {
        let mut start = span.start;
        while start < span.end {
            let next = self.0.partition_point(|piece| piece.span.end <= start);
            let taken = self.0.get(next).map_or(span.end..span.end, |piece| piece.span.clone());
            if start < taken.start {
                self.insert(next, Piece { span: start..taken.start.min(span.end), what: what.clone() });
            }
            start = taken.end;
        }
    }

    fn insert(&mut self, index: usize, piece: Piece<T>) {
        self.0.insert(index, piece);
        for later in [index + 1, index] {
            if let Some([first, second]) = self.0.get_mut(later.saturating_sub(1)..=later)
                && first.span.end == second.span.start
                && first.what == second.what
            {
                first.span.end = second.span.end;
                self.0.remove(later);
            }
        }
    }

    fn overlapping(&self, span: &Range<Duration>) -> Range<usize> {
        let first = self.0.partition_point(|piece| piece.span.end <= span.start);
        let count = self.0[first..].partition_point(|piece| piece.span.start < span.end);
        first..first + if span.is_empty() { 0 } else { count }
    }

    /// Leaves at most this many pieces, as if there had been fewer samples.
    ///
    /// Long pieces stay as they are. The time of a run of short ones goes to one of them, where that one lay. They take
    /// turns, so that each thing keeps its share of the time.
    pub fn thin(&mut self, most: usize) {
        if self.0.len() <= most {
            return;
        }
        let mut grain = Duration::from_micros(100);
        while runs(&self.0, grain).count() > most.max(1) {
            grain += grain / 4;
        }
        let mut owed = HashMap::<&T, i128>::new();
        let mut thinned = Self::default();
        for run in runs(&self.0, grain) {
            for piece in run {
                *owed.entry(&piece.what).or_default() += piece.length().as_nanos() as i128;
            }
            let Some(chosen) = run.iter().max_by_key(|piece| owed[&piece.what]) else { continue };
            let time: Duration = run.iter().map(Piece::length).sum();
            *owed.entry(&chosen.what).or_default() -= time.as_nanos() as i128;
            let start = chosen.span.start.min(run[run.len() - 1].span.end - time);
            thinned.fill(Piece { span: start..start + time, what: chosen.what.clone() });
        }
        *self = thinned;
    }

    pub fn forget_before(&mut self, moment: Duration) {
        self.0.drain(..self.0.partition_point(|piece| piece.span.end < moment));
    }

    pub fn is_too_long(&self) -> bool {
        self.0.len() > MOST_PIECES
    }

    /// Thins the parts between these moments, each by itself, so that no time moves from one call into another.
    pub fn compact(&mut self, bounds: &[Duration]) {
        let mut compact = Self::default();
        for (index, &start) in bounds.iter().enumerate() {
            let end = bounds.get(index + 1).copied();
            let pieces = self.within(&(start..end.unwrap_or(Duration::MAX)));
            let mut part: Self = pieces.map(|Piece { span, what }| Piece { span, what: what.clone() }).collect();
            part.thin(if end.is_some() { MOST_PIECES / 4 / bounds.len() } else { MOST_PIECES / 2 });
            part.0.into_iter().for_each(|piece| compact.fill(piece));
        }
        *self = compact;
    }
}

/// Each is one piece, or several that lie within `grain`.
fn runs<T>(mut pieces: &[Piece<T>], grain: Duration) -> impl Iterator<Item = &[Piece<T>]> {
    std::iter::from_fn(move || {
        let start = pieces.first()?.span.start;
        let count = pieces.partition_point(|piece| piece.span.end - start <= grain);
        pieces.split_off(..count.max(1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    fn piece(span: Range<u64>, what: &'static str) -> Piece<&'static str> {
        Piece { span: ms(span.start)..ms(span.end), what }
    }

    fn time_in(timeline: &Timeline<&'static str>, what: &str) -> u128 {
        timeline.0.iter().filter(|piece| piece.what == what).map(|piece| piece.length().as_millis()).sum()
    }

    /// A piece for each millisecond, in a pattern of 7 for `often` and 3 for `seldom`.
    fn mixed(span: Range<u64>) -> impl Iterator<Item = Piece<&'static str>> {
        span.map(|at| piece(at..at + 1, if [1, 4, 7].contains(&(at % 10)) { "seldom" } else { "often" }))
    }

    #[test]
    fn samples_of_one_thing_join_in_spite_of_jitter() {
        let mut timeline = Timeline::default();
        for at in [10, 21, 30] {
            timeline.add_sample(ms(at), ms(10), "work");
        }
        assert_eq!(timeline.0, [piece(0..30, "work")]);
    }

    #[test]
    fn a_missing_sample_leaves_a_gap() {
        let mut timeline = Timeline::default();
        for at in [10, 30] {
            timeline.add_sample(ms(at), ms(10), "work");
        }
        assert_eq!(timeline.0, [piece(0..10, "work"), piece(20..30, "work")]);
    }

    #[test]
    fn a_sample_takes_nothing_from_a_known_span() {
        let mut timeline = Timeline::from_iter([piece(3..8, "read")]);
        timeline.add_sample(ms(10), ms(10), "work");
        assert_eq!(timeline.0, [piece(0..3, "work"), piece(3..8, "read"), piece(8..10, "work")]);
    }

    #[test]
    fn a_known_span_takes_its_time_back_from_a_sample() {
        let mut timeline = Timeline::from_iter([piece(0..10, "work")]);
        timeline.cover(piece(3..8, "read"));
        assert_eq!(timeline.0, [piece(0..3, "work"), piece(3..8, "read"), piece(8..10, "work")]);
    }

    #[test]
    fn thinning_keeps_each_things_share() {
        let mut timeline: Timeline<_> = mixed(0..10_000).collect();
        timeline.thin(100);
        assert!(timeline.0.len() <= 100);
        assert!(time_in(&timeline, "seldom").abs_diff(3000) < 150, "{}", time_in(&timeline, "seldom"));
        assert_eq!(time_in(&timeline, "seldom") + time_in(&timeline, "often"), 10_000);
    }

    #[test]
    fn thinning_leaves_a_long_piece_and_a_long_gap_where_they_were() {
        let pieces = mixed(0..1000).chain([piece(1000..1500, "read")]).chain(mixed(2000..3000));
        let mut timeline: Timeline<_> = pieces.collect();
        timeline.thin(50);
        let middle: Vec<_> = timeline.within(&(ms(1000)..ms(2000))).collect();
        assert_eq!(middle, [Piece { span: ms(1000)..ms(1500), what: &"read" }]);
    }

    #[test]
    fn compacting_moves_no_time_into_another_call() {
        let inner = (5003..10_000).map(|at| piece(at..at + 1, ["a", "b"][at as usize % 2]));
        let mut timeline: Timeline<_> = mixed(0..5003).chain(inner).collect();
        timeline.compact(&[ms(0), ms(5003), ms(9990)]);
        assert!(!timeline.is_too_long());
        assert_eq!(time_in(&timeline, "a") + time_in(&timeline, "b"), 4997);
    }
}
