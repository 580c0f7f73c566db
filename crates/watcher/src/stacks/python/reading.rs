//! A thread's Python frames at one moment, and their places among its native ones.

use super::chain::Chain;
use crate::stacks::{Frame, Stack, Unwound};

const MOST_FRAMES: usize = 128;

#[derive(Clone, Debug)]
pub struct Reading {
    pub(super) chain: Chain,
    /// The thread had the GIL during a garbage collection.
    pub(super) is_during_collection: bool,
    /// That collection is known to be its own.
    pub(super) is_collecting: bool,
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
}
