//! What a usual call of a function spends in each callee: the mean over its calls that are not outliers.

use slowcall_record::layout::{Node, Section, sections};
use slowcall_record::{OUTLIER_FACTOR, Offset, Recorder, Ticks, histogram};

use crate::copy::{Callees, Figures, Tally, WorstCopy};

/// Sums over the usual calls of one function.
pub(super) struct Usual {
    calls: u64,
    callees: Callees,
    /// The median length of a call, if that is what its cost is.
    median: Option<Ticks>,
}

impl Usual {
    /// The calls to compare `worst` with. It is not among them itself.
    pub fn beside(worst: &WorstCopy, figures: &Figures, recorder: &Recorder) -> Self {
        let median = histogram::median(figures.histogram.iter().map(|(&bucket, &count)| (bucket, count)));
        let is_wall_time =
            worst.cost == worst.elapsed.0 && figures.idle_total == Ticks::ZERO && figures.sampled_total == 0;
        let mut usual = Self {
            calls: figures.timed(),
            callees: figures.callees.clone(),
            median: median.filter(|_| is_wall_time).map(Ticks),
        };
        // Of a function with few calls, the recorder sets most apart for want of a median. The worst list does better.
        let trusts_recorder = figures.outliers <= usual.calls / 2;
        if trusts_recorder {
            usual.calls -= figures.outliers;
            for (&function, &tally) in &figures.outliers_callees {
                usual.subtract(function, tally);
            }
        }
        let outlier_cost = median.unwrap_or(0).saturating_mul(OUTLIER_FACTOR);
        let is_same = |other: &WorstCopy| other.owner == worst.owner && other.start == worst.start;
        let outliers = figures.worst.iter().filter(|other| other.cost > outlier_cost && !is_same(other));
        for other in outliers.chain([worst]).filter(|other| !(trusts_recorder && other.is_set_apart)) {
            usual.leave_out(other, recorder);
        }
        usual
    }

    fn subtract(&mut self, function: Offset, tally: Tally) {
        if let Some(sums) = self.callees.get_mut(&function) {
            sums.subtract(tally);
        }
    }

    fn leave_out(&mut self, worst: &WorstCopy, recorder: &Recorder) {
        let Some((_, words)) = sections(&worst.explanation).find(|&(section, _)| section == Section::Children) else {
            return;
        };
        self.calls = self.calls.saturating_sub(1);
        for &[node, calls, total] in words.as_chunks().0 {
            let function = recorder.region.at::<Node>(node as Offset).function();
            self.subtract(function, Tally { calls, total: Ticks(total) });
        }
    }

    /// How often a usual call calls `function`, and for how long in all.
    pub fn of(&self, function: Offset) -> (f64, Ticks) {
        let Tally { calls, total } = self.callees.get(&function).copied().unwrap_or_default();
        let usual_calls = self.calls.max(1);
        let mean = total / usual_calls;
        // A long warm-up passes for usual while it lasts. A callee's time can't usually exceed its caller's, though.
        let bound = self.median.filter(|median| mean > median.saturating_mul(OUTLIER_FACTOR));
        (calls as f64 / usual_calls as f64, bound.unwrap_or(mean))
    }
}
