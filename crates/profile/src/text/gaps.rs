//! The lines under a span: each gap between its steps, and how its time splits.

use super::stacks::StackLine;
use super::units;
use crate::model::{Gap, WorstCall};

/// More than slowcall ever writes.
const MOST_GAPS: usize = 16;

pub(super) fn lines(call: &WorstCall) -> impl Iterator<Item = StackLine> {
    // A single gap is the whole span, which its cause has told.
    let gaps = call.gaps.iter().take(if call.gaps.len() > 1 { MOST_GAPS } else { 0 });
    gaps.enumerate().map(|(index, gap)| StackLine {
        label: if index == 0 { "steps" } else { "" },
        time: units::time(gap.duration),
        text: format!("{} > {}", gap.from, gap.to),
    })
}

/// Nothing for a call that is no span.
pub(super) fn split(call: &WorstCall) -> Vec<String> {
    if call.gaps.is_empty() {
        return Vec::new();
    }
    let sum = |time: fn(&Gap) -> u64| call.gaps.iter().map(time).fold(0, u64::saturating_add);
    let running = sum(|gap| gap.running);
    let waiting = sum(|gap| gap.waiting);
    let unknown = call.cost.saturating_sub(running).saturating_sub(waiting);
    let parts = [("running", running), ("waiting", waiting), ("unknown", unknown)];
    parts.iter().filter(|(_, time)| *time > 0).map(|(state, time)| format!("{state} {}", units::time(*time))).collect()
}
