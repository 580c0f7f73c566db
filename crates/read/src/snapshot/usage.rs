//! Works out what a call used of the machine, from readings a little before and after it.
//!
//! The readings also cover the *margins* between them and the call. What may have happened there is not the call's.
//! A short call's margins are *wide*, over a tenth of it, and then only what can't have fitted in them counts.

use slowcall_profile::Os;
use slowcall_record::{Ticks, UsageReading};

use crate::time::{Nanoseconds, Timebase};

/// No wait fits in less time than this.
const SHORTEST_WAIT: Nanoseconds = Nanoseconds(5_000);
/// No page fault fits in less time than this.
const SHORTEST_FAULT: Nanoseconds = Nanoseconds(250);
/// So many page faults hardly matter to any call.
const FEW_FAULTS: u64 = 8;
/// A figure is given if it is right to within this fraction.
const TOLERANCE: u64 = 10;

/// A call between two readings.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window {
    elapsed: Nanoseconds,
    margin_before: Nanoseconds,
    margin_after: Nanoseconds,
    /// The part of `margin_before` that the thread's usual work accounts for.
    routine: Nanoseconds,
    /// The least CPU time between the readings.
    least_cpu: Nanoseconds,
    most_cpu: Nanoseconds,
    /// For how long the thread is taken to have run, at the first reading, since the kernel last counted its time.
    lag_before: Nanoseconds,
    waits: u64,
    preemptions: u64,
    minor_faults: u64,
    major_faults: u64,
    waits_briefly: bool,
    recent_faults: u64,
}

impl Window {
    /// `start` and `end` are the call's.
    pub fn new([before, after]: [UsageReading; 2], start: Ticks, end: Ticks, timebase: &Timebase) -> Self {
        let nanoseconds = |ticks| timebase.to_nanoseconds(ticks);
        let counted = Nanoseconds(after.usage.cpu.saturating_sub(before.usage.cpu));
        let cpu = |lag_after, lag_before| {
            counted.saturating_add(nanoseconds(lag_after)).saturating_sub(nanoseconds(lag_before))
        };
        Self {
            elapsed: nanoseconds(end.saturating_sub(start)),
            margin_before: nanoseconds(start.saturating_sub(before.at)),
            margin_after: nanoseconds(after.at.saturating_sub(end)),
            routine: nanoseconds(before.routine),
            least_cpu: cpu(after.least_lag, before.most_lag),
            most_cpu: cpu(after.most_lag, before.least_lag),
            lag_before: nanoseconds(before.least_lag),
            waits: after.usage.waits.saturating_sub(before.usage.waits),
            preemptions: after.usage.preemptions.saturating_sub(before.usage.preemptions),
            minor_faults: after.usage.minor_faults.saturating_sub(before.usage.minor_faults),
            major_faults: after.usage.major_faults.saturating_sub(before.usage.major_faults),
            waits_briefly: before.waits_briefly,
            recent_faults: before.recent_faults,
        }
    }

    /// The call's own figures, unless they can't be told from those of the margins.
    pub fn figures(&self) -> Option<Os> {
        if !self.owns_switches() || self.hides_faults() {
            return None;
        }
        let mut os = Os::default();
        os.cpu = self.cpu()?.0;
        os.voluntary_switches = self.waits;
        os.involuntary_switches = if self.is_wide() && self.may_have_run_throughout() { 0 } else { self.preemptions };
        os.minor_faults = self.own_minor_faults();
        os.major_faults = self.major_faults;
        Some(os)
    }

    fn margins(&self) -> Nanoseconds {
        self.margin_before.saturating_add(self.margin_after)
    }

    fn is_wide(&self) -> bool {
        self.margin_before > self.elapsed / TOLERANCE
    }

    fn switches(&self) -> u64 {
        self.waits.saturating_add(self.preemptions)
    }

    /// For how long the call was certainly off the CPU.
    fn least_time_off(&self) -> Nanoseconds {
        self.elapsed.saturating_sub(self.most_cpu)
    }

    fn may_have_run_throughout(&self) -> bool {
        self.least_time_off() == Nanoseconds::ZERO
    }

    fn cpu(&self) -> Option<Nanoseconds> {
        if self.switches() == 0 {
            return Some(self.most_cpu.min(self.elapsed));
        }
        let least = self.least_cpu.saturating_sub(self.margins()).min(self.elapsed);
        let has_run_in_margins = !self.is_wide() || self.has_lone_switch_inside();
        let outside = if has_run_in_margins { self.margins() } else { Nanoseconds::ZERO };
        let most = self.most_cpu.saturating_sub(outside).min(self.elapsed);
        let error = Nanoseconds(most.0.abs_diff(least.0) / 2);
        (error <= self.elapsed / TOLERANCE).then(|| Nanoseconds(least.0.midpoint(most.0)))
    }

    fn owns_switches(&self) -> bool {
        if self.is_wide() {
            return match (self.waits, self.preemptions) {
                (0, 0) => self.owns_stolen_time(),
                // What the margins may hold of them makes the CPU time uncertain.
                (0, _) => true,
                _ => self.has_lone_switch_inside(),
            };
        }
        self.owns_waits() && self.owns_preemptions()
    }

    /// The thread ran as the call began and ended. So one absence that is too long for the margins is wholly the call's.
    fn has_lone_switch_inside(&self) -> bool {
        self.switches() == 1 && !self.may_have_run_throughout()
    }

    /// A hypervisor takes the CPU with no switch. What it took while the first reading lagged shows only in the second.
    fn owns_stolen_time(&self) -> bool {
        self.least_time_off().min(self.lag_before) <= self.elapsed / TOLERANCE
    }

    fn owns_waits(&self) -> bool {
        let most_outside = self.margin_before.fits(SHORTEST_WAIT);
        if self.waits == 0 || most_outside <= self.waits / TOLERANCE {
            return true;
        }
        if self.waits_briefly {
            // One wait in the margin is likely. Only a lone switch that took most of the call can't be that one.
            return self.switches() == 1 && self.least_time_off().0 > self.elapsed.0 / 4 * 3;
        }
        self.least_time_off() > Nanoseconds::ZERO
    }

    /// A preemption comes at any moment, so narrow margins rarely hold one. Wide ones may well be one.
    fn owns_preemptions(&self) -> bool {
        const NARROW: u64 = 100;
        self.preemptions == 0
            || self.margins() <= self.elapsed / NARROW
            || (self.margin_after <= self.elapsed / TOLERANCE && self.least_time_off() > Nanoseconds::ZERO)
    }

    /// Whether the figures would show a call as just running, when it may have taken many page faults.
    fn hides_faults(&self) -> bool {
        let has_mostly_run = self.least_time_off() < self.elapsed / 2;
        self.is_wide() && has_mostly_run && self.minor_faults > FEW_FAULTS && self.own_minor_faults() == 0
    }

    /// Faults need time, and usual work that has lately had none leaves only the time beside it. The recorder's own are
    /// in the margins too.
    fn own_minor_faults(&self) -> u64 {
        let faultless = if self.recent_faults == 0 { self.routine } else { Nanoseconds::ZERO };
        let spare = self.margin_before.saturating_sub(faultless).saturating_add(self.margin_after);
        // A few faults would not show in the pace of that work.
        let beside_routine = spare.fits(SHORTEST_FAULT).saturating_add(FEW_FAULTS);
        let most_outside = self.margins().fits(SHORTEST_FAULT).min(beside_routine);
        if self.minor_faults <= most_outside {
            return 0;
        }
        let likely_outside = self.recent_faults.min(self.margin_before.fits(SHORTEST_FAULT));
        if likely_outside <= self.minor_faults / TOLERANCE {
            return self.minor_faults;
        }
        self.minor_faults - likely_outside
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    /// A call of 10 ms whose baseline is 50 µs older, with this much CPU time between the readings.
    fn window(cpu: u64) -> Window {
        Window {
            elapsed: Nanoseconds(10 * MILLISECOND),
            margin_before: Nanoseconds(50_000),
            least_cpu: Nanoseconds(cpu),
            most_cpu: Nanoseconds(cpu),
            ..Window::default()
        }
    }

    #[test]
    fn a_wait_that_is_longer_than_the_margin_is_the_calls() {
        let os = Window { waits: 1, waits_briefly: true, ..window(MILLISECOND) }.figures().unwrap();
        assert_eq!((os.voluntary_switches, os.cpu), (1, 950_000));
    }

    #[test]
    fn a_wait_that_fits_in_the_margin_leaves_the_figures_out() {
        assert_eq!(Window { waits: 1, ..window(10 * MILLISECOND + 20_000) }.figures(), None);
    }

    #[test]
    fn a_preemption_does_not_vouch_for_a_likely_wait_in_the_margin() {
        assert_eq!(Window { waits: 1, preemptions: 1, waits_briefly: true, ..window(MILLISECOND) }.figures(), None);
    }

    #[test]
    fn a_preemption_after_the_call_leaves_the_figures_out() {
        assert_eq!(
            Window { preemptions: 1, margin_after: Nanoseconds(4 * MILLISECOND), ..window(MILLISECOND) }.figures(),
            None
        );
    }

    #[test]
    fn an_uncertain_cpu_time_leaves_the_figures_out() {
        assert_eq!(
            Window { preemptions: 1, most_cpu: Nanoseconds(5 * MILLISECOND), ..window(MILLISECOND) }.figures(),
            None
        );
    }

    #[test]
    fn faults_that_fit_in_the_margin_are_not_counted() {
        let faults = |minor_faults| Window { minor_faults, ..window(10 * MILLISECOND) }.figures().unwrap().minor_faults;
        assert_eq!([faults(40), faults(4000)], [0, 4000]);
    }

    /// A call of 300 µs whose baseline is 150 µs older, with this much CPU time between the readings.
    fn short(cpu: u64) -> Window {
        Window { elapsed: Nanoseconds(300_000), margin_before: Nanoseconds(150_000), ..window(cpu) }
    }

    #[test]
    fn a_preemption_that_is_longer_than_a_wide_margin_is_the_calls() {
        let os = Window { preemptions: 1, ..short(155_000) }.figures().unwrap();
        assert_eq!((os.involuntary_switches, os.cpu), (1, 5_000));
    }

    #[test]
    fn a_preemption_that_fits_in_a_wide_margin_leaves_the_figures_out() {
        assert_eq!(Window { preemptions: 1, ..short(310_000) }.figures(), None);
    }

    #[test]
    fn a_brief_preemption_that_fits_in_a_wide_margin_is_not_counted() {
        let os = Window { preemptions: 1, ..short(430_000) }.figures().unwrap();
        assert_eq!((os.involuntary_switches, os.cpu), (0, 290_000));
    }

    #[test]
    fn one_of_two_preemptions_may_be_in_a_wide_margin() {
        assert_eq!(Window { preemptions: 2, ..short(100_000) }.figures(), None);
    }

    #[test]
    fn time_that_may_have_been_stolen_earlier_leaves_the_figures_out() {
        assert_eq!(Window { lag_before: Nanoseconds(MILLISECOND), ..short(100_000) }.figures(), None);
    }

    #[test]
    fn faults_are_the_calls_if_the_usual_work_filled_the_margin() {
        let window = Window { minor_faults: 130, routine: Nanoseconds(145_000), ..short(450_000) };
        assert_eq!(window.figures().unwrap().minor_faults, 130);
    }

    #[test]
    fn faults_that_fit_beside_the_usual_work_leave_the_figures_out() {
        assert_eq!(Window { minor_faults: 130, routine: Nanoseconds(20_000), ..short(450_000) }.figures(), None);
    }

    #[test]
    fn usual_work_that_has_lately_had_few_faults_may_have_had_more() {
        let window = Window { minor_faults: 130, recent_faults: 5, routine: Nanoseconds(150_000), ..short(450_000) };
        assert_eq!(window.figures(), None);
    }

    #[test]
    fn the_faults_of_the_usual_work_are_not_the_calls() {
        let window = Window { minor_faults: 130, recent_faults: 140, routine: Nanoseconds(150_000), ..short(450_000) };
        assert_eq!(window.figures(), None);
    }
}
