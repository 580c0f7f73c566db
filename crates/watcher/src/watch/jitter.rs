//! Keeps the looks out of step with the program.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

const MOST_JITTER: Duration = Duration::from_micros(250);

/// About as long as `pause`, and as long on average. With even pauses, a loop whose period divides theirs is always
/// found at the same line.
pub fn jittered(pause: Duration) -> Duration {
    let jitter = MOST_JITTER.min(pause / 4);
    let share = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
    pause - jitter + (2 * jitter).mul_f64(share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_spread_around_their_length() {
        let pauses = [Duration::from_millis(1); 1000].map(|pause| jittered(pause).as_micros());
        assert!(pauses.iter().all(|pause| (750..=1250).contains(pause)));
        assert!(pauses.iter().any(|&pause| pause < 850));
        assert!(pauses.iter().any(|&pause| pause > 1150));
    }
}
