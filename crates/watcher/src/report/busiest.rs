//! The functions in which a program without loops spent its time.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use slowcall_profile::StackFrame;

use super::naming::frames;
use super::tail_calls::Hook;
use crate::stacks::Stack;

const MOST_FUNCTIONS: usize = 3;
/// A function is named if it has at least this fraction of the time.
const LEAST_SHARE: u32 = 10;

/// The names that are worth hooking, the busiest first.
pub fn busiest(running: &[(Stack, Duration)]) -> Vec<String> {
    let mut times = HashMap::<String, Duration>::new();
    for (stack, time) in running {
        if let Some(frame) = responsible(&frames(stack, &Hook::default()).0) {
            *times.entry(frame.pattern()).or_default() += *time;
        }
    }
    let least = running.iter().map(|(_, time)| time).sum::<Duration>() / LEAST_SHARE;
    let mut times: Vec<_> = times.into_iter().filter(|&(_, time)| time >= least).collect();
    times.sort_by_key(|&(_, time)| Reverse(time));
    times.into_iter().take(MOST_FUNCTIONS).map(|(name, _)| name).collect()
}

/// The innermost function of the program's own, or else the one by which it entered a library.
fn responsible(frames: &[StackFrame]) -> Option<&StackFrame> {
    let is_start = |frame: &StackFrame| frame.function == "main" || frame.function.starts_with('_');
    let mut named = frames.iter().filter(|frame| frame.is_hookable() && !is_start(frame));
    named.clone().find(|frame| frame.own).or_else(|| named.next_back())
}
