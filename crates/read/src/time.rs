//! From ticks to nanoseconds. The clock is measured against the system's over the recording itself, so nobody waits
//! for a calibration.

use std::time::{Duration, Instant, SystemTime};

use slowcall_record::{Ticks, clock};

/// The shortest time that gives the clock's rate to within a part in a thousand.
const SHORTEST_MEASUREMENT: Duration = Duration::from_micros(100);
/// A hook's own cost blurs a time by more than this.
const FINE_TICK: Nanoseconds = Nanoseconds(10);

/// Whether the CPU's counter runs evenly and agrees across cores, going by whether the kernel keeps time with it.
/// `SLOWCALL_CLOCK=monotonic` overrules that.
pub fn counter_is_reliable() -> bool {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    clock::HAS_COUNTER
        && std::env::var_os("SLOWCALL_CLOCK").is_none_or(|clock| clock != "monotonic")
        && std::fs::read_to_string(SOURCE).is_ok_and(|source| source.trim() == clock::CLOCKSOURCE)
}

/// A length of real time, or a moment as the time since the Unix epoch. A [`Timebase`] makes it from [`Ticks`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanoseconds(pub u64);

impl Nanoseconds {
    pub(crate) const ZERO: Self = Self(0);

    pub(crate) fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// How often `other` fits in it.
    pub(crate) fn fits(self, other: Self) -> u64 {
        self.0 / other.0
    }
}

impl std::ops::Div<u64> for Nanoseconds {
    type Output = Self;

    fn div(self, divisor: u64) -> Self {
        Self(self.0 / divisor)
    }
}

/// The start of a recording, by its own clock and the system's. Each `clock` below gives the former's raw reading.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    ticks: Ticks,
    instant: Instant,
    unix: Nanoseconds,
}

impl Origin {
    /// The present.
    pub fn now(clock: impl Fn() -> u64) -> Self {
        let (ticks, instant) = read_both(clock);
        let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { ticks, instant, unix: Nanoseconds(unix.as_nanos() as u64) }
    }

    /// The conversion as of now, for a clock whose rate must be measured.
    pub fn measured(&self, clock: impl Fn() -> u64) -> Timebase {
        let (now, passed) = self.read_after(SHORTEST_MEASUREMENT, &clock);
        let ticks = now.saturating_sub(self.ticks).0.max(1);
        Timebase {
            origin: *self,
            now,
            ns_per_tick: Some(passed.as_nanos() as f64 / ticks as f64),
            step: step_of(clock),
        }
    }

    /// How fast `clock` runs, to within a few percent, found out in a few microseconds.
    pub fn rough_ticks_per_microsecond(&self, clock: impl Fn() -> u64) -> u32 {
        let (now, passed) = self.read_after(SHORTEST_MEASUREMENT / 20, clock);
        (now.saturating_sub(self.ticks).0 as f64 / passed.as_secs_f64() / 1e6).round() as u32
    }

    /// The conversion as of the reading `now`, for a clock that counts nanoseconds.
    pub fn exact(&self, now: u64) -> Timebase {
        Timebase { origin: *self, now: Ticks(now), ns_per_tick: None, step: Ticks(1) }
    }

    /// The clock and the time since the origin, once that is at least `least`.
    fn read_after(&self, least: Duration, clock: impl Fn() -> u64) -> (Ticks, Duration) {
        while self.instant.elapsed() < least {
            std::hint::spin_loop();
        }
        let (now, instant) = read_both(clock);
        (now, instant - self.instant)
    }
}

/// Reads both clocks, keeping the closest of a few tries in case the thread is interrupted between them.
fn read_both(clock: impl Fn() -> u64) -> (Ticks, Instant) {
    let tries = [(); 4].map(|()| (clock(), Instant::now(), clock()));
    let closest = tries.into_iter().min_by_key(|&(before, _, after)| after.wrapping_sub(before));
    let (before, instant, after) = closest.unwrap_or(tries[0]);
    (Ticks(before.midpoint(after)), instant)
}

/// How far `clock` moves at a time. A counter may claim a gigahertz and yet add 40 every 40 ns, which shows as readings
/// that repeat.
fn step_of(clock: impl Fn() -> u64) -> Ticks {
    let readings = [(); 64].map(|()| clock());
    let moves = readings.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
    let stands_still = moves.clone().any(|moved| moved == 0);
    Ticks(moves.filter(|&moved| moved > 0 && stands_still).min().unwrap_or(1))
}

/// Converts the ticks of one recording.
#[derive(Clone, Copy, Debug)]
pub struct Timebase {
    origin: Origin,
    now: Ticks,
    /// `None` for a clock that counts nanoseconds, whose figures stay exact.
    ns_per_tick: Option<f64>,
    step: Ticks,
}

impl Timebase {
    /// The clock when this was made.
    pub(crate) fn now(&self) -> Ticks {
        self.now
    }

    /// The time from one change of the clock to the next, if that is long enough to matter.
    pub(crate) fn coarse_tick(&self) -> Option<Nanoseconds> {
        Some(self.to_nanoseconds(self.step)).filter(|&tick| tick > FINE_TICK)
    }

    /// Converts a length of time.
    pub fn to_nanoseconds(&self, ticks: Ticks) -> Nanoseconds {
        Nanoseconds(self.ns_per_tick.map_or(ticks.0, |rate| (ticks.0 as f64 * rate).round() as u64))
    }

    /// Converts a length of time back.
    pub fn to_ticks(&self, time: Nanoseconds) -> Ticks {
        Ticks(self.ns_per_tick.map_or(time.0, |rate| (time.0 as f64 / rate).round() as u64))
    }

    /// A length of time as the plain number of nanoseconds that a profile holds.
    pub fn nanoseconds(&self, ticks: Ticks) -> u64 {
        self.to_nanoseconds(ticks).0
    }

    /// How far the clock's raw reading moves in this many nanoseconds.
    pub fn ticks(&self, nanoseconds: u64) -> u64 {
        self.to_ticks(Nanoseconds(nanoseconds)).0
    }

    /// A moment as Unix time.
    pub fn unix(&self, moment: Ticks) -> Nanoseconds {
        self.origin.unix.saturating_add(self.to_nanoseconds(moment.saturating_sub(self.origin.ticks)))
    }

    /// The inverse of [`Timebase::unix`], to within a nanosecond.
    pub fn moment(&self, unix: Nanoseconds) -> Ticks {
        self.origin.ticks.saturating_add(self.to_ticks(unix.saturating_sub(self.origin.unix)))
    }

    pub(crate) fn started(&self) -> Nanoseconds {
        self.origin.unix
    }

    pub(crate) fn duration(&self) -> Nanoseconds {
        self.to_nanoseconds(self.now.saturating_sub(self.origin.ticks))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timebase(ns_per_tick: Option<f64>) -> Timebase {
        let origin = Origin { ticks: Ticks(100), instant: Instant::now(), unix: Nanoseconds(5000) };
        Timebase { origin, now: Ticks(400), ns_per_tick, step: Ticks(1) }
    }

    #[test]
    fn a_clock_that_counts_nanoseconds_loses_no_digit() {
        assert_eq!(timebase(None).to_nanoseconds(Ticks(u64::MAX - 1)), Nanoseconds(u64::MAX - 1));
    }

    #[test]
    fn a_step_is_known_from_readings_that_repeat() {
        let readings = std::cell::Cell::new(0);
        let nanoseconds = || readings.replace(readings.get() + 15);
        assert_eq!(step_of(|| nanoseconds() / 40 * 40), Ticks(40));
        assert_eq!(step_of(nanoseconds), Ticks(1));
    }

    #[test]
    fn only_a_slow_counter_has_a_coarse_tick() {
        assert_eq!([0.4, 40.0].map(|rate| timebase(Some(rate)).coarse_tick()), [None, Some(Nanoseconds(40))]);
    }

    #[test]
    fn a_moment_counts_from_the_origin() {
        assert_eq!(timebase(Some(0.5)).unix(Ticks(300)), Nanoseconds(5100));
    }

    #[test]
    fn nanoseconds_convert_back_to_ticks() {
        assert_eq!(timebase(Some(0.5)).to_ticks(Nanoseconds(100)), Ticks(200));
    }
}
