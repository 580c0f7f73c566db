//! Walks a stack, whether it is that of a stopped thread or a copy.

use super::registers::{FileAddress, Position, Registers, RuntimeAddress};
use crate::arch::stack::{
    INTERRUPTED_FRAME_POINTER_AT, INTERRUPTED_INSTRUCTION_AT, INTERRUPTED_STACK_POINTER_AT, SIGNAL_TRAMPOLINE,
};
use crate::module::Module;

/// Signal frames can lead anywhere, and so in a circle if the stack is corrupt.
const MOST_STEPS: usize = 1 << 16;

/// A module in a process.
#[derive(Clone, Copy, Debug)]
pub struct LoadedModule<'a> {
    /// Its file.
    pub module: &'a Module,
    /// What is added to the file's addresses.
    pub bias: u64,
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The index of its module among those that the walk was given.
    pub module: usize,
    /// An address within the instruction that it is at, which is a call unless it was interrupted.
    pub address: FileAddress,
    /// Whether a signal, a tracer or a sample stopped it.
    pub is_interrupted: bool,
    /// Where its return address is, if it could be unwound.
    pub return_slot: Option<RuntimeAddress>,
}

/// The frames of a stack, the innermost first.
///
/// It ends before a frame that is in no module, and after one that cannot be unwound. From a signal handler it goes
/// straight on to the frame that the signal interrupted.
pub struct StackWalk<'a, Read> {
    modules: Vec<LoadedModule<'a>>,
    read: Read,
    next: Option<Registers>,
    steps: usize,
}

impl<'a, Read: Fn(RuntimeAddress) -> Option<u64>> StackWalk<'a, Read> {
    /// Starts at the frame with the `innermost` registers. `read` gives the word at an address, if it can.
    pub fn new(modules: impl IntoIterator<Item = LoadedModule<'a>>, innermost: Registers, read: Read) -> Self {
        Self { modules: modules.into_iter().collect(), read, next: Some(innermost), steps: 0 }
    }

    /// The index of the module whose file has the byte at `address`, and where.
    fn locate(&self, address: RuntimeAddress) -> Option<(usize, FileAddress)> {
        self.modules.iter().enumerate().find_map(|(index, loaded)| {
            let in_file = address.0.wrapping_sub(loaded.bias);
            loaded.module.elf().bytes_from(in_file).map(|_| (index, FileAddress(in_file)))
        })
    }

    /// A trampoline is known by its bytes, since a program that brings its own rarely gives it unwind rules.
    fn is_signal_trampoline(&self, address: RuntimeAddress) -> bool {
        if let Some((index, in_file)) = self.locate(address) {
            let code = self.modules[index].module.elf().bytes_from(in_file.0);
            return code.is_some_and(|code| code.starts_with(&SIGNAL_TRAMPOLINE));
        }
        (0..).step_by(size_of::<u64>()).zip(SIGNAL_TRAMPOLINE.chunks(size_of::<u64>())).all(|(offset, expected)| {
            self.read_at(address, offset).is_some_and(|word| word.to_le_bytes().starts_with(expected))
        })
    }

    /// The registers that the kernel saved in the signal's `context`.
    fn interrupted_by_signal(&self, context: RuntimeAddress) -> Option<Registers> {
        Some(Registers {
            position: Position::Interrupted(RuntimeAddress(self.read_at(context, INTERRUPTED_INSTRUCTION_AT)?)),
            stack_pointer: RuntimeAddress(self.read_at(context, INTERRUPTED_STACK_POINTER_AT)?),
            frame_pointer: self.read_at(context, INTERRUPTED_FRAME_POINTER_AT),
        })
    }

    fn read_at(&self, base: RuntimeAddress, offset: u64) -> Option<u64> {
        (self.read)(RuntimeAddress(base.0.checked_add(offset)?))
    }
}

impl<Read: Fn(RuntimeAddress) -> Option<u64>> Iterator for StackWalk<'_, Read> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let mut registers = self.next.take().filter(|_| self.steps < MOST_STEPS)?;
        self.steps += 1;
        if let Position::InCall(return_address) = registers.position
            && self.is_signal_trampoline(return_address)
        {
            registers = self.interrupted_by_signal(registers.stack_pointer)?;
        }
        let (module, address) = self.locate(registers.position.instruction())?;
        let step = self.modules[module].module.step(address, registers, &self.read);
        self.next = step.as_ref().map(|step| step.caller);
        Some(Frame {
            module,
            address,
            is_interrupted: matches!(registers.position, Position::Interrupted(_)),
            return_slot: step.and_then(|step| step.return_slot),
        })
    }
}
