//! A thread's stack and the modules around it, and the way from one frame to the next.

use super::generated::GeneratedCode;
use super::registers::{FileAddress, Position, Registers, RuntimeAddress};
use super::rules::{Step, Stop};
use crate::arch::stack::{
    INTERRUPTED_FRAME_POINTER_AT, INTERRUPTED_INSTRUCTION_AT, INTERRUPTED_LINK_REGISTER_AT,
    INTERRUPTED_STACK_POINTER_AT, SIGNAL_TRAMPOLINE,
};
use crate::module::{Module, PlainFrame};

/// A module in a process.
#[derive(Clone, Copy, Debug)]
pub struct LoadedModule<'a> {
    /// Its file.
    pub module: &'a Module,
    /// What is added to the file's addresses.
    pub bias: u64,
}

/// An address in one of a stack's modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub module: usize,
    pub address: FileAddress,
}

/// All that a walk can look at.
#[derive(Clone, Copy)]
pub(super) struct Stack<'a> {
    pub modules: &'a [LoadedModule<'a>],
    pub read: &'a dyn Fn(RuntimeAddress) -> Option<u64>,
    /// From a return address as it is on the stack to the real one.
    pub translate: &'a dyn Fn(RuntimeAddress) -> RuntimeAddress,
    pub generated: Option<&'a dyn GeneratedCode>,
}

impl<'a> Stack<'a> {
    pub fn module(&self, place: Place) -> &'a Module {
        self.modules[place.module].module
    }

    /// Finds the module whose file has the byte at `address`.
    pub fn locate(&self, address: RuntimeAddress) -> Option<Place> {
        self.modules.iter().enumerate().find_map(|(module, loaded)| {
            let in_file = address.0.wrapping_sub(loaded.bias);
            loaded.module.elf().bytes_from(in_file).map(|_| Place { module, address: FileAddress(in_file) })
        })
    }

    /// The position of the frame whose return address is at `slot`.
    pub fn position_in(&self, slot: RuntimeAddress) -> Option<Position> {
        Some(self.translated(Position::InCall(RuntimeAddress::of_code((self.read)(slot)?))))
    }

    pub fn translated(&self, position: Position) -> Position {
        match position {
            Position::InCall(return_address) => Position::InCall((self.translate)(return_address)),
            Position::Interrupted(_) => position,
        }
    }

    /// Unwinds the frame at `place` by its rules alone.
    pub fn step(&self, place: Place, frame: Registers) -> Result<Step, Stop> {
        let module = self.module(place);
        // A sample can land anywhere, so only the rules at calls are worth remembering.
        let is_in_call = matches!(frame.position, Position::InCall(_));
        let plain = is_in_call.then(|| PlainFrame::at(module, place.address)?.step(frame, self.read)).flatten();
        let mut step = plain.map_or_else(|| module.step(place.address, frame, self.read), Ok)?;
        let position = self.translated(step.caller.position);
        step.is_translated = std::mem::replace(&mut step.caller.position, position) != position;
        Ok(step)
    }

    /// The frame with these registers, or, if that is a signal's trampoline, the one that the signal interrupted.
    pub fn past_signal(&self, frame: Registers) -> Option<Registers> {
        if !self.is_signal_trampoline(frame.position) {
            return Some(frame);
        }
        let context = frame.stack_pointer;
        Some(Registers {
            position: Position::Interrupted(RuntimeAddress(self.read_at(context, INTERRUPTED_INSTRUCTION_AT)?)),
            stack_pointer: RuntimeAddress(self.read_at(context, INTERRUPTED_STACK_POINTER_AT)?),
            frame_pointer: self.read_at(context, INTERRUPTED_FRAME_POINTER_AT),
            link_register: INTERRUPTED_LINK_REGISTER_AT.and_then(|offset| self.read_at(context, offset)),
        })
    }

    /// A trampoline is known by its bytes, since a program that brings its own rarely gives it unwind rules.
    pub fn is_signal_trampoline(&self, position: Position) -> bool {
        let Position::InCall(address) = position else { return false };
        if let Some(place) = self.locate(address) {
            let code = self.module(place).elf().bytes_from(place.address.0);
            return code.is_some_and(|code| code.starts_with(&SIGNAL_TRAMPOLINE));
        }
        (0..).step_by(size_of::<u64>()).zip(SIGNAL_TRAMPOLINE.chunks(size_of::<u64>())).all(|(offset, expected)| {
            self.read_at(address, offset).is_some_and(|word| word.to_le_bytes().starts_with(expected))
        })
    }

    fn read_at(&self, base: RuntimeAddress, offset: u64) -> Option<u64> {
        (self.read)(RuntimeAddress(base.0.checked_add(offset)?))
    }
}
