//! Walks a stack, whether it is that of a stopped thread or a copy.

use super::generated::GeneratedCode;
use super::recovery::Recovery;
use super::registers::{FileAddress, Position, Registers, RuntimeAddress};
use super::rules::Stop;
use super::stack::{LoadedModule, Stack};

/// Signal frames can lead anywhere, and so in a circle if the stack is corrupt.
const MOST_STEPS: usize = 1 << 16;

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The index of its module among those that the walk was given.
    pub module: usize,
    /// An address within the instruction that it is at, which is a call unless it was interrupted.
    pub address: FileAddress,
    /// Whether a signal, a tracer or a sample stopped it.
    pub is_interrupted: bool,
    /// Where a call that pushes its return address has put that, if it could be unwound: just below its caller's frame.
    pub return_slot: Option<RuntimeAddress>,
    /// Whether its return address [stood for another](StackWalk::translating).
    pub is_translated: bool,
}

/// A frame of a stack that may go through a JIT's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnyFrame {
    /// One in a module.
    InModule(Frame),
    /// One in no module, by an address within the instruction that it is at.
    Generated(RuntimeAddress),
}

/// The frames of a stack, the innermost first.
///
/// It ends before a frame that is in no module, and after one that cannot be unwound. From a signal handler it goes
/// straight on to the frame that the signal interrupted. A frame pointer that is needed and not known is worked out
/// from the function's code, where that can be done with certainty.
pub struct StackWalk<'a, Read> {
    modules: Vec<LoadedModule<'a>>,
    read: Read,
    translate: Box<dyn Fn(RuntimeAddress) -> RuntimeAddress + 'a>,
    generated: Option<&'a dyn GeneratedCode>,
    next: Option<Registers>,
    steps: usize,
    is_complete: bool,
}

impl<'a, Read: Fn(RuntimeAddress) -> Option<u64>> StackWalk<'a, Read> {
    /// Starts at the frame with the `innermost` registers. `read` gives the word at an address, if it can.
    pub fn new(modules: impl IntoIterator<Item = LoadedModule<'a>>, innermost: Registers, read: Read) -> Self {
        Self {
            modules: modules.into_iter().collect(),
            read,
            translate: Box::new(|address| address),
            generated: None,
            next: Some(innermost),
            steps: 0,
            is_complete: false,
        }
    }

    /// Has each return address go through `translate` before it is used or checked, so that a gate can stand for the
    /// real one. `translate` is also given words that are no return address, and must give those back unchanged.
    #[must_use]
    pub fn translating(self, translate: impl Fn(RuntimeAddress) -> RuntimeAddress + 'a) -> Self {
        Self { translate: Box::new(translate), ..self }
    }

    /// Has the walk go on through a JIT's code. Only [`Self::next_of_any_kind`] gives those frames.
    #[must_use]
    pub fn through(self, generated: &'a dyn GeneratedCode) -> Self {
        Self { generated: Some(generated), ..self }
    }

    /// Whether the last frame so far is the thread's outermost. If the walk has ended without it, the stack is cut.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The next frame, in a module or not.
    pub fn next_of_any_kind(&mut self) -> Option<AnyFrame> {
        let stack =
            Stack { modules: &self.modules, read: &self.read, translate: &self.translate, generated: self.generated };
        let mut registers = self.next.take().filter(|_| self.steps < MOST_STEPS)?;
        if self.steps == 0 {
            registers.position = stack.translated(registers.position);
        }
        self.steps += 1;
        let registers = stack.past_signal(registers)?;
        let address = registers.position.instruction();
        let Some(place) = stack.locate(address) else {
            if !stack.is_generated(address) {
                return None;
            }
            self.next = stack.step_generated(registers).map(|step| step.caller);
            return Some(AnyFrame::Generated(address));
        };
        let step = match stack.step(place, registers) {
            Ok(step) => Some(step),
            Err(Stop::NeedsFramePointer) => Recovery::new(stack, place, registers).step(),
            Err(Stop::Stuck) if stack.is_builtin(place) => stack.step_generated(registers),
            Err(stop) => {
                self.is_complete = stop == Stop::Outermost;
                None
            }
        };
        self.next = step.map(|step| step.caller);
        Some(AnyFrame::InModule(Frame {
            module: place.module,
            address: place.address,
            is_interrupted: matches!(registers.position, Position::Interrupted(_)),
            return_slot: step.and_then(|step| step.return_slot),
            is_translated: step.is_some_and(|step| step.is_translated),
        }))
    }
}

impl<Read: Fn(RuntimeAddress) -> Option<u64>> Iterator for StackWalk<'_, Read> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        loop {
            if let AnyFrame::InModule(frame) = self.next_of_any_kind()? {
                return Some(frame);
            }
        }
    }
}
