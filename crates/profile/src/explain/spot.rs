//! Which code a set of sampled stacks points at.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::cause::{Callees, Code, Line};
use super::database_lock;
use crate::model::{InsideStack, StackFrame};

/// A spot accounts for some stacks if this percentage of their time is in or under it.
const ACCOUNTING_SHARE: u64 = 40;
/// A function is given beside a spot if this percentage of the spot's time is in or under it.
const MOSTLY: u64 = 60;
/// Failing that, up to [`MOST_PARTS`] functions with this percentage each are.
const PARTLY: u64 = 10;
const MOST_PARTS: usize = 3;
/// A function without lines is given with this many of its callers, since its name alone may say little.
const MOST_CALLERS: usize = 4;
const MOST_LINES: usize = 3;

/// The profiled function whose call the stacks are in.
#[derive(Clone, Copy)]
pub(super) struct Hooked<'a> {
    pub(super) function: &'a str,
    pub(super) module: &'a str,
}

/// A function, or one line of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Spot<'a> {
    function: &'a str,
    module: &'a str,
    line: Option<(&'a str, u32)>,
    line_is_start: bool,
}

impl<'a> Spot<'a> {
    fn function_of(frame: &'a StackFrame) -> Self {
        Self { function: &frame.function, module: &frame.module, line: None, line_is_start: false }
    }

    /// An address in a library is nothing that the user can look up, so all of them are one.
    fn callee_of(frame: &'a StackFrame) -> Self {
        let function = if frame.own || frame.is_named() { &frame.function } else { "" };
        Self { function, ..Self::function_of(frame) }
    }

    fn line_of(frame: &'a StackFrame) -> Option<Self> {
        let line = frame.file.as_deref().zip(frame.line)?;
        Some(Self { line: Some(line), line_is_start: frame.line_is_start, ..Self::function_of(frame) })
    }

    fn is_at(self, frame: &StackFrame) -> bool {
        self == Spot::function_of(frame) || Some(self) == Spot::line_of(frame)
    }

    /// Whether the stack is in it or under it.
    pub(super) fn holds(self, stack: &InsideStack) -> bool {
        stack.frames.iter().any(|frame| self.is_at(frame))
    }

    /// The function's name, or its module and offset.
    pub(super) fn name(self) -> String {
        if self.function.is_empty() {
            return format!("unnamed code of {}", self.module);
        }
        if self.function.starts_with("0x") {
            return format!("{}+{}", self.module, self.function);
        }
        self.function.to_owned()
    }

    pub(super) fn line(self) -> Option<Line> {
        self.line.map(|(file, number)| Line { file: file.to_owned(), number, is_start: self.line_is_start })
    }
}

/// The frames that the user can do most about: own ones with lines or from a JIT, else with names, else any own ones, else all.
///
/// A library in which the user has hooked a function counts as own code without lines. The names of that function's
/// callers would say nothing about where its time went.
fn blamable<'a>(stack: &'a InsideStack, hooked: Hooked<'a>) -> impl Iterator<Item = &'a StackFrame> {
    // A function's module is named as it was loaded, and a frame's by the file that such a link leads to.
    let native_hook = stack.frames.iter().find(|frame| !frame.is_python() && frame.is_of(hooked.function));
    let module = native_hook.map_or(hooked.module, |frame| &frame.module);
    let is_hooked_module = move |frame: &StackFrame| !frame.module.is_empty() && frame.module == module;
    let is_library = !stack.frames.iter().any(|frame| frame.own && is_hooked_module(frame));
    let rank = move |frame: &StackFrame| match frame {
        StackFrame { own: true, line: Some(_), .. } => 3,
        StackFrame { own: true, .. } if frame.is_generated() => 3,
        // A Python library's line says more than the interpreter's functions beneath it.
        StackFrame { line: Some(_), .. } if frame.is_python() => 2,
        StackFrame { own: false, .. } if !(is_library && is_hooked_module(frame)) => 0,
        _ if frame.is_named() && !is_start(frame) => 2,
        _ => 1,
    };
    // The line that called the program's own hooked function is never the one to fix.
    let own_hook = stack.frames.iter().rposition(|frame| frame.own && frame.is_of(hooked.function));
    let inside = &stack.frames[..own_hook.map_or(stack.frames.len(), |index| index + 1)];
    // How a database sleeps on a lock says nothing about who wanted it.
    let acquiring = database_lock::awaited_by(stack).and_then(|(_, index)| inside.get(index..));
    let inside = acquiring.filter(|frames| !frames.is_empty()).unwrap_or(inside);
    let best = inside.iter().map(rank).max().unwrap_or(0);
    inside.iter().filter(move |frame| rank(frame) == best)
}

/// The code that every program starts in, whose name says nothing unless it comes with a line.
fn is_start(frame: &StackFrame) -> bool {
    frame.line.is_none() && matches!(frame.function.as_str(), "main" | "_start")
}

/// The spots of some frames, each line before its function.
fn spots<'a>(frames: impl Iterator<Item = &'a StackFrame>) -> impl Iterator<Item = Spot<'a>> {
    frames.flat_map(|frame| Spot::line_of(frame).into_iter().chain([Spot::function_of(frame)]))
}

pub(super) fn total(stacks: &[&InsideStack]) -> u64 {
    stacks.iter().map(|stack| stack.time).fold(0, u64::saturating_add)
}

fn share(time: u64, percent: u64) -> u64 {
    (u128::from(time) * u128::from(percent) / 100) as u64
}

/// The time in or under each of the spots that `spots_of` gives. Recursion counts once.
fn inclusive<'a, Spots: Iterator<Item = Spot<'a>>>(
    stacks: &[&'a InsideStack],
    spots_of: impl Fn(&'a InsideStack) -> Spots,
) -> HashMap<Spot<'a>, u64> {
    let mut times = HashMap::<_, u64>::new();
    for stack in stacks {
        for spot in spots_of(stack).collect::<HashSet<_>>() {
            let time = times.entry(spot).or_default();
            *time = time.saturating_add(stack.time);
        }
    }
    times
}

/// Of the spots with at least `percent` of the time, the one that is the innermost such spot for the longest.
fn innermost<'a, Spots: Iterator<Item = Spot<'a>>>(
    stacks: &[&'a InsideStack],
    percent: u64,
    spots_of: impl Fn(&'a InsideStack) -> Spots + Copy,
) -> Option<Spot<'a>> {
    let times = inclusive(stacks, spots_of);
    let least = share(total(stacks), percent);
    let has_share = |spot: &Spot| times[spot] >= least;
    let nearest = inclusive(stacks, |stack| spots_of(stack).find(has_share).into_iter());
    // A caller is the nearest for the stacks that miss its callee, which must not put it first.
    let rank = |&(spot, time): &(Spot<'a>, u64)| (time >= least, time, Reverse(spot));
    let is_caller = |spot: Spot| {
        let above_another = |stack: &&'a InsideStack| spots_of(stack).filter(has_share).skip(1).any(|at| at == spot);
        let under_others: Vec<_> = stacks.iter().copied().filter(above_another).collect();
        total(&under_others) >= least
    };
    let leading = nearest.iter().map(|(&spot, &time)| (spot, time));
    let best = leading.clone().filter(|&(spot, _)| !is_caller(spot)).max_by_key(rank);
    best.or_else(|| leading.max_by_key(rank)).map(|(spot, _)| spot)
}

/// The innermost spot that accounts for the stacks.
pub(super) fn accounting<'a>(stacks: &[&'a InsideStack], hooked: Hooked<'a>) -> Option<Spot<'a>> {
    innermost(stacks, ACCOUNTING_SHARE, |stack| spots(blamable(stack, hooked)))
}

/// The spots with at least `percent` of the stacks' time.
pub(super) fn with_share<'a>(stacks: &[&'a InsideStack], percent: u64) -> Vec<Spot<'a>> {
    let least = share(total(stacks), percent);
    let times = inclusive(stacks, |stack| spots(frames(stack)));
    times.into_iter().filter(|&(_, time)| time >= least).map(|(spot, _)| spot).collect()
}

/// Describes a spot from the stacks that it holds.
pub(super) fn code<'a>(spot: Spot<'a>, stacks: &[&'a InsideStack], hooked: Hooked<'a>) -> Code {
    let lines = lines(spot, stacks);
    let needs_callers = lines.is_empty() && spot.function != hooked.function;
    let callers = if needs_callers { callers(spot, stacks, hooked) } else { Vec::new() };
    let lacks_own = |stack: &&InsideStack| stack.cut && !stack.frames.iter().any(|frame| frame.own);
    let is_cut_off = spot.module != hooked.module && stacks.iter().all(lacks_own);
    Code { function: spot.name(), lines, callers, callees: callees(spot, stacks), called_from: None, is_cut_off }
}

/// The own line that called the spot's function in most of the stacks, unless that is outside the hooked call.
pub(super) fn called_from<'a>(
    spot: Spot<'a>,
    stacks: &[&'a InsideStack],
    hooked: Hooked<'a>,
) -> Option<(String, Line)> {
    let caller = |stack| {
        let mut outer = blamable(stack, hooked).skip_while(|frame| !spot.is_at(frame));
        outer.find(|frame| frame.function != spot.function).and_then(Spot::line_of).into_iter()
    };
    let least = share(total(stacks), MOSTLY);
    let (caller, _) = inclusive(stacks, caller).into_iter().find(|&(_, time)| time >= least)?;
    let is_inside = |stack: &&InsideStack| stack.frames.iter().any(|frame| frame.own && frame.is_of(hooked.function));
    stacks.iter().any(is_inside).then_some((caller.name(), caller.line()?))
}

/// The spot's line, or the costliest lines of its function.
fn lines(spot: Spot, stacks: &[&InsideStack]) -> Vec<Line> {
    let line_in = |stack| {
        let frame = frames(stack).find(|frame| spot.is_at(frame));
        frame.and_then(Spot::line_of).into_iter()
    };
    let mut lines: Vec<_> = inclusive(stacks, line_in).into_iter().collect();
    lines.sort_by_key(|&(line, time)| (Reverse(time), line));
    let least = lines.first().map_or(0, |&(_, time)| time / 4);
    lines.iter().take(MOST_LINES).filter(|&&(_, time)| time >= least).filter_map(|(line, _)| line.line()).collect()
}

fn frames(stack: &InsideStack) -> std::slice::Iter<'_, StackFrame> {
    stack.frames.iter()
}

/// The nearest callers that most of the stacks share, outermost first.
fn callers<'a>(spot: Spot<'a>, stacks: &[&'a InsideStack], hooked: Hooked<'a>) -> Vec<String> {
    let above = |stack| {
        let outer = blamable(stack, hooked).skip_while(|frame| !spot.is_at(frame));
        let inside_hook = outer.take_while(|frame| frame.function != hooked.function);
        let telling = inside_hook.filter(|frame| frame.is_named() && !is_start(frame));
        telling.map(Spot::function_of).filter(|&caller| caller != spot)
    };
    let times = inclusive(stacks, above);
    let least = share(total(stacks), MOSTLY);
    let shared = |stack| above(stack).filter(|caller| times[caller] >= least).collect::<Vec<_>>();
    let mut chain = stacks.iter().copied().map(shared).max_by_key(Vec::len).unwrap_or_default();
    let mut seen = HashSet::new();
    chain.retain(|&caller| seen.insert(caller));
    chain.iter().take(MOST_CALLERS).rev().map(|caller| caller.name()).collect()
}

/// What the spot called. Functions without names are passed over, unless no other has most of the time.
fn callees<'a>(spot: Spot<'a>, stacks: &[&'a InsideStack]) -> Callees {
    let below = |stack| frames(stack).take_while(move |frame| !spot.is_at(frame));
    let named_below = |stack| below(stack).filter(|frame| frame.is_named()).map(Spot::function_of);
    let most = share(total(stacks), MOSTLY);
    let mut called = Vec::from_iter(inclusive(stacks, |stack| named_below(stack).last().into_iter()));
    called.retain(|&(_, time)| time >= share(total(stacks), PARTLY));
    called.sort_by_key(|&(callee, time)| (Reverse(time), callee));
    if let Some(&(callee, _)) = called.first().filter(|&&(_, time)| time >= most) {
        let leaf = innermost(stacks, MOSTLY, named_below).filter(|&leaf| leaf != callee);
        return Callees { mostly: [callee].into_iter().chain(leaf).map(Spot::name).collect(), partly: Vec::new() };
    }
    let nameless = inclusive(stacks, |stack| below(stack).last().map(Spot::callee_of).into_iter());
    Callees {
        mostly: nameless.into_iter().filter(|&(_, time)| time >= most).map(|(callee, _)| callee.name()).collect(),
        partly: called.iter().take(MOST_PARTS).map(|(callee, _)| callee.name()).collect(),
    }
}
