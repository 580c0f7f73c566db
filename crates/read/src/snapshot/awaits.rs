//! Reads where an async call waited.

use std::cmp::Reverse;

use slowcall_profile::{Await, Span, WorstCall};
use slowcall_record::Ticks;
use slowcall_record::layout::AwaitRow;

use super::reader::Reader;
use crate::description::Description;

/// More than the library ever writes.
const DEEPEST: u64 = 64;

impl Reader<'_> {
    /// Fills in a call's `awaits` and its timeline.
    pub(super) fn fill_awaits(&self, call: &mut WorstCall, words: &[u64]) {
        let mut path = Vec::new();
        for (row, name_len, name) in AwaitRow::list(words) {
            if !(1..=DEEPEST.min(path.len() as u64 + 1)).contains(&row.depth) {
                break;
            }
            let name = String::from_utf8_lossy(&Description::bytes(name, name_len)).into_owned();
            path.truncate(row.depth as usize - 1);
            path.push(name.clone());

            let sum = sum_for(&mut call.awaits, &path, row.is_cancelled);
            sum.waits = sum.waits.saturating_add(row.waits);
            sum.time = sum.time.saturating_add(self.timebase.nanoseconds(row.waited));
            if row.duration > Ticks::ZERO {
                let mut span = Span::default();
                span.name = name;
                span.depth = row.depth as u32;
                span.start = self.timebase.nanoseconds(row.start);
                span.duration = self.timebase.nanoseconds(row.duration);
                call.timeline.push(span);
            }
        }
        call.awaits.sort_by_key(|sum| Reverse(sum.time));
        call.timeline.sort_by_key(|span| (span.start, span.depth));
    }
}

fn sum_for<'a>(sums: &'a mut Vec<Await>, path: &[String], is_cancelled: bool) -> &'a mut Await {
    let known = sums.iter().position(|sum| sum.path == path && sum.cancelled == is_cancelled);
    let index = known.unwrap_or_else(|| {
        let mut sum = Await::default();
        sum.path = path.to_vec();
        sum.cancelled = is_cancelled;
        sums.push(sum);
        sums.len() - 1
    });
    &mut sums[index]
}
