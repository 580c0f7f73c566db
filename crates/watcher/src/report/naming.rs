//! From addresses to the stacks of a profile.

use std::collections::HashMap;

use slowcall_control::frames_at;
use slowcall_profile::{InFlight, Inside, InsideStack, Lock, Slice, StackFrame, ThreadState, WaitedFor};

use super::jit_names::{generated_frame, tidy_builtin};
use super::python_names::{collector_frame, is_glue, python_frame};
use super::slices::{confine, fold_lighter, slices};
use super::tail_calls::Hook;
use crate::stacks::{Frame, Place, Runtime, Stack};
use crate::trace::{Activity, Piece, State};
use crate::watch::{Activities, Seen, Stuck, Waits};

/// The lighter stacks of a call are counted together, without frames.
const MOST_STACKS: usize = 256;
/// The slices of a call are thinned to this many, and so are those of the thread that it waited for.
const MOST_SLICES: usize = 400;
/// The name of any code of the agent's.
pub const AGENT: &str = "slowcall's hook";

/// What the names of the functions that wait for each kind of lock contain, in lower case.
const LOCK_NAMES: [(&str, Lock); 8] = [
    ("condvar", Lock::Condvar),
    ("_cond_", Lock::Condvar),
    ("rwlock", Lock::Rwlock),
    ("mutex", Lock::Mutex),
    ("semaphore", Lock::Semaphore),
    ("sem_wait", Lock::Semaphore),
    ("sem_timedwait", Lock::Semaphore),
    ("sem_clockwait", Lock::Semaphore),
];

/// The inside of a call that took `elapsed` nanoseconds, and the thread that it waited for.
pub fn name(seen: &Seen, hook: &Hook, elapsed: u64) -> (Inside, Option<WaitedFor>) {
    let mut inside = Inside::default();
    (inside.stacks, inside.slices) = stacks(&seen.own, hook, &seen.waits, elapsed);
    confine(&mut inside.slices, elapsed);
    inside.unseen = elapsed - inside.stacks.iter().map(|stack| stack.time).sum::<u64>();
    let in_kernel = seen.own.shares.iter().filter(|share| share.what.state == State::InKernel);
    inside.in_kernel = in_kernel.map(|share| share.time.as_nanos() as u64).sum::<u64>().min(inside.unseen);
    let waited_for = seen.other.as_ref().map(|(other, meanwhile)| {
        let mut waited_for = WaitedFor::default();
        waited_for.pid = other.what.id.pid;
        waited_for.tid = other.what.id.tid;
        waited_for.thread = other.what.name.clone();
        waited_for.relation = other.what.relation;
        waited_for.time = (other.time.as_nanos() as u64).min(elapsed);
        (waited_for.stacks, waited_for.slices) =
            stacks(meanwhile, &Hook::default(), &Waits::default(), waited_for.time);
        confine(&mut waited_for.slices, elapsed);
        waited_for
    });
    (inside, waited_for)
}

pub fn add_stuck(call: &mut InFlight, hook: &Hook, stuck: &Stuck) {
    call.inside = Some(name(&stuck.so_far, hook, call.elapsed).0);
    if let Some(now) = &stuck.now {
        let (inside, waited_for) = name(now, hook, call.elapsed);
        call.stuck = inside.stacks.into_iter().next();
        call.waited_for = waited_for;
    }
}

/// The longest first. Samples round at the edges of a call, so they are shrunk if they come to more than `most`.
fn stacks(activities: &Activities, hook: &Hook, waits: &Waits, most: u64) -> (Vec<InsideStack>, Vec<Slice>) {
    #[derive(Default)]
    struct Sum {
        time: u64,
        waited: u64,
        samples: u64,
        /// The indexes of its shares.
        shares: Vec<usize>,
    }
    let mut sums = HashMap::<InsideStack, Sum>::new();
    let mut unshared = waits.for_other.clone();
    for (index, share) in activities.shares.iter().enumerate() {
        let Some(stack) = describe(&share.what, hook, &waits.locks) else { continue };
        let sum = sums.entry(stack).or_default();
        sum.time += share.time.as_nanos() as u64;
        sum.samples += share.samples;
        sum.shares.push(index);
        if let Some(left) = share.what.state.awaited().and_then(|awaited| unshared.get_mut(&awaited)) {
            let waited = share.time.min(*left);
            *left -= waited;
            sum.waited += waited.as_nanos() as u64;
        }
    }
    let total = sums.values().map(|sum| sum.time).sum::<u64>().max(most).max(1);
    let shrunk = |time| (u128::from(time) * u128::from(most) / u128::from(total)) as u64;
    let mut stacks = Vec::new();
    let mut stack_of_share = vec![None; activities.shares.len()];
    for (mut stack, sum) in sums {
        sum.shares.iter().for_each(|&share| stack_of_share[share] = Some(stacks.len()));
        stack.time = shrunk(sum.time);
        stack.waited = shrunk(sum.waited);
        stack.samples = sum.samples;
        stacks.push(stack);
    }
    let new_indexes = fold_lighter(&mut stacks, MOST_STACKS);
    let named =
        |piece: &Piece<usize>| Some(Piece { span: piece.span.clone(), what: new_indexes[stack_of_share[piece.what]?] });
    (stacks, slices(activities.timeline.pieces().iter().filter_map(named), MOST_SLICES))
}

/// A stack without its time. `None` for time that counts as unseen.
fn describe(activity: &Activity, hook: &Hook, locks: &HashMap<u64, Lock>) -> Option<InsideStack> {
    let mut stack = InsideStack::default();
    (stack.frames, stack.cut) = frames(&activity.stack, hook);
    match &activity.state {
        State::InKernel => return None,
        State::Running => {}
        State::Faulting => stack.page_faults = true,
        State::Runnable => {
            stack.state = ThreadState::Runnable;
            stack.cut = false;
        }
        State::Blocked(wait) => {
            stack.state = ThreadState::Blocked;
            stack.syscall = wait.syscall.to_owned();
            let woken_as = wait.futex.and_then(|futex| locks.get(&futex).copied());
            stack.lock = wait.lock.or(woken_as).or_else(|| wait.futex.and_then(|_| lock_by_names(&stack.frames)));
            let variable = wait.variable.and_then(|place| place.object.module.variable_at(place.address));
            stack.on = variable.or(wait.on.as_ref().map(|name| name.text().to_owned())).unwrap_or_default();
        }
    }
    Some(stack)
}

/// The frames, and whether they are cut.
pub fn frames(stack: &Stack, hook: &Hook) -> (Vec<StackFrame>, bool) {
    let mut frames = Vec::new();
    let mut missing = hook.missing_from(stack);
    let first_python = stack.frames.iter().position(|frame| matches!(frame, Frame::Python(_)));
    for (index, frame) in stack.frames.iter().enumerate() {
        let place = match frame {
            Frame::Native(place) => *place,
            Frame::Generated(entry) => {
                frames.extend(generated_frame(entry.as_deref()));
                continue;
            }
            Frame::Python(python) => {
                frames.push(python_frame(python));
                continue;
            }
            Frame::Collector => {
                frames.push(collector_frame());
                continue;
            }
        };
        if place.object.is_agent() {
            if frames.is_empty() {
                frames.push(agent_frame());
            }
            continue;
        }
        let mut native = native_frames(place);
        if let Some(first_python) = first_python {
            // Without lines, a module's name does not tell the program's own extension from an installed one.
            let is_interpreter = place.object.is_python_alone();
            native.iter_mut().for_each(|frame| frame.own &= frame.line.is_some());
            let is_hooked = stack.gated.contains(&index);
            native.retain(|frame| !is_interpreter || is_hooked || !is_glue(frame, index < first_python));
        }
        frames.extend(native);
        match (missing.take_if(|(above, _)| *above == index), stack.frames.get(index + 1).and_then(Frame::place)) {
            (Some((_, hooked)), _) => frames.extend(hooked),
            (None, Some(call)) => frames.extend(hook.between(place, call)),
            (None, None) => {}
        }
        // What called `main` is the same in every program, and its debug information is slow to open.
        if frames.last().is_some_and(|frame| frame.function == "main" && !frame.is_python()) {
            return (frames, false);
        }
    }
    (frames, !stack.is_complete)
}

fn native_frames(place: Place) -> Vec<StackFrame> {
    let mut frames = frames_at(place.object, place.address, || place.function_start().address);
    let Some(runtime) = Runtime::of(place.object) else { return frames };
    let is_foreign = match runtime {
        Runtime::Node | Runtime::Jvm | Runtime::DotNet => true,
        // They may be linked into the program.
        Runtime::Python | Runtime::V8 => false,
    };
    frames.iter_mut().for_each(|frame| frame.own &= !is_foreign);
    if runtime.is_v8() { frames.into_iter().filter_map(tidy_builtin).collect() } else { frames }
}

fn agent_frame() -> StackFrame {
    let mut frame = StackFrame::default();
    frame.function = AGENT.to_owned();
    frame
}

/// Goes by the library's functions between the system call and the program's own source.
fn lock_by_names(frames: &[StackFrame]) -> Option<Lock> {
    const DEEPEST: usize = 16;
    let in_library = frames.iter().take(DEEPEST).take_while(|frame| !(frame.own && frame.line.is_some()));
    in_library.map(|frame| frame.function.to_lowercase()).find_map(|name| {
        // The arguments of a generic function may name any type.
        let name = name.trim_start_matches('<').split('<').next().unwrap_or_default();
        LOCK_NAMES.iter().find(|(part, _)| name.contains(part)).map(|&(_, lock)| lock)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::trace::Share;

    fn lock(names: &[&str]) -> Option<Lock> {
        let frame = |name: &&str| {
            let mut frame = StackFrame::default();
            frame.function = (*name).to_owned();
            frame
        };
        lock_by_names(&names.iter().map(frame).collect::<Vec<_>>())
    }

    fn inside(shares: &[(State, u64)], elapsed: u64) -> Inside {
        let share = |(state, time): &(State, u64)| Share {
            what: Activity::without_stack(state.clone()),
            time: Duration::from_nanos(*time),
            samples: 1,
        };
        let mut own = Activities { shares: shares.iter().map(share).collect(), ..Activities::default() };
        let mut start = Duration::ZERO;
        for (what, share) in own.shares.iter().enumerate() {
            own.timeline.fill(Piece { span: start..start + share.time, what });
            start += share.time;
        }
        name(&Seen { own, other: None, waits: Waits::default() }, &Hook::default(), elapsed).0
    }

    #[test]
    fn a_lock_is_known_by_the_innermost_function_that_names_one() {
        assert_eq!(lock(&["syscall", "std::sys::sync::condvar::Condvar::wait", "Mutex::with"]), Some(Lock::Condvar));
    }

    #[test]
    fn a_type_argument_names_no_lock() {
        assert_eq!(lock(&["syscall", "Receiver<Mutex<u8>>::recv"]), None);
    }

    #[test]
    fn time_in_the_kernel_counts_as_unseen() {
        let inside = inside(&[(State::Running, 30), (State::InKernel, 50)], 100);
        assert_eq!((inside.stacks[0].time, inside.unseen, inside.in_kernel), (30, 70, 50));
    }

    #[test]
    fn stacks_never_come_to_more_than_the_call() {
        let inside = inside(&[(State::Running, 90), (State::Runnable, 30)], 100);
        assert_eq!([inside.stacks[0].time, inside.stacks[1].time, inside.unseen], [75, 25, 0]);
    }

    #[test]
    fn slices_follow_their_stacks_as_those_are_joined_and_sorted() {
        let shares = [(State::Running, 10), (State::Running, 10), (State::InKernel, 5), (State::Runnable, 70)];
        let inside = inside(&shares, 100);
        let row = |slice: &Slice| (inside.stacks[slice.stack as usize].state, slice.start, slice.duration);
        let rows: Vec<_> = inside.slices.iter().map(row).collect();
        assert_eq!(rows, [(ThreadState::Running, 0, 20), (ThreadState::Runnable, 25, 70)]);
    }
}
