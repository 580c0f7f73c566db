//! Whether the calls of a cause come at a regular period.

use crate::model::Cause;

/// Four gaps of random arrivals are this regular about once in a thousand.
const FEWEST_GAPS: usize = 4;
/// A gap may be off by this fraction of the period.
const TOLERANCE: u64 = 10;
/// A beat is missed where no call was there to be delayed. A gap may span this many.
const MOST_BEATS: u64 = 3;

/// The period, if every call's time is known and all keep to it.
///
/// A wait for something periodic begins whenever a call happens to come, and ends on the beat. So either end will do.
pub(crate) fn of(cause: &Cause) -> Option<u64> {
    if cause.moments.len() as u64 != cause.calls {
        return None;
    }
    let mut calls: Vec<_> =
        cause.moments.iter().map(|call| (call.started, call.started.saturating_add(call.cost))).collect();
    calls.sort_unstable();
    // Calls that overlap were held up by one event.
    let mut events: Vec<(u64, u64)> = Vec::new();
    for (start, end) in calls {
        match events.last_mut() {
            Some((_, last_end)) if start <= *last_end => *last_end = end.max(*last_end),
            _ => events.push((start, end)),
        }
    }
    let length = median(events.iter().map(|(start, end)| end - start).collect())?;
    let (starts, ends): (Vec<_>, Vec<_>) = events.into_iter().unzip();
    // Slow calls that merely follow one another are regular too.
    beat(&starts).or_else(|| beat(&ends)).filter(|&period| period / 3 * 2 >= length)
}

fn beat(times: &[u64]) -> Option<u64> {
    let gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let period = median(gaps.clone())?;
    let spans = |gap: u64, beats: u64| gap.abs_diff(period.saturating_mul(beats)) <= period / TOLERANCE;
    let single = gaps.iter().filter(|&&gap| spans(gap, 1)).count();
    let is_on_beat = |&gap: &u64| (1..=MOST_BEATS).any(|beats| spans(gap, beats));
    (single >= FEWEST_GAPS && single * 4 >= gaps.len() * 3 && gaps.iter().all(is_on_beat)).then_some(period)
}

fn median(mut figures: Vec<u64>) -> Option<u64> {
    figures.sort_unstable();
    figures.get(figures.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Moment;

    fn cause(starts: &[u64], cost: u64) -> Cause {
        let moments = starts.iter().map(|&started| Moment { started, cost, ..Moment::default() }).collect();
        Cause { calls: starts.len() as u64, moments, ..Cause::default() }
    }

    #[test]
    fn five_calls_on_a_beat_prove_it() {
        assert_eq!(of(&cause(&[0, 1010, 1990, 2990, 3990], 50)), Some(1000));
    }

    #[test]
    fn four_calls_do_not() {
        assert_eq!(of(&cause(&[0, 1000, 2000, 3000], 50)), None);
    }

    #[test]
    fn one_call_off_the_beat_disproves_it() {
        assert_eq!(of(&cause(&[0, 1000, 2000, 3000, 4000, 5000, 5400], 50)), None);
    }

    #[test]
    fn a_beat_may_be_missed() {
        assert_eq!(of(&cause(&[0, 1000, 2000, 4000, 5000, 6000], 50)), Some(1000));
    }

    #[test]
    fn calls_that_wait_together_are_one_event() {
        assert_eq!(of(&cause(&[0, 10, 1000, 1020, 2000, 3000, 3005, 4000], 50)), Some(1000));
    }

    #[test]
    fn calls_that_follow_one_another_have_no_period() {
        assert_eq!(of(&cause(&[0, 1000, 2000, 3000, 4000], 990)), None);
    }

    #[test]
    fn some_of_the_calls_prove_nothing() {
        assert_eq!(of(&Cause { calls: 9, ..cause(&[0, 1000, 2000, 3000, 4000], 50) }), None);
    }

    #[test]
    fn random_arrivals_seldom_pass_for_regular() {
        let mut state = 1_u64;
        let mut gap = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (-1e6 * ((state >> 11) as f64 / (1_u64 << 53) as f64).ln()) as u64
        };
        let mut arrivals = || Vec::from_iter(std::iter::successors(Some(0), |time| Some(time + gap())).take(5));
        assert!((0..10_000).filter(|_| of(&cause(&arrivals(), 1)).is_some()).count() < 30);
    }
}
