//! Finds a function again in a stack that it has left by a tail call. Otherwise its caller would be blamed.

use std::cell::RefCell;
use std::collections::HashMap;

use slowcall_control::{Hooker, frames_at};
use slowcall_profile::StackFrame;

use crate::stacks::{Place, Stack};

/// The function whose calls some stacks were taken in.
#[derive(Default)]
pub struct Hook {
    entries: Vec<Place>,
    /// Its frames, by the start of the function that it jumped to. There are none if it can't have jumped there.
    jumps: RefCell<HashMap<Place, Vec<StackFrame>>>,
    /// The same for any function, by its caller's call too.
    named_jumps: RefCell<HashMap<(Place, Place), Vec<StackFrame>>>,
}

impl Hook {
    pub fn new(hooker: &Hooker, name: &str) -> Self {
        let entries = hooker.entries(name).into_iter().map(|(object, address)| Place { object, address }).collect();
        Self { entries, ..Self::default() }
    }

    /// The index of the frame that it jumped to, and the frames that it would have had above that.
    pub fn missing_from(&self, stack: &Stack) -> Option<(usize, Vec<StackFrame>)> {
        let gated =
            || stack.gated.iter().filter_map(|&index| Some((index, stack.frames[index].place()?.function_start())));
        if gated().any(|(_, start)| self.entries.contains(&start)) {
            return None;
        }
        let mut jumps = self.jumps.borrow_mut();
        let with_frames = gated()
            .map(|(index, start)| (index, jumps.entry(start).or_insert_with(|| jump_to(&self.entries, start)).clone()));
        let mut possible = with_frames.filter(|(_, frames)| !frames.is_empty());
        possible.next().filter(|_| possible.next().is_none())
    }

    /// The frames of the function that `call` names, if the stack has another module's in its place.
    pub fn between(&self, callee: Place, call: Place) -> Vec<StackFrame> {
        if std::ptr::eq(callee.object, call.object) {
            return Vec::new();
        }
        let find = || {
            let named = call.object.module.own_callee_at(call.address).map(|address| Place { address, ..call });
            jump_to(named.as_slice(), callee)
        };
        self.named_jumps.borrow_mut().entry((callee.function_start(), call)).or_insert_with(find).clone()
    }
}

fn jump_to(entries: &[Place], callee: Place) -> Vec<StackFrame> {
    let mut jumps = Vec::new();
    for entry in entries {
        let addresses = entry.object.module.jumps_towards(entry.address, &callee.object.module, callee.address);
        jumps.extend(addresses.into_iter().map(|address| (entry, address)));
    }
    let Some(&(entry, address)) = jumps.first() else { return Vec::new() };
    let mut frames = frames_at(entry.object, address, || entry.address);
    // Which of several jumps it took is not known.
    if jumps.len() > 1 {
        frames.retain(|frame| !frame.inlined);
        frames.iter_mut().for_each(|frame| frame.line = None);
    }
    frames
}
