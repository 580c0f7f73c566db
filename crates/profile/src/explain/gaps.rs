//! Between which steps a span's time lay, and what is proven of it.

use std::cmp::Reverse;

use crate::model::Gap;
use crate::units;

/// A gap is named if it has this fraction of the span.
const LEAST_SHARE: u64 = 4;
/// A state is mentioned if it has this fraction of the gap.
const LEAST_STATE_SHARE: u64 = 10;
/// More than slowcall ever writes.
const MOST_GAPS: usize = 64;

/// What most of a gap is proven to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mostly {
    Waiting,
    Running,
    Unknown,
}

impl Mostly {
    pub(super) fn of(gap: &Gap) -> Self {
        if gap.waiting > gap.duration / 2 {
            Self::Waiting
        } else if gap.running > gap.duration / 2 {
            Self::Running
        } else {
            Self::Unknown
        }
    }

    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Unknown => "",
        }
    }
}

/// The gaps that account for a span, the longest first. Those between the same steps are added up.
pub(super) fn longest(gaps: &[Gap], cost: u64) -> Vec<Gap> {
    let mut sums = Vec::<Gap>::new();
    for gap in gaps.iter().take(MOST_GAPS) {
        match sums.iter_mut().find(|sum| (&sum.from, &sum.to) == (&gap.from, &gap.to)) {
            Some(sum) => {
                sum.duration = sum.duration.saturating_add(gap.duration);
                sum.running = sum.running.saturating_add(gap.running);
                sum.waiting = sum.waiting.saturating_add(gap.waiting);
            }
            None => sums.push(gap.clone()),
        }
    }
    sums.sort_by_key(|gap| Reverse(gap.duration));
    sums.retain(|gap| gap.duration >= cost / LEAST_SHARE);
    sums
}

/// A gap with its figures.
pub(super) fn timed(gap: &Gap) -> String {
    let time = units::time(gap.duration);
    let place = format!("between {} and {}", gap.from, gap.to);
    let slight = gap.duration / LEAST_STATE_SHARE;
    let states = [(gap.waiting, "waiting"), (gap.running, "running")];
    if let Some((_, state)) = states.iter().find(|(time, _)| *time > 0 && *time >= gap.duration - slight) {
        return format!("{time} {state} {place}");
    }
    let proven = states.iter().filter(|(time, _)| *time > slight);
    let parts: Vec<_> = proven.map(|(time, state)| format!("{} {state}", units::time(*time))).collect();
    if parts.is_empty() {
        format!("{time} {place}")
    } else {
        format!("{time} {place}, at least {}", parts.join(" and "))
    }
}

/// A gap without figures, for all the spans that share it.
pub(super) fn untimed(from: &str, to: &str, mostly: Mostly) -> String {
    format!("{} between {from} and {to}", mostly.word()).trim_start().to_owned()
}

/// Where an open span is.
pub(super) fn open(gap: &Gap) -> String {
    format!("no step for {}, since {}", units::time(gap.duration), gap.from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap(from: &str, milliseconds: u64, waiting: u64) -> Gap {
        let [duration, waiting] = [milliseconds, waiting].map(|time| time * 1_000_000);
        Gap { from: from.to_owned(), to: "reply".to_owned(), duration, waiting, ..Gap::default() }
    }

    #[test]
    fn a_gap_is_called_waiting_only_as_far_as_that_is_proven() {
        assert_eq!(timed(&gap("ask", 100, 99)), "100 ms waiting between ask and reply");
        assert_eq!(timed(&gap("ask", 300, 120)), "300 ms between ask and reply, at least 120 ms waiting");
        assert_eq!(timed(&gap("ask", 100, 0)), "100 ms between ask and reply");
    }

    #[test]
    fn gaps_between_the_same_steps_count_together() {
        let gaps = [gap("ask", 30, 0), gap("parse", 40, 0), gap("ask", 30, 0), gap("log", 1, 0)];
        assert_eq!(longest(&gaps, 101_000_000), [gap("ask", 60, 0), gap("parse", 40, 0)]);
    }
}
