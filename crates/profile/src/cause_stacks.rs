//! The stacks of many calls, added up.

use std::cmp::Reverse;

use crate::model::{Inside, InsideStack, ThreadState};

/// A sum with more stacks keeps half as many. The rest of the room lets a new stack gather some time.
const MOST_STACKS: usize = 128;

/// Adds the stacks of calls that cost `cost`. The sum must be [settled](settle) before it is read.
pub(crate) fn add(sum: &mut Option<Inside>, more: Option<&Inside>, cost: u64) {
    let Some(more) = more else { return };
    let sum = sum.get_or_insert_default();
    sum.in_kernel = sum.in_kernel.saturating_add(more.in_kernel);
    // A call's stacks divide its elapsed time, which can be more than its cost.
    let shrunk = shrinker(&more.stacks, cost);
    for stack in &more.stacks {
        let index = sum.stacks.iter().position(|known| is_same(known, stack)).unwrap_or_else(|| {
            sum.stacks.push(InsideStack { time: 0, waited: 0, samples: 0, ..stack.clone() });
            sum.stacks.len() - 1
        });
        let known = &mut sum.stacks[index];
        // Otherwise each file and each peer would have a stack of its own.
        if known.on != stack.on {
            known.on.clear();
        }
        known.time = known.time.saturating_add(shrunk(stack.time));
        known.waited = known.waited.saturating_add(shrunk(stack.waited));
        known.samples = known.samples.saturating_add(stack.samples);
    }
    if sum.stacks.len() > MOST_STACKS {
        fold_lighter(sum, MOST_STACKS / 2);
    }
}

/// Takes an earlier state of a sum off it. What has been folded since comes off the stacks without frames.
pub(crate) fn subtract(sum: &mut Option<Inside>, earlier: Option<&Inside>) {
    let (Some(sum), Some(earlier)) = (sum, earlier) else { return };
    sum.in_kernel = sum.in_kernel.saturating_sub(earlier.in_kernel);
    for stack in &earlier.stacks {
        let mut left = Figures::of(stack);
        for place in [stack, &without_frames(stack.state)] {
            if let Some(known) = sum.stacks.iter_mut().find(|known| is_same(known, place)) {
                left.take_from(known);
            }
        }
    }
}

/// Sorts the stacks, and has them and the unseen time make up `total`. A sum of nothing becomes `None`.
pub(crate) fn settle(sum: &mut Option<Inside>, total: u64) {
    let Some(inside) = sum else { return };
    let shrunk = shrinker(&inside.stacks, total);
    for stack in &mut inside.stacks {
        stack.time = shrunk(stack.time);
        stack.waited = shrunk(stack.waited).min(stack.time);
    }
    inside.stacks.retain(|stack| stack.time > 0);
    inside.stacks.sort_by_key(|stack| Reverse(stack.time));
    inside.unseen = total - inside.stacks.iter().map(|stack| stack.time).sum::<u64>();
    inside.in_kernel = inside.in_kernel.min(inside.unseen);
    inside.slices.clear();
    sum.take_if(|inside| inside.stacks.is_empty() && inside.in_kernel == 0);
}

/// Keeps the `most` longest stacks that have frames. The others are counted together, in one stack for each state.
pub(crate) fn fold_lighter(sum: &mut Inside, most: usize) {
    sum.stacks.sort_by_key(|stack| Reverse(stack.time));
    let mut room = most;
    let is_folded = |stack: &mut InsideStack| {
        let is_kept = room > 0 && !stack.frames.is_empty();
        room -= usize::from(is_kept);
        !is_kept
    };
    let lighter: Vec<_> = sum.stacks.extract_if(.., is_folded).collect();
    for state in [ThreadState::Running, ThreadState::Blocked, ThreadState::Runnable] {
        let mut rest = without_frames(state);
        for stack in lighter.iter().filter(|stack| stack.state == state) {
            rest.time = rest.time.saturating_add(stack.time);
            rest.waited = rest.waited.saturating_add(stack.waited);
            rest.samples = rest.samples.saturating_add(stack.samples);
        }
        if rest.time > 0 {
            sum.stacks.push(rest);
        }
    }
    sum.stacks.sort_by_key(|stack| Reverse(stack.time));
}

fn without_frames(state: ThreadState) -> InsideStack {
    InsideStack { state, cut: state != ThreadState::Runnable, ..InsideStack::default() }
}

fn is_same(one: &InsideStack, other: &InsideStack) -> bool {
    let kind = |stack: &InsideStack| (stack.frames.len(), stack.state, stack.lock, stack.page_faults, stack.cut);
    // Lines are much quicker to compare than names, and tell most stacks apart.
    let have_same_lines = || one.frames.iter().zip(&other.frames).all(|(one, other)| one.line == other.line);
    kind(one) == kind(other) && have_same_lines() && one.syscall == other.syscall && one.frames == other.frames
}

/// Scales times down as far as it takes for these stacks to fit in `room`.
fn shrinker(stacks: &[InsideStack], room: u64) -> impl Fn(u64) -> u64 + use<> {
    let room = u128::from(room);
    let whole = stacks.iter().map(|stack| u128::from(stack.time)).sum::<u128>().max(room).max(1);
    move |time| (u128::from(time) * room / whole) as u64
}

/// A stack's time, the part of that in which it waited, and its samples.
struct Figures([u64; 3]);

impl Figures {
    fn of(stack: &InsideStack) -> Self {
        Self([stack.time, stack.waited, stack.samples])
    }

    /// Takes as much as the stack has off both.
    fn take_from(&mut self, stack: &mut InsideStack) {
        for (left, figure) in self.0.iter_mut().zip([&mut stack.time, &mut stack.waited, &mut stack.samples]) {
            let taken = (*left).min(*figure);
            *left -= taken;
            *figure -= taken;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{MS, blocked, running};

    /// Of calls that each cost 100 ms.
    fn sum_of(stacks: impl IntoIterator<Item = InsideStack>) -> Option<Inside> {
        let mut sum = None;
        let mut total = 0;
        for stack in stacks {
            add(&mut sum, Some(&Inside { stacks: vec![stack], ..Inside::default() }), 100 * MS);
            total += 100 * MS;
        }
        settle(&mut sum, total);
        sum
    }

    #[test]
    fn calls_in_one_stack_add_up_and_the_rest_is_unseen() {
        let sum = sum_of([running(90, "f:1"), running(70, "g:2"), running(80, "f:1")]).unwrap();
        assert_eq!((sum.stacks, sum.unseen), (vec![running(170, "f:1"), running(70, "g:2")], 60 * MS));
    }

    #[test]
    fn a_stack_names_no_file_that_only_some_of_its_calls_read() {
        let sum = sum_of(["/a", "/b", "/a"].map(|file| blocked(90, "read", file, "load:3"))).unwrap();
        assert_eq!(sum.stacks, [blocked(270, "read", "", "load:3")]);
    }

    #[test]
    fn a_call_adds_no_more_than_its_cost() {
        let sum = sum_of([running(400, "f:1"), running(50, "g:2")]).unwrap();
        assert_eq!([sum.stacks[0].time, sum.stacks[1].time], [100 * MS, 50 * MS]);
    }

    #[test]
    fn stacks_past_the_limit_keep_their_time_and_spare_a_frequent_one() {
        let rare = |line| running(90, &format!("rare:{line}"));
        let sum = sum_of((1..=1000).flat_map(|line| [rare(line), running(10, "frequent:1")])).unwrap();
        assert!(sum.stacks.len() <= MOST_STACKS);
        assert_eq!(sum.stacks.iter().map(|stack| stack.time).sum::<u64>(), 100_000 * MS);
        assert_eq!(sum.stacks[1], running(10_000, "frequent:1"));
    }

    #[test]
    fn a_stack_that_has_been_folded_since_is_still_subtracted() {
        let earlier = sum_of([running(10, "light:1")]);
        let mut later = sum_of([running(10, "light:1"), running(90, "heavy:2")]);
        fold_lighter(later.as_mut().unwrap(), 1);
        subtract(&mut later, earlier.as_ref());
        settle(&mut later, 100 * MS);
        assert_eq!(later.unwrap().stacks, [running(90, "heavy:2")]);
    }
}
