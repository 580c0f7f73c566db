//! Whether the tail beyond p99 differs by more than noise.
//!
//! Out there a busy machine alone moves a percentile a thousandfold, so confidence intervals prove nothing. The calls
//! above a cost are counted instead. One run must have more of them than the other by more than chance, and by more
//! than interrupts and preemptions could add.

use super::significance::CONFIDENCE;
use crate::model::{CostKind, Function, Os, WorstCall};

#[derive(Clone, Copy)]
pub(super) struct TailPercentile {
    pub(super) name: &'static str,
    pub(super) fraction: f64,
}

/// The one that is shown whenever any tail has shifted.
pub(super) const P999: TailPercentile = TailPercentile { name: "p99.9", fraction: 0.999 };

/// In order of preference. The commoner ones show a shift when preemptions fill p99.9 in both runs.
pub(super) const TAIL_PERCENTILES: [TailPercentile; 5] = [
    P999,
    TailPercentile { name: "p99.5", fraction: 0.995 },
    TailPercentile { name: "p99.8", fraction: 0.998 },
    TailPercentile { name: "p99.99", fraction: 0.9999 },
    TailPercentile { name: "p99.999", fraction: 0.99999 },
];

/// The least ratio of a percentile that is a shift.
const LEAST_RATIO: u64 = 5;
/// A call of the other run that cost within this factor of a threshold counts as reaching it, to allow for drift.
pub(super) const DRIFT: u64 = 3;
/// Ten slow calls in one run and none in the other is a chance of one in a thousand.
const FEWEST_SLOW_CALLS: f64 = 10.0;
/// Short disturbances, such as interrupts and cold caches, are taken to add at most this share to a function's time.
const DISTURBED_SHARE: f64 = 0.1;
/// A thread is taken to run for this many nanoseconds between preemptions, however long those last.
const TIME_SLICE: f64 = 2e6;
/// In nanoseconds. A shorter delay on the CPU may be an interrupt, which the system counts as the thread's own time.
const LONG_INTERRUPT: f64 = 100e3;
/// A hypervisor may hide this share of stolen time in a thread's CPU time.
const HIDDEN_STEAL_SHARE: f64 = 0.01;
/// In nanoseconds. A shorter wait may be that of a woken thread for a CPU.
const LONG_WAKE_UP: u64 = 50_000_000;
/// Without the system's figures, slow calls are put down to the program if they are this large a share of all calls.
const COMMON_SHARE: f64 = 0.002;
const CYCLES_PER_NANOSECOND: f64 = 3.0;

/// The percentile that shows how the tail has grown or shrunk, if it has.
pub(super) fn shifted(old: &Function, new: &Function) -> Option<TailPercentile> {
    let grown = Tails { lighter: old, heavier: new };
    let shrunk = Tails { lighter: new, heavier: old };
    TAIL_PERCENTILES.into_iter().find(|at| grown.differ_at(at.fraction) || shrunk.differ_at(at.fraction))
}

/// One function in two runs, of which the first is supposed to have the lighter tail.
struct Tails<'a> {
    lighter: &'a Function,
    heavier: &'a Function,
}

impl Tails<'_> {
    fn differ_at(&self, fraction: f64) -> bool {
        let (Some(low), Some(high)) = (self.lighter.percentile(fraction), self.heavier.percentile(fraction)) else {
            return false;
        };
        let fewest_calls = self.lighter.histogram.count().min(self.heavier.histogram.count());
        if high < low.saturating_mul(LEAST_RATIO) || (fewest_calls as f64 * (1.0 - fraction)).round() < 1.0 {
            return false;
        }
        let costs = self.heavier.histogram.buckets().iter().map(|bucket| bucket.low);
        costs.filter(|&cost| cost > low && cost <= high).any(|threshold| self.differ_above(threshold))
    }

    fn differ_above(&self, threshold: u64) -> bool {
        let heavier = Count::above(self.heavier, threshold);
        let lighter = Count::above(self.lighter, threshold.div_ceil(DRIFT));
        let added = heavier.slow - lighter.share() * heavier.all;
        if added < FEWEST_SLOW_CALLS || heavier.share() < 2.0 * lighter.share() {
            return false;
        }
        let noise = self.most_from_noise(threshold, added / heavier.all);
        deviations(heavier, lighter) >= CONFIDENCE && added > noise + CONFIDENCE * noise.sqrt()
    }

    /// How many calls the machine alone could have raised to the threshold. It strikes in proportion to time.
    fn most_from_noise(&self, threshold: u64, added_share: f64) -> f64 {
        let per_nanosecond = match self.heavier.unit.as_str() {
            "ns" => 1.0,
            "cycles" => CYCLES_PER_NANOSECOND,
            _ => return 0.0,
        };
        let usual_buckets = self.heavier.histogram.buckets().iter().filter(|bucket| bucket.low < threshold);
        let usual_cost: f64 = usual_buckets.map(|bucket| bucket.count as f64 * bucket.low as f64).sum();
        let exposure = usual_cost / per_nanosecond;
        let delay = threshold as f64 / per_nanosecond;

        let disturbances = exposure * DISTURBED_SHARE / delay;
        let has_system_figures = self.heavier.worst.iter().any(|call| call.os.is_some());
        if delay >= LONG_INTERRUPT && self.worst_calls_blame_program(threshold) {
            exposure * HIDDEN_STEAL_SHARE / delay
        } else if !has_system_figures && added_share >= COMMON_SHARE {
            disturbances
        } else {
            disturbances.max(exposure / TIME_SLICE)
        }
    }

    /// Whether most worst calls of the heavier run reached the threshold by their own doing, and those of the lighter
    /// run did not.
    fn worst_calls_blame_program(&self, threshold: u64) -> bool {
        let waited_before = self.lighter.worst.iter().filter_map(|call| call.os).any(|os| os.voluntary_switches > 0);
        let mostly_reach = |function: &Function, cost: u64| {
            let known: Vec<_> =
                function.worst.iter().filter_map(|call| own_cost(function, call, waited_before)).collect();
            2 * known.iter().filter(|&&own| own >= cost).count() > known.len()
        };
        mostly_reach(self.heavier, threshold) && !mostly_reach(self.lighter, threshold.div_ceil(DRIFT))
    }
}

/// The part of a call's cost that the scheduler can't have caused. `None` without the system's figures.
fn own_cost(function: &Function, call: &WorstCall, waiting_is_usual: bool) -> Option<u64> {
    if function.cost_kind() != CostKind::WallTime {
        return Some(call.cost);
    }
    let os = call.os?;
    let active = call.wall(function)?.saturating_sub(call.idle);
    if only_waited(os) && (!waiting_is_usual || active >= LONG_WAKE_UP) {
        return Some(call.cost);
    }
    Some((call.cost as f64 * os.cpu.min(active) as f64 / active as f64) as u64)
}

fn only_waited(os: Os) -> bool {
    os.voluntary_switches > 0 && os.involuntary_switches == 0
}

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) slow: f64,
    pub(super) all: f64,
}

impl Count {
    fn above(function: &Function, threshold: u64) -> Self {
        let slow_buckets = function.histogram.buckets().iter().filter(|bucket| bucket.high >= threshold);
        Self { slow: slow_buckets.map(|bucket| bucket.count as f64).sum(), all: function.histogram.count() as f64 }
    }

    pub(super) fn share(self) -> f64 {
        self.slow / self.all
    }
}

/// How many standard deviations apart two rates are, by the likelihood-ratio test, which holds for small counts too.
pub(super) fn deviations(one: Count, other: Count) -> f64 {
    let pooled_share = (one.slow + other.slow) / (one.all + other.all);
    let term = |count: Count| if count.slow > 0.0 { count.slow * (count.share() / pooled_share).ln() } else { 0.0 };
    (2.0 * (term(one) + term(other))).sqrt()
}
