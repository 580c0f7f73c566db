//! What a usual call of a function spends in each callee: the mean over its calls that are not outliers.

use slowcall_record::explanation::{Section, sections};
use slowcall_record::layout::Node;
use slowcall_record::{OUTLIER_FACTOR, Offset, Recorder, histogram};

use crate::copy::Kept;
use crate::figures::{Children, Figures};

/// Sums over the usual calls of one function.
pub(crate) struct Usual {
    calls: u64,
    children: Children,
    /// The median ticks of a call, if that is what its cost is.
    median: Option<u64>,
}

impl Usual {
    /// The calls to compare `kept` with, which leave it out too.
    pub fn beside(kept: &Kept, figures: &Figures, recorder: &Recorder) -> Self {
        let median = histogram::median(figures.histogram.iter().map(|(&bucket, &count)| (bucket, count)));
        let is_wall_time = kept.cost == kept.elapsed && figures.idle_total == 0 && figures.sampled_total == 0;
        let mut usual = Self {
            calls: figures.timed(),
            children: figures.children.clone(),
            median: median.filter(|_| is_wall_time),
        };
        // Of a function with few calls, the recorder sets most apart for want of a median. The worst list does better.
        let trusts_recorder = figures.outliers <= usual.calls / 2;
        if trusts_recorder {
            usual.calls -= figures.outliers;
            for (&function, &(calls, total)) in &figures.outliers_children {
                usual.subtract(function, calls, total);
            }
        }
        let outlier_cost = median.unwrap_or(0).saturating_mul(OUTLIER_FACTOR);
        let is_same = |other: &Kept| other.owner == kept.owner && other.start == kept.start;
        let outliers = figures.worst.iter().filter(|other| other.cost > outlier_cost && !is_same(other));
        for other in outliers.chain([kept]).filter(|other| !(trusts_recorder && other.is_set_apart)) {
            usual.leave_out(other, recorder);
        }
        usual
    }

    fn subtract(&mut self, function: Offset, calls: u64, total: u64) {
        if let Some(sums) = self.children.get_mut(&function) {
            *sums = (sums.0.saturating_sub(calls), sums.1.saturating_sub(total));
        }
    }

    fn leave_out(&mut self, kept: &Kept, recorder: &Recorder) {
        let Some((_, words)) = sections(&kept.explanation).find(|&(section, _)| section == Section::Children) else {
            return;
        };
        self.calls = self.calls.saturating_sub(1);
        for &[node, calls, total] in words.as_chunks().0 {
            self.subtract(recorder.region.at::<Node>(node as Offset).function(), calls, total);
        }
    }

    /// How often a usual call calls `function`, and for how many ticks in all.
    pub fn of(&self, function: Offset) -> (f64, u64) {
        let (calls, total) = self.children.get(&function).copied().unwrap_or_default();
        let usual_calls = self.calls.max(1);
        let mean = total / usual_calls;
        // A long warm-up passes for usual while it lasts. A callee's time can't usually exceed its caller's, though.
        let bound = self.median.filter(|median| mean > median.saturating_mul(OUTLIER_FACTOR));
        (calls as f64 / usual_calls as f64, bound.unwrap_or(mean))
    }
}
