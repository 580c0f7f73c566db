//! Keeps a call's slices in step with its stacks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use slowcall_profile::{InsideStack, Slice, ThreadState};

use crate::trace::{Piece, Timeline};

/// The slices of pieces that hold the indexes of stacks, and count from the start of their call.
pub(super) fn slices(pieces: impl Iterator<Item = Piece<usize>>, most: usize) -> Vec<Slice> {
    let mut timeline: Timeline<_> = pieces.collect();
    timeline.thin(most);
    let slice = |piece: &Piece<usize>| {
        let mut slice = Slice::default();
        slice.stack = piece.what as u32;
        slice.start = piece.span.start.as_nanos() as u64;
        slice.duration = (piece.span.end - piece.span.start).as_nanos() as u64;
        slice
    };
    timeline.pieces().iter().map(slice).collect()
}

/// Cuts off whatever lies after the end of the call.
pub(super) fn confine(slices: &mut Vec<Slice>, elapsed: u64) {
    slices.retain_mut(|slice| {
        slice.duration = slice.duration.min(elapsed.saturating_sub(slice.start));
        slice.duration > 0
    });
}

/// Sorts the stacks, the longest first. It keeps the first `most`, and one without frames for each state among the
/// others. It gives the new index for each old one.
pub(super) fn fold_lighter(stacks: &mut Vec<InsideStack>, most: usize) -> Vec<usize> {
    let mut new_indexes = vec![0; stacks.len()];
    let mut kept: Vec<_> = stacks.drain(..).enumerate().map(|(index, stack)| (stack, vec![index])).collect();
    kept.sort_by_key(|(stack, _)| Reverse(stack.time));
    let mut by_state = BTreeMap::<_, (InsideStack, Vec<usize>)>::new();
    for (stack, indexes) in kept.drain(most.min(kept.len())..) {
        let (rest, old_indexes) = by_state.entry(stack.state).or_default();
        rest.state = stack.state;
        rest.time += stack.time;
        rest.samples += stack.samples;
        rest.cut = stack.state != ThreadState::Runnable;
        old_indexes.extend(indexes);
    }
    kept.extend(by_state.into_values());
    kept.sort_by_key(|(stack, _)| Reverse(stack.time));
    for (stack, old_indexes) in kept {
        old_indexes.into_iter().for_each(|old| new_indexes[old] = stacks.len());
        stacks.push(stack);
    }
    new_indexes
}

/// Leaves a call with so many stacks that have frames, and so many slices.
pub(super) fn reduce(stacks: &mut Vec<InsideStack>, most_stacks: usize, list: &mut Vec<Slice>, most_slices: usize) {
    let new_indexes = fold_lighter(stacks, most_stacks);
    let piece = |slice: &Slice| Piece {
        span: Duration::from_nanos(slice.start)..Duration::from_nanos(slice.start + slice.duration),
        what: new_indexes[slice.stack as usize],
    };
    *list = slices(list.iter().map(piece), most_slices);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(time: u64, syscall: &str) -> InsideStack {
        let mut stack = InsideStack::default();
        stack.time = time;
        stack.syscall = syscall.to_owned();
        stack
    }

    fn one_after_another(stacks: &[InsideStack]) -> Vec<Slice> {
        let mut end = Duration::ZERO;
        let piece = |(what, stack): (usize, &InsideStack)| {
            let start = end;
            end += Duration::from_nanos(stack.time);
            Piece { span: start..end, what }
        };
        slices(stacks.iter().enumerate().map(piece), usize::MAX)
    }

    #[test]
    fn slices_follow_their_stacks_when_the_lighter_ones_come_to_outweigh_the_rest() {
        let mut stacks = vec![stack(5, "read"), stack(4, "write"), stack(3, "open")];
        let mut slices = one_after_another(&stacks);
        reduce(&mut stacks, 1, &mut slices, 10);
        let rows: Vec<_> =
            slices.iter().map(|slice| (&*stacks[slice.stack as usize].syscall, slice.duration)).collect();
        assert_eq!(rows, [("read", 5), ("", 7)]);
    }

    #[test]
    fn no_slice_outlasts_its_call() {
        let mut slices = one_after_another(&[stack(5, "read"), stack(4, "write"), stack(3, "open")]);
        confine(&mut slices, 7);
        assert_eq!(slices.iter().map(|slice| slice.duration).collect::<Vec<_>>(), [5, 2]);
    }
}
