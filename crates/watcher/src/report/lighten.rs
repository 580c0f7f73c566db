//! Bounds the stacks that many calls have between them.

use std::cmp::Reverse;

use slowcall_profile::{Inside, Profile, WaitedFor, WorstCall, causes};

use super::slices::reduce;

/// Once the costliest calls have this many frames, the others keep only their heaviest stacks.
const MOST_FRAMES: usize = 100_000;
const FEWEST_STACKS: usize = 3;
/// The same for slices, which the others have thinned.
const MOST_SLICES: usize = 50_000;
const FEWEST_SLICES: usize = 16;

/// For a profile that has been explained.
pub fn lighten(profile: &mut Profile) {
    let mut calls = Vec::new();
    for function in &mut profile.functions {
        let groups = function.groups.iter_mut().chain(&mut function.ungrouped).map(|group| &mut group.worst);
        let examples = groups.chain(function.causes.iter_mut().map(|cause| &mut cause.worst)).flatten();
        calls.extend(function.worst.iter_mut().chain(examples));
    }
    lighten_calls(calls);
    causes::lighten(profile.functions.iter_mut().flat_map(|function| &mut function.causes));
}

pub(super) fn lighten_calls(mut calls: Vec<&mut WorstCall>) {
    calls.sort_by_key(|call| Reverse(call.cost));
    lighten_in_order(calls.into_iter().map(|call| (call.inside.as_mut(), call.waited_for.as_mut())));
}

/// The costliest call must come first.
pub(super) fn lighten_in_order<'a>(calls: impl Iterator<Item = (Option<&'a mut Inside>, Option<&'a mut WaitedFor>)>) {
    let mut frames = 0;
    let mut all_slices = 0;
    for (inside, waited_for) in calls {
        let own = inside.map(|inside| (&mut inside.stacks, &mut inside.slices));
        let others = waited_for.map(|waited_for| (&mut waited_for.stacks, &mut waited_for.slices));
        for (stacks, slices) in own.into_iter().chain(others) {
            let most_stacks = if frames > MOST_FRAMES { FEWEST_STACKS } else { usize::MAX };
            let most_slices = if all_slices > MOST_SLICES { FEWEST_SLICES } else { usize::MAX };
            if stacks.len() > most_stacks || slices.len() > most_slices {
                reduce(stacks, most_stacks, slices, most_slices);
            }
            all_slices += slices.len();
            frames += stacks.iter().map(|stack| stack.frames.len()).sum::<usize>();
        }
    }
}

#[cfg(test)]
mod tests {
    use slowcall_profile::{InsideStack, StackFrame};

    use super::*;

    fn call(cost: u64, stacks: usize) -> WorstCall {
        let mut stack = InsideStack::default();
        stack.time = 1;
        stack.frames = vec![StackFrame::default(); 100];
        let mut call = WorstCall::default();
        call.cost = cost;
        call.inside.insert(Inside::default()).stacks = vec![stack; stacks];
        call
    }

    #[test]
    fn the_cheaper_call_loses_its_lighter_stacks_and_keeps_their_time() {
        let [mut cheap, mut costly] = [call(1, 10), call(2, 1001)];
        lighten_calls(vec![&mut cheap, &mut costly]);
        let [cheap, costly] = [cheap, costly].map(|call| call.inside.unwrap().stacks);
        assert_eq!((cheap.len(), cheap.iter().map(|stack| stack.time).sum(), costly.len()), (4, 10, 1001));
    }
}
