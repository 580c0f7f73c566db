//! The lines that a profile's causes name.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use crate::explain::{self, Explainer, Line};
use crate::model::{Function, InFlight, Inside, InsideStack, Profile, Source, StackFrame, WaitedFor, WorstCall};

/// The lines of the costliest causes and calls come first.
const MOST_LINES: usize = 256;

/// A line that a cause names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedLine {
    /// The file, as stack frames name it.
    pub file: String,
    /// Counted from 1.
    pub number: u32,
    /// The process that was seen there.
    pub pid: u32,
    /// The module of its code.
    pub module: String,
}

/// What was sampled of a call.
#[derive(Clone, Copy)]
struct Sampled<'a> {
    pid: u32,
    inside: Option<&'a Inside>,
    stuck: Option<&'a InsideStack>,
    waited_for: Option<&'a WaitedFor>,
}

impl<'a> Sampled<'a> {
    fn of(call: &'a WorstCall) -> Self {
        Self { pid: call.pid, inside: call.inside.as_ref(), stuck: None, waited_for: call.waited_for.as_ref() }
    }

    fn in_flight(call: &'a InFlight) -> Self {
        let InFlight { pid, inside, stuck, waited_for, .. } = call;
        Self { pid: *pid, inside: inside.as_ref(), stuck: stuck.as_ref(), waited_for: waited_for.as_ref() }
    }

    /// Each with its process.
    fn frames(self) -> impl Iterator<Item = (u32, &'a StackFrame)> {
        let own = self.inside.into_iter().flat_map(|inside| &inside.stacks).chain(self.stuck);
        let others = self.waited_for.into_iter().flat_map(|other| other.stacks.iter().map(|stack| (other.pid, stack)));
        let stacks = own.map(move |stack| (self.pid, stack)).chain(others);
        stacks.flat_map(|(pid, stack)| stack.frames.iter().map(move |frame| (pid, frame)))
    }

    fn locate(self, Line { file, number, .. }: Line) -> Option<NamedLine> {
        let (pid, frame) =
            self.frames().find(|(_, frame)| frame.line == Some(number) && frame.file.as_ref() == Some(&file))?;
        Some(NamedLine { file, number, pid, module: frame.module.clone() })
    }
}

/// The named lines that the profile has no text for, each once: those of its causes, of its calls in flight and of its
/// other worst calls.
pub fn lacking(profile: &Profile) -> Vec<NamedLine> {
    let mut causes = Vec::new();
    let mut calls = Vec::new();
    for function in &profile.functions {
        causes.extend(function.causes.iter().filter_map(|cause| Some((cause.total, function, cause.worst.as_ref()?))));
        calls
            .extend(function.kept_calls().filter(|call| call.inside.is_some()).map(|call| (call.cost, function, call)));
    }
    causes.sort_by_key(|&(total, ..)| Reverse(total));
    calls.sort_by_key(|&(cost, ..)| Reverse(cost));
    let explainer = Explainer::new(profile);
    let with_lines = |(_, function, call)| (Sampled::of(call), explainer.lines(function, call));
    let stuck = |call| (Sampled::in_flight(call), explain::stuck_lines(call, &profile.functions));
    let all = causes.into_iter().map(with_lines).chain(profile.in_flight.iter().map(stuck));
    let all = all.chain(calls.into_iter().map(with_lines));
    let named = all.flat_map(|(sampled, lines)| lines.into_iter().filter_map(move |line| sampled.locate(line)));

    let mut seen = HashSet::new();
    let distinct = named.filter(|line| line.number > 0 && seen.insert((line.file.clone(), line.number)));
    distinct.take(MOST_LINES).filter(|line| !profile.sources.iter().any(|piece| holds(piece, line))).collect()
}

fn holds(piece: &Source, line: &NamedLine) -> bool {
    let index = line.number.checked_sub(piece.first_line);
    index.is_some_and(|index| (index as usize) < piece.lines.len()) && piece.file == line.file
}

/// Every file that a sampled stack names.
pub fn files(profile: &Profile) -> BTreeSet<&str> {
    frames(profile).filter_map(|frame| frame.file.as_deref()).collect()
}

pub(super) fn frames(profile: &Profile) -> impl Iterator<Item = &StackFrame> {
    let ended = profile.functions.iter().flat_map(Function::kept_calls).map(Sampled::of);
    ended.chain(profile.in_flight.iter().map(Sampled::in_flight)).flat_map(Sampled::frames).map(|(_, frame)| frame)
}
