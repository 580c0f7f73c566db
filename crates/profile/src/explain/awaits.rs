//! At which nested frames a slow async call waited.

use std::cmp::Reverse;

use super::delay::Delay;
use crate::model::{Await, WorstCall};

/// The one or two frames that took at least half of the excess, longest first. Empty if the time is spread wider.
///
/// Nothing is known of where a usual call waits. So a frame is blamed only for what it took beyond a whole usual call.
pub(super) fn leading(call: &WorstCall, delay: Delay) -> Vec<Await> {
    let mut direct: Vec<_> = call.awaits.iter().filter(|wait| wait.path.len() == 1).collect();
    direct.sort_by_key(|wait| Reverse(wait.time));
    direct.truncate(2);
    direct.retain(|wait| wait.time.saturating_sub(delay.usual()) >= delay.excess.div_ceil(4));
    let time = direct.iter().map(|wait| wait.time).fold(0, u64::saturating_add);
    if time.saturating_sub(delay.usual()) < delay.excess.div_ceil(2) {
        return Vec::new();
    }
    direct.into_iter().map(|wait| innermost(call, wait).clone()).collect()
}

/// The innermost frame that holds most of a wait.
fn innermost<'a>(call: &'a WorstCall, top: &'a Await) -> &'a Await {
    // Waits below one frame can't be told apart by how that frame ended.
    let is_alone = !call.awaits.iter().any(|other| other.path == top.path && other.cancelled != top.cancelled);
    let holds_most = |wait: &&Await| is_alone && wait.path.starts_with(&top.path) && wait.time > top.time / 3 * 2;
    call.awaits.iter().filter(holds_most).max_by_key(|wait| wait.path.len()).unwrap_or(top)
}
