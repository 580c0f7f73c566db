//! The stacks that were sampled inside a call, in a few lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::units;
use crate::model::{InFlight, Inside, InsideStack, Relation, StackFrame, ThreadState, WaitedFor, WorstCall};
use crate::shorten::shorten;

const MOST_STACKS: usize = 3;
const MOST_STACKS_OF_OTHER_THREAD: usize = 2;
/// A stack has a line if it has at least this fraction of the time.
const LEAST_SHARE: u64 = 20;
/// A thread that took the call's CPU has a line if it did for this fraction. Any long work meets some.
const LEAST_RIVALS_SHARE: u64 = 3;
/// Unseen time is mentioned if it is at least this fraction.
const LEAST_UNSEEN_SHARE: u64 = 100;
/// How many frames are shown from the program's innermost own one outwards.
const USUAL_FRAMES: usize = 3;
/// The same for a call in flight, which has no line of callers.
const FRAMES_IN_FLIGHT: usize = 6;
const WIDEST_NAME: usize = 48;
const ELIDED: &str = "...";
pub(super) const CUT: &str = "[stack cut]";

/// A line under a call. Its text is not escaped yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackLine {
    /// A word of at most five letters, or nothing if the line goes with the one before.
    pub label: &'static str,
    /// The time that the text accounts for, or nothing.
    pub time: String,
    /// What was seen.
    pub text: String,
}

/// How much of each stack to show.
#[derive(Clone, Copy)]
struct Extent<'a> {
    frames: usize,
    /// The function whose callers are left out.
    hooked: Option<&'a str>,
}

/// Where a worst call's time went, and what the thread that kept it waiting did.
pub fn inside_lines(call: &WorstCall) -> Vec<StackLine> {
    let extent = Extent { frames: USUAL_FRAMES, hooked: call.path.last().map(String::as_str) };
    let mut lines = call.inside.as_ref().map(|inside| spent(inside, extent)).unwrap_or_default();
    if let Some(waited_for) = &call.waited_for {
        let share = if waited_for.relation == Relation::Rival { LEAST_RIVALS_SHARE } else { LEAST_SHARE };
        let is_worth_saying = waited_for.time >= call.elapsed.unwrap_or(call.cost) / share;
        lines.extend(is_worth_saying.then(|| other_thread(waited_for, call.pid, USUAL_FRAMES)).into_iter().flatten());
    }
    lines
}

/// Where a call in flight was last seen, and what the thread that keeps it waiting does.
pub fn stuck_lines(call: &InFlight) -> Vec<StackLine> {
    let mut lines = Vec::new();
    if let Some(stack) = &call.stuck {
        let text = describe(stack, Extent { frames: FRAMES_IN_FLIGHT, hooked: None });
        lines.push(match stack.state {
            ThreadState::Blocked => StackLine { label: "stuck", ..timed(stack.time, text) },
            // One sample says where a running thread is, and not for how long it has been there.
            _ => StackLine { label: "now", time: String::new(), text },
        });
    }
    lines.extend(call.waited_for.iter().flat_map(|waited_for| other_thread(waited_for, call.pid, FRAMES_IN_FLIGHT)));
    lines
}

fn timed(time: u64, text: String) -> StackLine {
    StackLine { label: "", time: units::time(time), text }
}

fn total(stacks: &[InsideStack]) -> u64 {
    stacks.iter().map(|stack| stack.time).fold(0, u64::saturating_add)
}

fn spent(inside: &Inside, extent: Extent) -> Vec<StackLine> {
    let whole = total(&inside.stacks).saturating_add(inside.unseen);
    let mut lines = heaviest(&inside.stacks, whole, MOST_STACKS, extent);
    if inside.unseen > whole / LEAST_UNSEEN_SHARE {
        let text = match inside.in_kernel {
            0 => "unseen".to_owned(),
            time => format!("unseen, {} of it in the kernel", units::time(time)),
        };
        lines.push(timed(inside.unseen, text));
    }
    if let Some(first) = lines.first_mut() {
        first.label = "spent";
    }
    lines
}

/// `pid` is the process of the call that waited.
fn other_thread(waited_for: &WaitedFor, pid: u32, frames: usize) -> Vec<StackLine> {
    let label = match waited_for.relation {
        Relation::Owner => "owner",
        Relation::Waker => "waker",
        Relation::Rival => "rival",
    };
    let mut thread = thread_name(waited_for, pid);
    let extent = Extent { frames, hooked: None };
    let stacks = heaviest(&waited_for.stacks, waited_for.time, MOST_STACKS_OF_OTHER_THREAD, extent);
    if !stacks.is_empty() {
        thread += ", which meanwhile spent";
    }
    [StackLine { label, ..timed(waited_for.time, thread) }].into_iter().chain(stacks).collect()
}

pub(super) fn thread_name(waited_for: &WaitedFor, pid: u32) -> String {
    let mut thread = format!("thread {}", waited_for.tid);
    if !waited_for.thread.is_empty() {
        thread += &format!(" \"{}\"", waited_for.thread);
    }
    if waited_for.pid != pid {
        thread += &format!(" of process {}", waited_for.pid);
    }
    thread
}

/// A line for each of the heaviest stacks, and one for all others. Stacks that would read the same count as one.
fn heaviest(stacks: &[InsideStack], whole: u64, most: usize, extent: Extent) -> Vec<StackLine> {
    let mut times = BTreeMap::<String, u64>::new();
    for stack in stacks.iter().filter(|stack| !stack.is_remainder()) {
        let time = times.entry(describe(stack, extent)).or_default();
        *time = time.saturating_add(stack.time);
    }
    let mut shown: Vec<_> = times.into_iter().filter(|&(_, time)| time > whole / LEAST_SHARE).collect();
    shown.sort_by_key(|&(_, time)| Reverse(time));
    shown.truncate(most);

    let rest = shown.iter().fold(total(stacks), |rest, &(_, time)| rest.saturating_sub(time));
    if rest > whole / LEAST_UNSEEN_SHARE {
        shown.push((if shown.is_empty() { "in light or unknown stacks" } else { "in other stacks" }.to_owned(), rest));
    }
    shown.into_iter().map(|(text, time)| timed(time, text)).collect()
}

fn describe(stack: &InsideStack, extent: Extent) -> String {
    let frames = if stack.state == ThreadState::Runnable { Vec::new() } else { frames(stack, extent) };
    let state = stack.state_in_words();
    if frames.is_empty() { state } else { format!("{state}: {}", frames.join(" < ")) }
}

/// The leaf, the library function that the program called, and the program's own frames from there.
fn frames(stack: &InsideStack, extent: Extent) -> Vec<String> {
    let hooked = extent.hooked.and_then(|function| stack.position_of(function));
    let inside = hooked.map_or(&stack.frames[..], |hooked| &stack.frames[..=hooked]);
    let has_own_line = inside.iter().position(|frame| frame.own && frame.line.is_some());
    let own = has_own_line.or_else(|| inside.iter().position(|frame| frame.own && frame.is_named()));
    let (library, outer) = inside.split_at(own.unwrap_or(0));
    // What started the thread says nothing.
    let outermost_own = outer.iter().rposition(|frame| frame.own).filter(|_| own.is_some() && hooked.is_none());
    let outer = outermost_own.map_or(outer, |outermost| &outer[..=outermost]);

    // A library's lines are not the user's to fix, and would split one stack into many.
    let mut texts = match library {
        [leaf, _, .., called] => vec![name(leaf), ELIDED.to_owned(), name(called)],
        _ => library.iter().map(name).collect(),
    };
    texts.extend(outer.iter().take(extent.frames).map(located));
    if outer.len() > extent.frames {
        texts.push(ELIDED.to_owned());
    }
    if stack.cut && hooked.is_none() {
        texts.push(CUT.to_owned());
    }
    texts
}

fn name(frame: &StackFrame) -> String {
    shorten(&frame.short_name(), WIDEST_NAME)
}

pub(super) fn located(frame: &StackFrame) -> String {
    name(frame) + &location(frame)
}

/// What follows a frame's name: its file and line, and whether it was inlined.
pub(super) fn location(frame: &StackFrame) -> String {
    let start = if frame.line_is_start { "defined at " } else { "" };
    let location = frame.file_and_line().map(|location| format!(" ({start}{location})"));
    let mark = if frame.inlined { " [inlined]" } else { "" };
    format!("{}{mark}", location.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{MS, blocked, call, other, running};

    fn texts(lines: Vec<StackLine>) -> Vec<String> {
        lines.iter().map(|line| format!("{} {} {}", line.label, line.time, line.text).trim().to_owned()).collect()
    }

    fn inside(stacks: Vec<InsideStack>) -> Vec<String> {
        texts(inside_lines(&call(stacks)))
    }

    #[test]
    fn the_callers_of_the_hooked_function_are_left_out() {
        let expected = ["spent 100 ms running: f (shop.c:1) < handle (shop.c:2)"];
        assert_eq!(inside(vec![running(100, "f:1 handle:2 main:3")]), expected);
    }

    #[test]
    fn the_callers_of_a_python_function_are_left_out_too() {
        let mut stack = running(100, "handle:2 serve:3");
        stack.frames[0].module = StackFrame::PYTHON.to_owned();
        let call = WorstCall { path: vec!["app.handle".to_owned()], ..call(vec![stack]) };
        assert_eq!(texts(inside_lines(&call)), ["spent 100 ms running: handle (shop.c:2)"]);
    }

    #[test]
    fn the_library_that_started_a_thread_is_left_out() {
        assert_eq!(inside(vec![running(100, "f:1 start_thread clone")]), ["spent 100 ms running: f (shop.c:1)"]);
    }

    #[test]
    fn stacks_that_differ_only_deep_in_a_library_are_one() {
        let stacks = vec![running(60, "cmp a sort handle:2"), running(40, "cmp a b sort handle:2")];
        assert_eq!(inside(stacks), ["spent 100 ms running: cmp < ... < sort < handle (shop.c:2)"]);
    }

    #[test]
    fn a_blocked_stack_names_its_system_call_and_file() {
        let expected = ["spent 100 ms blocked in read on /db: pread < handle (shop.c:2)"];
        assert_eq!(inside(vec![blocked(100, "read", "/db", "pread handle:2")]), expected);
    }

    #[test]
    fn an_inlined_frame_is_marked() {
        let mut stack = running(100, "f:1 handle:2");
        stack.frames[0].inlined = true;
        assert_eq!(inside(vec![stack]), ["spent 100 ms running: f (shop.c:1) [inlined] < handle (shop.c:2)"]);
    }

    #[test]
    fn a_cut_stack_is_marked() {
        let stack = InsideStack { cut: true, ..running(100, "f:1") };
        assert_eq!(inside(vec![stack]), ["spent 100 ms running: f (shop.c:1) < [stack cut]"]);
    }

    #[test]
    fn light_stacks_are_added_up() {
        let lines = inside((1..=5).map(|line| running(20, &format!("f:{line}"))).collect());
        assert_eq!(lines[3..], ["40.0 ms in other stacks"]);
    }

    #[test]
    fn unseen_time_is_shown_as_unseen() {
        let mut call = call(Vec::new());
        call.inside = Some(Inside { unseen: 100 * MS, in_kernel: 30 * MS, ..Inside::default() });
        assert_eq!(texts(inside_lines(&call)), ["spent 100 ms unseen, 30.0 ms of it in the kernel"]);
    }

    #[test]
    fn a_thread_of_another_process_comes_with_that_process() {
        let call = WorstCall { pid: 9, waited_for: other(Relation::Rival, 90, Vec::new()), ..call(Vec::new()) };
        assert_eq!(texts(inside_lines(&call)), ["rival 90.0 ms thread 7 \"compactor\" of process 1"]);
    }

    #[test]
    fn a_running_call_in_flight_is_not_said_to_be_stuck() {
        let call = InFlight { stuck: Some(running(1, "f:1")), ..InFlight::default() };
        assert_eq!(texts(stuck_lines(&call)), ["now  running: f (shop.c:1)"]);
    }
}
