//! The part of a recording that lies between two of its snapshots.

use std::collections::HashMap;

use crate::model::{Bucket, Function, Histogram, Profile};

impl Profile {
    /// What has been recorded since an earlier snapshot of the same recording. The least and greatest costs are those
    /// of the histogram's buckets, unless a worst call gives one exactly. Groups and threads are left out.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let before: HashMap<_, _> = earlier.functions.iter().map(|function| (function.identity(), function)).collect();
        let rows: HashMap<_, _> = earlier.paths.iter().map(|row| (&row.path, row)).collect();
        let mut later = self.clone();
        (later.threads, later.duration) = (Vec::new(), self.duration.saturating_sub(earlier.duration));
        for function in &mut later.functions {
            if let Some(before) = before.get(&function.identity()) {
                function.subtract(before, earlier.started.saturating_add(earlier.duration));
            }
        }
        for row in &mut later.paths {
            if let Some(before) = rows.get(&row.path) {
                let figures = [&mut row.calls, &mut row.total, &mut row.self_time, &mut row.samples];
                subtract(figures, [before.calls, before.total, before.self_time, before.samples]);
            }
        }
        later
    }
}

fn subtract<const N: usize>(figures: [&mut u64; N], amounts: [u64; N]) {
    figures.into_iter().zip(amounts).for_each(|(figure, amount)| *figure = figure.saturating_sub(amount));
}

impl Function {
    fn subtract(&mut self, before: &Self, moment: u64) {
        let figures = [&mut self.calls, &mut self.unwound, &mut self.untimed, &mut self.total, &mut self.self_time];
        subtract(figures, [before.calls, before.unwound, before.untimed, before.total, before.self_time]);
        // The clock's rate is measured anew for each snapshot, so the bounds of a bucket can move a little.
        let (mut buckets, middle) =
            (self.histogram.buckets().to_vec(), |bucket: &Bucket| bucket.low.midpoint(bucket.high));
        for old in before.histogram.buckets() {
            let next = buckets.partition_point(|bucket| middle(bucket) < middle(old));
            let near = buckets.iter_mut().take(next + 1).skip(next.saturating_sub(1));
            if let Some(bucket) = near.min_by_key(|bucket| middle(bucket).abs_diff(middle(old))) {
                bucket.count = bucket.count.saturating_sub(old.count);
            }
        }
        buckets.retain(|bucket| bucket.count > 0);
        self.worst.retain(|call| call.started.saturating_add(call.elapsed.unwrap_or(call.cost)) >= moment);
        let (low, high) = buckets.first().zip(buckets.last()).map_or((0, 0), |(first, last)| (first.low, last.high));
        let exact = self
            .worst
            .first()
            .zip(buckets.last())
            .filter(|(call, last)| call.cost >= last.low)
            .map(|(call, _)| call.cost);
        self.max = exact.unwrap_or(high.min(self.max));
        self.min = low.max(self.min).min(self.max);
        if buckets.is_empty() {
            (self.total, self.self_time) = (0, 0);
        }
        (self.histogram, self.groups, self.ungrouped) = (Histogram::from(buckets), Vec::new(), None);
        self.fill_percentiles();
    }
}
