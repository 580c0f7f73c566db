//! What a slow call's thread was doing: running, waiting, or kept from running.

use super::Delay;
use crate::{Os, WorstCall, units};

/// What a minor page fault costs on a virtual machine, roughly. It decides whether faults are worth naming.
const FAULT_TIME: u64 = 2_000;
const FEWEST_FAULTS: u64 = 8;

pub(super) struct State {
    pub(super) words: String,
    pub(super) time: u64,
    pub(super) is_waiting: bool,
    /// False where it could have struck anywhere, so that naming the place would blame innocent code.
    pub(super) depends_on_place: bool,
}

impl State {
    /// `in_blocking_call` says that most of the delay was in a function that is known to block.
    pub(super) fn of(call: &WorstCall, delay: Delay, in_blocking_call: bool) -> Option<Self> {
        // An async call shares its thread with others, so the thread's figures are not its own.
        if let Some(busy) = call.busy {
            return Self::of_async(busy, call.polls, delay);
        }
        let os = call.os?;
        let off = delay.active.saturating_sub(os.cpu);
        if off <= delay.excess / 3 {
            return Self::running(os, delay);
        }
        let preempted = format!("preempted {}", times(os.involuntary_switches));
        let by_chance = |words| Self { words, time: off, is_waiting: false, depends_on_place: false };
        let away = match (os.voluntary_switches, os.involuntary_switches) {
            (0, 0) => by_chance("off CPU with no context switch".into()),
            (0, _) => by_chance(format!("off CPU, {preempted}")),
            (waits, _) if os.major_faults >= waits.div_ceil(2) => Self::waiting(
                off,
                format!("waiting off CPU for {}", units::counted(os.major_faults, "major page fault")),
            ),
            (_, preemptions) if preemptions == 0 || in_blocking_call => Self::waiting(off, "waiting off CPU".into()),
            (waits, _) => Self::new(off, format!("off CPU (waited {}, {preempted})", times(waits))),
        };
        // Long work on a busy machine is preempted as well, but the work is the cause.
        match Self::running(os, delay) {
            Some(running) if os.cpu >= delay.excess / 10 && !away.is_waiting || os.cpu >= delay.excess / 3 => {
                Some(Self::new(os.cpu, format!("{} and {} {}", running.words, units::time(off), away.words)))
            }
            _ => Some(away),
        }
    }

    fn of_async(busy: u64, polls: Option<u64>, delay: Delay) -> Option<Self> {
        let polls = polls.map(|polls| format!(" in {}", units::counted(polls, "poll"))).unwrap_or_default();
        match delay.active.saturating_sub(busy) {
            away if away > delay.active / 2 => {
                Some(Self::waiting(away, format!("waiting between polls (busy {}{polls})", units::time(busy))))
            }
            _ => delay.is_beyond_noise(busy).then(|| Self::new(busy, format!("busy{polls}"))),
        }
    }

    fn running(os: Os, delay: Delay) -> Option<Self> {
        let faults = os.minor_faults.saturating_add(os.major_faults);
        let cpu = os.cpu.min(delay.active);
        if faults >= FEWEST_FAULTS && faults.saturating_mul(FAULT_TIME) >= cpu / 10 {
            return Some(Self::new(cpu, format!("on CPU with {}", units::counted(faults, "page fault"))));
        }
        delay.is_beyond_noise(cpu).then(|| Self::new(cpu, "running on CPU".into()))
    }

    fn new(time: u64, words: String) -> Self {
        Self { words, time, is_waiting: false, depends_on_place: true }
    }

    fn waiting(time: u64, words: String) -> Self {
        Self { is_waiting: true, ..Self::new(time, words) }
    }
}

fn times(count: u64) -> String {
    if count == 1 { "once".to_owned() } else { units::counted(count, "time") }
}
