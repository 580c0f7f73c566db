//! From ticks to nanoseconds. The clock is measured against the system's over the recording itself, so nobody waits
//! for a calibration.

use std::time::{Duration, Instant, SystemTime};

/// The shortest span that gives the clock's rate to within a part in a thousand.
const SHORTEST_SPAN: Duration = Duration::from_micros(100);

/// Whether the CPU's counter runs evenly and agrees across cores, going by whether the kernel keeps time with it.
/// `SLOWCALL_CLOCK=monotonic` overrules that.
pub fn counter_is_reliable() -> bool {
    const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    slowcall_record::clock::HAS_COUNTER
        && std::env::var_os("SLOWCALL_CLOCK").is_none_or(|clock| clock != "monotonic")
        && std::fs::read_to_string(SOURCE).is_ok_and(|source| source.trim() == "tsc")
}

/// The start of a recording, by its own clock and the system's.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    ticks: u64,
    instant: Instant,
    unix_ns: u64,
}

impl Origin {
    /// The present, with `clock` reading the ticks.
    pub fn now(clock: impl Fn() -> u64) -> Self {
        let (ticks, instant) = paired(clock);
        Self { ticks, instant, unix_ns: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64) }
    }

    /// The conversion as of now, for a clock whose rate must be measured.
    pub fn measured(&self, clock: impl Fn() -> u64) -> Timebase {
        while self.instant.elapsed() < SHORTEST_SPAN {
            std::hint::spin_loop();
        }
        let (now, instant) = paired(clock);
        let ticks = now.saturating_sub(self.ticks).max(1);
        Timebase { origin: *self, now, ns_per_tick: Some((instant - self.instant).as_nanos() as f64 / ticks as f64) }
    }

    /// How fast `clock` runs, to within a few percent, found out in a few microseconds.
    pub fn rough_ticks_per_microsecond(&self, clock: impl Fn() -> u64) -> u32 {
        while self.instant.elapsed() < SHORTEST_SPAN / 20 {
            std::hint::spin_loop();
        }
        let (now, instant) = paired(clock);
        (now.saturating_sub(self.ticks) as f64 / (instant - self.instant).as_secs_f64() / 1e6).round() as u32
    }

    /// The conversion as of `now`, for a clock that counts nanoseconds.
    pub fn exact(&self, now: u64) -> Timebase {
        Timebase { origin: *self, now, ns_per_tick: None }
    }
}

/// Reads both clocks, keeping the closest of a few tries in case the thread is interrupted between them.
fn paired(clock: impl Fn() -> u64) -> (u64, Instant) {
    let tries = [(); 4].map(|()| (clock(), Instant::now(), clock()));
    let closest = tries.into_iter().min_by_key(|&(before, _, after)| after.wrapping_sub(before));
    closest
        .map(|(before, instant, after)| (before.midpoint(after), instant))
        .unwrap_or_else(|| (clock(), Instant::now()))
}

/// Converts the ticks of one recording.
#[derive(Clone, Copy, Debug)]
pub struct Timebase {
    origin: Origin,
    now: u64,
    ns_per_tick: Option<f64>,
}

impl Timebase {
    /// The clock when this was made.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// A length of time in nanoseconds.
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        self.ns_per_tick.map_or(ticks, |rate| (ticks as f64 * rate).round() as u64)
    }

    /// A length of time in ticks.
    pub fn ticks(&self, nanoseconds: u64) -> u64 {
        self.ns_per_tick.map_or(nanoseconds, |rate| (nanoseconds as f64 / rate).round() as u64)
    }

    /// A clock reading as Unix nanoseconds.
    pub(crate) fn unix(&self, ticks: u64) -> u64 {
        self.origin.unix_ns.saturating_add(self.nanoseconds(ticks.saturating_sub(self.origin.ticks)))
    }

    pub(crate) fn started(&self) -> u64 {
        self.origin.unix_ns
    }

    pub(crate) fn duration(&self) -> u64 {
        self.nanoseconds(self.now.saturating_sub(self.origin.ticks))
    }
}
