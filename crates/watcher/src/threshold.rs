//! When a call is late.

use std::time::Duration;

/// Unless the user says otherwise, no shorter call is late. An interrupt can take a good part of this.
pub const FLOOR: Duration = Duration::from_micros(100);
/// With fewer calls than this, a median is still likely to move.
pub const SETTLED_CALLS: u64 = 32;

/// The least threshold of a function, or with `is_loop` of a loop.
pub fn least(is_loop: bool) -> Duration {
    if is_loop { slowcall_record::SHORTEST_STALL } else { FLOOR }
}

/// Three medians for a short function, falling to one and a half for a long one.
pub fn for_median(median: Duration) -> Duration {
    const ALWAYS_NOTICEABLE: Duration = Duration::from_millis(2);
    let margin = median.saturating_mul(2).min(ALWAYS_NOTICEABLE.max(median / 2));
    median.saturating_add(margin.max(FLOOR))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_follows_the_median() {
        let thresholds = [5, 100, 2000, 50_000].map(|median| for_median(Duration::from_micros(median)).as_micros());
        assert_eq!(thresholds, [105, 300, 4000, 75_000]);
    }
}
