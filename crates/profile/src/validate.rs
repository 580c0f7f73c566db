//! Checks that the parts of a profile agree on which functions there are, and that no list is absurdly long.

use std::collections::HashSet;

use crate::model::{Inside, InsideStack, Profile, Slice, WaitedFor};
use crate::sources::MOST_PIECES;

// Causes and stacks are compared in pairs. These are more than slowcall ever writes.
const MOST_CAUSES: usize = 256;
const MOST_STACKS: usize = 1024;
const MOST_FRAMES: usize = 65_536;
const MOST_SLICES: usize = 4096;
const MOST_MOMENTS: usize = 4096;

/// The error says which row is wrong.
pub(crate) fn ids(profile: &Profile) -> Result<(), String> {
    let mut known = HashSet::with_capacity(profile.functions.len());
    if let Some(function) = profile.functions.iter().find(|function| !known.insert(function.id)) {
        return Err(format!("two functions have the id {}", function.id));
    }
    for (row, path) in profile.paths.iter().enumerate() {
        if path.path.is_empty() {
            return Err(format!("paths[{row}] has no names"));
        }
        if path.ids.len() != path.path.len() {
            return Err(format!("paths[{row}] does not have one id for each name"));
        }
        if let Some(id) = path.ids.iter().flatten().find(|id| !known.contains(id)) {
            return Err(format!("paths[{row}] uses the id {id}, which no function has"));
        }
    }
    for (row, thread) in profile.threads.iter().enumerate() {
        let mut ids = thread.functions.iter().flat_map(|share| [Some(share.id), share.dearest_child]).flatten();
        if let Some(id) = ids.find(|id| !known.contains(id)) {
            return Err(format!("threads[{row}] uses the id {id}, which no function has"));
        }
    }
    for (row, function) in profile.functions.iter().enumerate() {
        let mut ids = function.kept_calls().flat_map(|call| &call.children).filter_map(|child| child.id);
        if let Some(id) = ids.find(|id| !known.contains(id)) {
            return Err(format!("a call in functions[{row}] uses the id {id}, which no function has"));
        }
    }
    Ok(())
}

/// The error says which row is too long, or has a slice without a stack.
pub(crate) fn lengths(profile: &Profile) -> Result<(), String> {
    for (row, function) in profile.functions.iter().enumerate() {
        if function.causes.len() > MOST_CAUSES {
            return Err(format!("functions[{row}] has over {MOST_CAUSES} causes"));
        }
        for cause in &function.causes {
            if cause.moments.len() > MOST_MOMENTS {
                return Err(format!("a cause in functions[{row}] has over {MOST_MOMENTS} moments"));
            }
            let checked = inside_lengths(cause.inside.as_ref(), None);
            checked.map_err(|excess| format!("a cause in functions[{row}] has {excess}"))?;
        }
        for call in function.kept_calls() {
            let checked = inside_lengths(call.inside.as_ref(), call.waited_for.as_ref());
            checked.map_err(|excess| format!("a call in functions[{row}] has {excess}"))?;
        }
    }
    if profile.sources.len() > MOST_PIECES {
        return Err(format!("it has over {MOST_PIECES} sources"));
    }
    for (row, call) in profile.in_flight.iter().enumerate() {
        let checked = inside_lengths(call.inside.as_ref(), call.waited_for.as_ref());
        let checked = checked.and_then(|()| stack_lengths(call.stuck.as_slice()));
        checked.map_err(|excess| format!("in_flight[{row}] has {excess}"))?;
    }
    Ok(())
}

fn inside_lengths(inside: Option<&Inside>, waited_for: Option<&WaitedFor>) -> Result<(), String> {
    inside.map_or(Ok(()), |inside| sliced_stacks(&inside.stacks, &inside.slices))?;
    waited_for.map_or(Ok(()), |waited_for| sliced_stacks(&waited_for.stacks, &waited_for.slices))
}

fn sliced_stacks(stacks: &[InsideStack], slices: &[Slice]) -> Result<(), String> {
    if slices.len() > MOST_SLICES {
        return Err(format!("over {MOST_SLICES} slices"));
    }
    if let Some(slice) = slices.iter().find(|slice| slice.stack as usize >= stacks.len()) {
        return Err(format!("a slice of stacks[{}], which is not there", slice.stack));
    }
    stack_lengths(stacks)
}

fn stack_lengths(stacks: &[InsideStack]) -> Result<(), String> {
    if stacks.len() > MOST_STACKS {
        return Err(format!("over {MOST_STACKS} stacks"));
    }
    if stacks.iter().any(|stack| stack.frames.len() > MOST_FRAMES) {
        return Err(format!("a stack of over {MOST_FRAMES} frames"));
    }
    Ok(())
}
