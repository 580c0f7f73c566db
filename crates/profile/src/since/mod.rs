//! The part of a recording that lies between two of its snapshots.

mod causes;

use std::cell::LazyCell;
use std::collections::HashMap;

use crate::explain::Explainer;
use crate::model::{Bucket, Function, Histogram, Profile, WorstCall};
use crate::moments;

impl Profile {
    /// What has been recorded since an earlier snapshot of the same recording. The least and greatest costs are those
    /// of the histogram's buckets, unless a worst call gives one exactly. Groups and threads are left out.
    ///
    /// A cause whose costliest call came earlier has no `worst`, and its `max` is only an upper bound.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let functions: HashMap<_, _> =
            earlier.functions.iter().map(|function| (function.identity(), function)).collect();
        let rows: HashMap<_, _> = earlier.paths.iter().map(|row| (&row.path, row)).collect();
        let mut later = self.clone();
        later.threads.clear();
        subtract(&mut later.duration, earlier.duration);
        let explainer = LazyCell::new(|| Explainer::new(self));
        for function in &mut later.functions {
            if let Some(before) = functions.get(&function.identity()) {
                function.causes = causes::since(function, before, || &explainer);
                function.subtract(before, earlier.started.saturating_add(earlier.duration));
            }
        }
        for row in &mut later.paths {
            if let Some(before) = rows.get(&row.path) {
                subtract(&mut row.calls, before.calls);
                subtract(&mut row.total, before.total);
                subtract(&mut row.self_time, before.self_time);
                subtract(&mut row.samples, before.samples);
            }
        }
        later
    }
}

impl Function {
    /// `moment` is when `before` was taken, in Unix nanoseconds.
    fn subtract(&mut self, before: &Self, moment: u64) {
        subtract(&mut self.calls, before.calls);
        subtract(&mut self.unwound, before.unwound);
        subtract(&mut self.untimed, before.untimed);
        subtract(&mut self.total, before.total);
        subtract(&mut self.self_time, before.self_time);
        self.histogram = subtract_histogram(&self.histogram, &before.histogram);
        self.worst.retain(|call| ended(call) >= moment);
        self.groups.clear();
        self.ungrouped = None;

        let buckets = self.histogram.buckets();
        if let (Some(first), Some(last)) = (buckets.first(), buckets.last()) {
            let exact_max = self.worst.first().map(|call| call.cost).filter(|&cost| cost >= last.low);
            self.max = exact_max.unwrap_or(last.high.min(self.max));
            self.min = first.low.max(self.min).min(self.max);
        } else {
            self.min = 0;
            self.max = 0;
            self.total = 0;
            self.self_time = 0;
        }
        self.fill_percentiles();
        self.confine_late_calls(moment);
    }

    /// Its causes must already be without the calls that ended before `moment`.
    fn confine_late_calls(&mut self, moment: u64) {
        for cause in &mut self.causes {
            cause.moments.retain(|kept| kept.ended() >= moment);
            moments::keep_costliest(&mut cause.moments, usize::try_from(cause.calls).unwrap_or(usize::MAX));
            cause.worst.take_if(|call| ended(call) < moment);
            if cause.worst.is_none() {
                cause.max = cause.max.min(cause.total).min(self.max);
            }
        }
        if let Some(late) = &mut self.late {
            late.calls = self.causes.iter().map(|cause| cause.calls).fold(0, u64::saturating_add);
            late.total = self.causes.iter().map(|cause| cause.total).fold(0, u64::saturating_add);
        }
    }
}

/// In Unix nanoseconds.
fn ended(call: &WorstCall) -> u64 {
    call.started.saturating_add(call.elapsed.unwrap_or(call.cost))
}

fn subtract(figure: &mut u64, amount: u64) {
    *figure = figure.saturating_sub(amount);
}

/// The clock's rate is measured anew for each snapshot, so bounds can move a little. Buckets are matched by nearness.
fn subtract_histogram(later: &Histogram, earlier: &Histogram) -> Histogram {
    let middle = |bucket: &Bucket| bucket.low.midpoint(bucket.high);
    let mut buckets = later.buckets().to_vec();
    for old in earlier.buckets() {
        let next = buckets.partition_point(|bucket| middle(bucket) < middle(old));
        let neighbours = buckets.iter_mut().take(next + 1).skip(next.saturating_sub(1));
        if let Some(nearest) = neighbours.min_by_key(|bucket| middle(bucket).abs_diff(middle(old))) {
            subtract(&mut nearest.count, old.count);
        }
    }
    Histogram::from(buckets)
}
