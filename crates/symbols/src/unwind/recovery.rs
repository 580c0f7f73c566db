//! Unwinds a frame whose rules need a frame pointer that is not known, as the kernel gives none for a blocked thread.
//!
//! Most frames have a fixed size, which their code tells. One that is realigned or has used `alloca` is searched for
//! its return address, from the least size up. Its locals may still hold whole frames of calls that have returned, so
//! each candidate is tried by walking on from it, and the stack is cut if it can be read in two ways.

use super::calls::Route;
use super::registers::{Position, Registers, RuntimeAddress};
use super::rules::{Step, Stop};
use super::stack::{Place, Stack};
use crate::arch::FrameSize;
use crate::arch::stack::{RETURN_ADDRESS_ABOVE_FRAME_POINTER, WORD};

const MOST_BYTES_SEARCHED: u64 = 1 << 20;
const MOST_CANDIDATES: usize = 64;
const MOST_FRAMES_CHECKED: usize = 1024;
/// The libraries that call `main` and threads' first functions, by the starts of their sonames.
const STARTERS: [&str; 3] = ["libc.so.", "libpthread.so.", "libstdc++.so."];

/// A frame that lacks its frame pointer.
#[derive(Clone, Copy)]
pub(super) struct Recovery<'a> {
    stack: Stack<'a>,
    place: Place,
    registers: Registers,
    size: FrameSize,
}

/// A frame that was passed in walking on from a candidate.
struct Passed {
    place: Place,
    step: Step,
}

enum Verdict {
    Certain,
    /// It fits, but so does another reading of the stack.
    Ambiguous,
    Rejected,
}

impl<'a> Recovery<'a> {
    pub fn new(stack: Stack<'a>, place: Place, registers: Registers) -> Self {
        Self { stack, place, registers, size: stack.module(place).frame_size(place.address.0) }
    }

    /// The step to the frame's caller, if that is certain.
    pub fn step(&self) -> Option<Step> {
        match self.size.exact() {
            Some(size) => self.step_with_size(size),
            None => self.search(),
        }
    }

    /// The step that follows if the frame has this size, provided that it leads to just after a call.
    fn step_with_size(&self, size: u64) -> Option<Step> {
        let position = self.stack.position_in(self.slot_with_size(size)?)?;
        if !self.stack.can_return_to(position) {
            return None;
        }
        let frame_pointer = Some(self.registers.stack_pointer.0 + size);
        let step = self.stack.step(self.place, Registers { frame_pointer, ..self.registers }).ok()?;
        (step.caller.position == position).then_some(step)
    }

    fn slot_with_size(&self, size: u64) -> Option<RuntimeAddress> {
        let frame_pointer = self.registers.stack_pointer.0.checked_add(size)?;
        frame_pointer.checked_add(RETURN_ADDRESS_ABOVE_FRAME_POINTER).map(RuntimeAddress)
    }

    /// The sizes that the frame can have, as far as the stack can be read.
    fn sizes(&self) -> impl Iterator<Item = u64> {
        let most = self.size.most.unwrap_or(u64::MAX).min(self.size.least.saturating_add(MOST_BYTES_SEARCHED));
        let sizes = (self.size.least..=most).step_by(WORD as usize);
        sizes.take_while(|&size| self.slot_with_size(size).and_then(self.stack.read).is_some())
    }

    fn search(&self) -> Option<Step> {
        let candidates = self.sizes().filter_map(|size| {
            let step = self.step_with_size(size)?;
            Some((step, self.stack.route(step.caller.position, self.place)?))
        });
        let mut has_passed_direct_call = false;
        for (step, route) in candidates.take(MOST_CANDIDATES) {
            match self.judge(step, route) {
                // The direct call may be the real one, with something further out that can't be unwound.
                Verdict::Certain if route == Route::Indirect && has_passed_direct_call => return None,
                Verdict::Certain => return Some(step),
                Verdict::Ambiguous => return None,
                Verdict::Rejected => has_passed_direct_call |= route == Route::Direct,
            }
        }
        None
    }

    fn judge(&self, candidate: Step, route: Route) -> Verdict {
        let mut chain = Vec::new();
        let is_ambiguous = match (self.walk_on(candidate.caller, &mut chain), route) {
            (Some(Stop::Outermost), Route::Direct) => {
                // A direct call is left over only if the function is called in two ways, from two depths.
                self.rivals(&chain).any(|(_, rival)| self.is_explained(rival.place, rival.step.caller.position))
            }
            (Some(Stop::Outermost), Route::Indirect) => {
                // Every stack has the call that started its thread, so a search that missed the real one finds that.
                let is_last_resort = self.size.most.is_none() && self.is_start_of_thread(&chain) && !self.is_main();
                let has_rival = self.rivals(&chain).any(|(index, _)| !self.is_start_of_thread(&chain[index + 1..]));
                is_last_resort || has_rival || self.is_claimed(candidate)
            }
            (Some(Stop::Outermost), Route::Untraceable) => true,
            // The few bytes of padding in a realigned frame have no room for another frame of the same function.
            (Some(_), Route::Direct) if self.size.most.is_some() => false,
            _ => return Verdict::Rejected,
        };
        if is_ambiguous { Verdict::Ambiguous } else { Verdict::Certain }
    }

    /// Adds the frames from `next` outwards to `chain`, and says why it stopped. Gives `None` on finding a return
    /// address whose call can't have led to the frame that holds it.
    fn walk_on(&self, mut next: Registers, chain: &mut Vec<Passed>) -> Option<Stop> {
        for _ in 0..MOST_FRAMES_CHECKED {
            let registers = self.stack.past_signal(next)?;
            if self.stack.is_generated(registers.position.instruction()) {
                next = self.stack.step_generated(registers)?.caller;
                continue;
            }
            let place = self.stack.locate(registers.position.instruction())?;
            let step = match self.stack.step(place, registers) {
                Ok(step) => step,
                Err(stop) => return Some(stop),
            };
            self.stack.route(step.caller.position, place)?;
            next = step.caller;
            chain.push(Passed { place, step });
        }
        Some(Stop::Stuck)
    }

    /// The frames of other functions whose return address could as well be this frame's, with their indices. The frame
    /// and those inside it would then be left over.
    fn rivals<'b>(&self, chain: &'b [Passed]) -> impl Iterator<Item = (usize, &'b Passed)> {
        let highest = self.size.most.and_then(|most| self.slot_with_size(most)).map_or(u64::MAX, |slot| slot.0);
        chain.iter().enumerate().filter(move |(_, passed)| {
            passed.step.return_slot.is_some_and(|slot| slot.0 <= highest)
                && !self.stack.is_same_function(passed.place, self.place)
                && self.stack.route(passed.step.caller.position, self.place).is_some()
        })
    }

    /// Whether these outer frames, which lack the very outermost, only start the thread. Each makes its call once.
    fn is_start_of_thread(&self, outer: &[Passed]) -> bool {
        let is_starter = |soname: &str| STARTERS.iter().any(|starter| soname.starts_with(starter));
        outer.iter().all(|passed| self.stack.module(passed.place).soname().is_some_and(is_starter))
    }

    fn is_main(&self) -> bool {
        let mut functions = self.stack.module(self.place).function_symbols();
        functions.any(|symbol| symbol.covers(self.place.address.0) && symbol.name() == Some("main"))
    }

    /// Whether a direct call from the function at `caller` would have left a frame of `callee` at the same depth.
    fn is_explained(&self, callee: Place, caller: Position) -> bool {
        self.stack.call_at(caller).is_some_and(|(caller, _)| self.stack.calls_directly(caller, callee))
    }

    /// Whether another function's frame ends at the candidate's return address, and may be live. The real return
    /// address would then be a lower one that could not be checked, such as one into generated code.
    fn is_claimed(&self, candidate: Step) -> bool {
        let Some(end) = candidate.return_slot else { return true };
        let caller = candidate.caller.position;
        let caller_module = self.stack.call_at(caller).map(|(place, _)| place.module);
        // The frames that a third module leaves behind are those of library calls, and of hooks.
        let is_near = |other: Place| other.module == self.place.module || Some(other.module) == caller_module;
        let slots = self.sizes().filter_map(|size| self.slot_with_size(size)).take_while(|slot| slot.0 < end.0);
        let others = slots.filter_map(|slot| self.frame_returned_to_from(slot));
        others.filter(|other| other.step.return_slot == Some(end)).any(|other| {
            is_near(other.place)
                && !self.stack.is_same_function(other.place, self.place)
                && !self.is_explained(other.place, caller)
        })
    }

    /// The frame that the word at `slot` would return to, if it can be unwound without a search.
    fn frame_returned_to_from(&self, slot: RuntimeAddress) -> Option<Passed> {
        let position = self.stack.position_in(slot)?;
        let (place, _) = self.stack.call_at(position)?;
        let registers = Registers {
            position,
            stack_pointer: slot.offset(WORD.cast_signed())?,
            frame_pointer: None,
            link_register: None,
        };
        let step = self.stack.step(place, registers).ok().or_else(|| {
            let other = Self::new(self.stack, place, registers);
            other.step_with_size(other.size.exact()?)
        })?;
        Some(Passed { place, step })
    }
}
