//! Sets the callees of a function's outliers apart, so that the reader can tell what a usual call spends in each.

use super::writer::Writer;
use crate::layout::{Call, Stats, histogram};

/// A call is an outlier if it costs more than this many times its function's median.
pub const OUTLIER_FACTOR: u64 = 3;
/// Until a function has had this many calls, each long one is taken for an outlier. First calls often are.
const FEWEST_FOR_MEDIAN: u64 = 5;

impl Writer<'_> {
    /// Says whether a long call that has just closed is an outlier, and if so sets its callees' figures apart.
    #[inline(always)]
    pub(super) fn set_apart(&self, call: &Call, stats: &Stats, cost: u64) -> bool {
        match stats.next_median.get().checked_sub(1) {
            Some(calls) => stats.next_median.set(calls),
            None => update_median(stats),
        }
        let is_outlier = cost > stats.outlier_cost.get();
        if is_outlier {
            stats.outliers.add(1);
            self.set_children_apart(call);
        }
        is_outlier
    }

    #[cold]
    fn set_children_apart(&self, call: &Call) {
        for offset in self.recorder.children(self.node(call.node.get())) {
            let child = self.node(offset);
            if let Some((calls, total)) = child.figures_under(call) {
                child.outlier_calls.add(calls);
                child.outlier_total.add(total);
            }
        }
    }
}

/// Each update waits longer than the last, so that all of them together cost next to nothing.
#[cold]
fn update_median(stats: &Stats) {
    const UPDATES_PER_DOUBLING: u64 = 4;
    stats.medians.add(1);
    stats.next_median.set((1 << (stats.medians.get() / UPDATES_PER_DOUBLING).min(16)) - 1);
    if stats.histogram().map(|(_, count)| count).fold(0, u64::saturating_add) >= FEWEST_FOR_MEDIAN
        && let Some(median) = histogram::median(stats.histogram())
    {
        stats.outlier_cost.set(median.saturating_mul(OUTLIER_FACTOR));
    }
}
