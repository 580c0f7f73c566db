//! Works out where a parameter is at a function's entry.
//!
//! Debug information often gives only the place that a parameter has after the prologue. The planner follows the
//! prologue's moves, which leads back to the register or the word of stack that the parameter came in.

use slowcall_planner::{Origin, Planner, Prologue};
use slowcall_symbols::{FrameBase, Location, Module, Piece, Validity};
use slowcall_template::{Base, MAX_ARGS, Step, Value};

use super::place::{Byte, MOST_BYTES, Place};

/// The function whose parameters are to be found.
#[derive(Clone, Copy)]
pub(super) struct Locator<'a> {
    pub module: &'a Module,
    pub planner: &'a Planner<'a>,
    pub entry: u64,
    pub frame_base: Option<FrameBase>,
}

impl Locator<'_> {
    /// The place at entry of a parameter that is in these pieces for as long as `validity` says.
    pub fn place(&self, validity: Validity, pieces: &[Piece]) -> Option<Place> {
        let valid_from = if let Validity::From(address) = validity { Some(address) } else { None };
        let state = State {
            locator: self,
            at_entry: self.planner.prologue(self.entry, Some(self.entry))?,
            when_valid: self.planner.prologue(self.entry, valid_from)?,
            is_for_whole_body: validity == Validity::Body,
        };
        let mut bytes = Vec::new();
        for piece in pieces {
            let room = MOST_BYTES - bytes.len() as u64;
            let size = piece.size.unwrap_or(room).min(room);
            bytes.extend((0..size).map(|index| state.byte(piece.location, index)));
        }
        Some(Place::Scattered(bytes))
    }

    /// Where a register points throughout the body, as an offset from the frame's address.
    fn steady_offset(&self, register: u16) -> Option<i64> {
        self.module.steady_depth(self.entry, register).map(|depth| -depth)
    }
}

/// What the registers and the stack hold, at entry and where a parameter's location becomes valid.
struct State<'a> {
    locator: &'a Locator<'a>,
    at_entry: Prologue,
    when_valid: Prologue,
    is_for_whole_body: bool,
}

impl State<'_> {
    fn byte(&self, location: Location, index: u64) -> Byte {
        match location {
            Location::Unknown => Byte::Unknown,
            Location::Register(register) => self.in_register(register, index),
            Location::EntryRegister(register) => byte_of(self.at_entry.in_register(register, index as usize)),
            Location::Constant(number) if index < 8 => Byte::Of(Base::Constant(number), index as u8),
            Location::Constant(_) => Byte::Unknown,
            Location::Memory(register, offset) => match (self.stack_offset(register, offset), register) {
                (Some(start), _) => self.on_stack(start, index),
                (None, Some(register)) => {
                    behind(pointer(|byte| self.in_register(register, byte)), offset.wrapping_add(index as i64))
                }
                (None, None) => Byte::Unknown,
            },
            Location::Indirect(register, offset) => match self.stack_offset(register, offset) {
                Some(start) => behind(pointer(|byte| self.on_stack(start, byte)), index as i64),
                None => Byte::Unknown,
            },
        }
    }

    fn in_register(&self, register: u16, index: u64) -> Byte {
        // A register that holds a parameter for the whole body is the one that it came in, if any came in that one.
        let is_unmoved = self.is_for_whole_body && self.at_entry.in_register(register, 0).is_some();
        let prologue = if is_unmoved { &self.at_entry } else { &self.when_valid };
        byte_of(prologue.in_register(register, index as usize))
    }

    fn on_stack(&self, start: i64, index: u64) -> Byte {
        let offset = start.wrapping_add(index as i64);
        let prologue = &self.when_valid;
        byte_of(if self.is_for_whole_body { prologue.first_on_stack(offset) } else { prologue.on_stack(offset) })
    }

    /// The offset from the frame's address of a place that is relative to a register, or else to the frame base.
    fn stack_offset(&self, register: Option<u16>, offset: i64) -> Option<i64> {
        let base = match (register, self.locator.frame_base) {
            (Some(register), _) if self.is_for_whole_body => self.locator.steady_offset(register),
            (Some(register), _) => self.when_valid.pointer(register),
            (None, Some(FrameBase::Register(register))) => self.locator.steady_offset(register),
            (None, Some(_)) => Some(0),
            (None, None) => None,
        };
        base?.checked_add(offset)
    }
}

/// The pointer that has these bytes.
fn pointer(byte: impl Fn(u64) -> Byte) -> Option<Value> {
    Place::Scattered((0..8).map(byte).collect()).as_word()
}

fn behind(pointer: Option<Value>, offset: i64) -> Byte {
    pointer.map_or(Byte::Unknown, |value| Byte::At(value.then(Step::Add(offset))))
}

fn byte_of(origin: Option<Origin>) -> Byte {
    match origin {
        Some(Origin::Integer(index, byte)) if index < MAX_ARGS => Byte::Of(Base::Arg(index), byte),
        Some(Origin::Float(index, byte)) => Byte::Of(Base::FloatArg(index), byte),
        _ => Byte::Unknown,
    }
}
