//! What a slow call's thread was doing: running, waiting, or kept from running.
//!
//! The system gives one time, that on the CPU, and counts of events. A count is named only if that many events could
//! have taken the time.

use std::cmp::Reverse;

use super::cause::{Activity, State};
use super::delay::Delay;
use crate::model::{Os, WorstCall};

/// The CPU time of a page fault on a virtual machine, roughly.
const FAULT_CPU_TIME: u64 = 2_000;
/// Any call may meet a few page faults.
const FEWEST_FAULTS: u64 = 8;
/// A generous wait for a page from solid-state storage.
const USUAL_PAGE_IN: u64 = 1_000_000;
/// The wait for a page from a spinning disk.
const SLOW_PAGE_IN: u64 = 10_000_000;
/// How long a preempted thread stays off a busy CPU: a few time slices.
const USUAL_PREEMPTION: u64 = 10_000_000;

/// The activities that account for the delay, longest first. `blocking_times` are those in known blocking calls.
pub(super) fn all(call: &WorstCall, delay: Delay, blocking_times: impl Iterator<Item = u64>) -> Vec<Activity> {
    // An async call shares its thread with others, so the thread's figures are not the call's own.
    if let Some(busy) = call.busy {
        let busy = busy.min(delay.active);
        let polled = Activity { state: State::Busy { polls: call.polls }, time: busy };
        let suspended = Activity { state: State::BetweenPolls { busy, polls: call.polls }, time: delay.active - busy };
        return choose(polled, suspended, delay);
    }
    let Some(os) = call.os else { return Vec::new() };
    let mut running = on_cpu(os, delay);
    let in_kernel = call.inside.as_ref().map_or(0, |inside| inside.in_kernel);
    if running.state == State::Running && in_kernel > running.time / 2 {
        running.state = State::InKernel;
    }
    let time = delay.active - running.time;
    let is_in_blocking_call = blocking_times.fold(0, u64::saturating_add) >= time / 3 * 2;
    choose(running, Activity { state: off_cpu(os, time, is_in_blocking_call), time }, delay)
}

/// For a cost in CPU time, which no wait or preemption adds to.
pub(super) fn on_cpu_only(call: &WorstCall, delay: Delay) -> Vec<Activity> {
    call.os.map(|os| on_cpu(os, delay)).filter(|&running| is_notable(running, delay)).into_iter().collect()
}

/// How a usual call divides its time is unknown. So one activity stands alone only if the other is too short to hold
/// much of the excess.
fn choose(working: Activity, away: Activity, delay: Delay) -> Vec<Activity> {
    let minor_share = delay.excess / 3;
    if away.time <= minor_share {
        return if is_notable(working, delay) { vec![working] } else { Vec::new() };
    }
    // Long work on a busy machine is preempted again and again, but the work is what invites that.
    let invites_preemption =
        !away.state.is_waiting() && working.time >= delay.excess / 20 && is_notable(working, delay);
    if working.time <= minor_share && !invites_preemption {
        return vec![away];
    }
    let mut both = vec![working, away];
    both.sort_by_key(|activity| Reverse(activity.time));
    both
}

fn is_notable(working: Activity, delay: Delay) -> bool {
    matches!(working.state, State::Faulting { .. }) || delay.is_beyond_noise(working.time)
}

fn on_cpu(os: Os, delay: Delay) -> Activity {
    let time = os.cpu.min(delay.active);
    let faults = os.minor_faults.saturating_add(os.major_faults);
    let fault_time = faults.saturating_mul(FAULT_CPU_TIME);
    let state = if faults < FEWEST_FAULTS || fault_time < time / 10 {
        State::Running
    } else if fault_time < time / 2 {
        State::RunningWithFaults { faults }
    } else {
        State::Faulting { faults }
    };
    Activity { state, time }
}

fn off_cpu(os: Os, time: u64, is_in_blocking_call: bool) -> State {
    let waits = os.voluntary_switches;
    let preemptions = os.involuntary_switches;
    let faults = os.major_faults;
    if waits == 0 {
        return if preemptions == 0 { State::Stolen } else { State::Preempted { preemptions } };
    }
    if is_in_blocking_call {
        return State::Waiting;
    }
    // A page that must be read puts the thread to sleep once. Any further wait might be the long one.
    if waits == faults && preemptions == 0 && time <= faults.saturating_mul(SLOW_PAGE_IN) {
        return State::PagingIn { faults };
    }
    let faults_matter = faults >= waits.div_ceil(2) && time <= faults.saturating_mul(USUAL_PAGE_IN);
    let preemptions_matter = preemptions.saturating_mul(USUAL_PREEMPTION) >= time / 2;
    if faults_matter || preemptions_matter {
        return State::OffCpu {
            waits,
            preemptions: if preemptions_matter { preemptions } else { 0 },
            major_faults: if faults_matter { faults } else { 0 },
        };
    }
    if preemptions == 0 { State::Waiting } else { State::ProbablyWaiting }
}
