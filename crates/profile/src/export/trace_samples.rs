//! A thread's slices as bars that nest: a bar for each stack frame, and under those one for the thread's state.

use crate::model::{InsideStack, Slice, StackFrame};

/// Of a deeper stack, only the innermost frames are shown.
const MOST_FRAMES: usize = 128;
const UNKNOWN_CALLERS: &str = "[stack cut]";

pub(super) struct Bar<'a> {
    pub(super) what: Shown<'a>,
    pub(super) start: u64,
    pub(super) end: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Shown<'a> {
    Function(&'a str),
    State(&'a InsideStack),
}

/// A bar comes before those inside it. A function's goes on for as long as slices that touch are in it.
pub(super) fn bars<'a>(stacks: &'a [InsideStack], slices: &[Slice], length: u64) -> Vec<Bar<'a>> {
    let mut bars = Vec::<Bar>::new();
    // The functions of the slice before, outermost first, with the indexes of their bars.
    let mut open = Vec::<(&str, usize)>::new();
    let mut previous_end = 0;
    for slice in slices {
        let start = slice.start.max(previous_end);
        let end = slice.start.saturating_add(slice.duration).min(length);
        let Some(stack) = stacks.get(slice.stack as usize).filter(|_| start < end) else { continue };
        let shared = open.iter().zip(functions(stack)).take_while(|((open, _), function)| open == function).count();
        open.truncate(if start == previous_end { shared } else { 0 });
        for &(_, index) in &open {
            bars[index].end = end;
        }
        for function in functions(stack).skip(open.len()) {
            open.push((function, bars.len()));
            bars.push(Bar { what: Shown::Function(function), start, end });
        }
        bars.push(Bar { what: Shown::State(stack), start, end });
        previous_end = end;
    }
    bars
}

/// Outermost first.
fn functions(stack: &InsideStack) -> impl Iterator<Item = &str> {
    let mark = (stack.cut || stack.frames.len() > MOST_FRAMES).then_some(UNKNOWN_CALLERS);
    mark.into_iter().chain(stack.frames.iter().take(MOST_FRAMES).rev().map(|frame| frame.function.as_str()))
}

/// The program's innermost line in a stack, or else any library's.
pub(super) fn line(stack: &InsideStack) -> Option<String> {
    let own = stack.frames.iter().filter(|frame| frame.own);
    own.chain(&stack.frames).find_map(StackFrame::file_and_line)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{blocked, running};

    fn rows(slices: &[(u32, u64, u64)]) -> Vec<String> {
        let stacks = [running(1, "parse:1 handle:2"), blocked(1, "read", "", "load:3 handle:4")];
        let slices: Vec<_> = slices.iter().map(|&(stack, start, duration)| Slice { stack, start, duration }).collect();
        let row = |Bar { what, start, end }| match what {
            Shown::Function(name) => format!("{name} {start}-{end}"),
            Shown::State(stack) => format!("{:?} {start}-{end}", stack.state),
        };
        bars(&stacks, &slices, 100).into_iter().map(row).collect()
    }

    #[test]
    fn a_caller_spans_the_slices_that_touch() {
        let expected = ["handle 5-30", "parse 5-10", "Running 5-10", "load 10-30", "Blocked 10-30"];
        assert_eq!(rows(&[(0, 5, 5), (1, 10, 20)]), expected);
    }

    #[test]
    fn no_bar_spans_unseen_time() {
        assert_eq!(rows(&[(0, 5, 5), (1, 11, 20)])[0], "handle 5-10");
    }

    #[test]
    fn slices_that_overlap_or_outlast_the_call_are_cut() {
        assert_eq!(rows(&[(0, 0, 50), (1, 40, u64::MAX), (9, 0, 1)])[3..], ["load 50-100", "Blocked 50-100"]);
    }
}
