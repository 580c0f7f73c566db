//! A thread's Python frames at one moment, and their places among its native ones.

use super::chain::Chain;
use super::code::Codes;
use crate::stacks::{Frame, Stack, Unwound};

const MOST_FRAMES: usize = 128;
/// The evaluator's pointer is to the instruction, or to the end of a cache of at most this many bytes after it.
const LONGEST_INSTRUCTION: u64 = 22;

#[derive(Clone, Debug)]
pub struct Reading {
    pub(super) chain: Chain,
    /// The thread had the GIL during a garbage collection.
    pub(super) is_during_collection: bool,
    /// That collection is known to be its own.
    pub(super) is_collecting: bool,
}

/// What a native sample shows of the instruction that its innermost evaluator was at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Witness {
    /// It was not at a reading's.
    Against,
    /// It holds a pointer to that instruction, and to others. Either may be left over from an earlier moment.
    Mixed,
    /// It holds a pointer to that instruction alone.
    For,
}

impl Reading {
    pub fn is_same(&self, other: &Self) -> bool {
        self.chain.is_same(&other.chain)
    }

    /// Takes in the last look's reading. While a finalizer has let go of the GIL, another thread can run during a
    /// collection, but only the collector stays at one instruction.
    pub fn follow(&mut self, earlier: &Self) {
        self.is_collecting |= self.is_during_collection && earlier.is_during_collection && self.is_same(earlier);
    }

    /// The Python frames, with no native ones.
    pub fn alone(&self) -> Stack {
        self.merge(Unwound::default())
    }

    /// Puts each run of Python frames in the place of the evaluator's frame that runs it.
    pub fn merge(&self, native: Unwound) -> Stack {
        let mut links = self.chain.links.iter().take(MOST_FRAMES).peekable();
        let mut stack = Stack::default();
        let mut collector = self.is_collecting.then_some(Frame::Collector);
        let mut add_below = |end: u64, frames: &mut Vec<Frame>| {
            let before = frames.len();
            while let Some(link) = links.next_if(|link| link.evaluator < end) {
                frames.extend(collector.take());
                frames.extend(link.code.frame_at(link.instruction).map(Frame::Python));
            }
            frames.len() > before
        };
        let is_whole = self.chain.is_complete && self.chain.links.len() <= MOST_FRAMES;
        // Past the last of the Python frames that are kept, native ones would leave a hole in the stack.
        let last = self.chain.links.iter().take(MOST_FRAMES).next_back().map_or(0, |link| link.evaluator);
        for (index, frame) in native.stack.frames.into_iter().enumerate() {
            let Some(&return_slot) = native.return_slots.get(index) else { break };
            if !is_whole && return_slot > last {
                break;
            }
            // With `-X perf`, each Python function has generated code of its name as well.
            let is_trampoline = matches!(&frame, Frame::Generated(Some(name)) if name.starts_with("py::"));
            if !add_below(return_slot, &mut stack.frames) && !is_trampoline {
                stack.gated.extend(native.stack.gated.contains(&index).then_some(stack.frames.len()));
                stack.frames.push(frame);
            }
        }
        add_below(u64::MAX, &mut stack.frames);
        stack.is_complete = is_whole;
        stack
    }

    /// The evaluator keeps its place in a register, which its callees save, or else in its own frame.
    pub(super) fn witness(&self, native: &Unwound, registers: &[u64], stack: &[u8], codes: &Codes) -> Witness {
        let Some(innermost) = self.chain.links.first() else { return Witness::Against };
        let Some(evaluator) = native.return_slots.iter().position(|&slot| slot > innermost.evaluator) else {
            return Witness::Against;
        };
        let words = |from: u64, to: u64| {
            let offset = |address: u64| (address.saturating_sub(native.stack_pointer) as usize).min(stack.len());
            let bytes = stack.get(offset(from)..offset(to)).unwrap_or_default();
            bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word))
        };
        let callees = &native.return_slots[..evaluator];
        let saved_bytes = size_of_val(registers) as u64;
        let saved = callees.iter().flat_map(|&slot| words(slot.saturating_sub(saved_bytes), slot));
        let own =
            words(callees.last().copied().unwrap_or(0), native.return_slots[evaluator].saturating_sub(saved_bytes));
        let pointers = registers.iter().copied().chain(saved).chain(own).filter(|&word| codes.is_instruction(word));
        let is_near =
            |pointer: &u64| (innermost.instruction..=innermost.instruction + LONGEST_INSTRUCTION).contains(pointer);
        let (near, others): (Vec<_>, Vec<_>) = pointers.partition(is_near);
        match (near.is_empty(), others.is_empty()) {
            (true, _) => Witness::Against,
            (false, false) => Witness::Mixed,
            (false, true) => Witness::For,
        }
    }
}
