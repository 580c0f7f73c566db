//! The few shapes of DWARF location that say where an argument is.

use gimli::{AttributeValue, Expression, Operation, constants as dw};

use super::info::{DebugInfo, Die, Reader};

/// Where a value, or a piece of it, is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// Nowhere, or somewhere too involved to follow.
    Unknown,
    /// In the register with this DWARF number.
    Register(u16),
    /// What that register held when the function was entered.
    EntryRegister(u16),
    /// It is always this.
    Constant(u64),
    /// In memory at an offset from a register, or from the frame base if there is none.
    Memory(Option<u16>, i64),
    /// In memory at the address that is stored there.
    Indirect(Option<u16>, i64),
}

/// Some consecutive bytes of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// How many, or `None` for all of it.
    pub size: Option<u64>,
    /// Where they are.
    pub location: Location,
}

/// When a location holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    /// From this address, which is the entry or the first after it at which anything is known.
    From(u64),
    /// Throughout the function, by which compilers mean once its prologue has run.
    Body,
}

/// What a function's `DW_OP_fbreg` offsets are from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameBase {
    /// The stack pointer before the call.
    FrameAddress,
    /// This register, in the function's body.
    Register(u16),
}

impl DebugInfo {
    pub(super) fn location_of(&mut self, die: &Die, entry: u64) -> Option<(Validity, Vec<Piece>)> {
        let Some(value) = die.attribute(dw::DW_AT_location) else {
            let location =
                Location::Constant(self.holder_of(die, dw::DW_AT_const_value)?.number(dw::DW_AT_const_value)?);
            return Some((Validity::Body, vec![Piece { size: None, location }]));
        };
        let is_bool = self.type_of(die).is_some_and(|kind| is_one_bit(&kind));
        if let AttributeValue::Exprloc(expression) = value {
            return Some((Validity::Body, pieces(expression, die, is_bool)?));
        }
        let mut list = self.dwarf_of(die).attr_locations(&die.unit, value).ok()??;
        // gcc gives an empty range to the value of a parameter that the first instruction already changes.
        let ranges =
            std::iter::from_fn(|| list.next().ok()?).filter(|item| item.range.begin >= entry || item.range.end > entry);
        let first = ranges.min_by_key(|item| item.range.begin.max(entry))?;
        Some((Validity::From(first.range.begin.max(entry)), pieces(first.data, die, is_bool)?))
    }
}

pub(super) fn frame_base(function: &Die) -> Option<FrameBase> {
    match operations(function.attribute(dw::DW_AT_frame_base)?.exprloc_value()?, function)?[..] {
        [Operation::CallFrameCFA] => Some(FrameBase::FrameAddress),
        [Operation::Register { register }] => Some(FrameBase::Register(register.0)),
        _ => None,
    }
}

fn operations(expression: Expression<Reader>, die: &Die) -> Option<Vec<Operation<Reader>>> {
    let mut operations = expression.operations(die.unit.encoding());
    std::iter::from_fn(|| operations.next().transpose()).collect::<Result<_, _>>().ok()
}

fn pieces(expression: Expression<Reader>, die: &Die, is_bool: bool) -> Option<Vec<Piece>> {
    let operations = operations(expression, die)?;
    let piece = |operations: &[Operation<Reader>]| match operations {
        [rest @ .., Operation::Piece { size_in_bits, bit_offset }] => (size_in_bits % 8 == 0 && bit_offset.is_none())
            .then(|| Piece { size: Some(size_in_bits / 8), location: location(rest, die, is_bool) }),
        whole => Some(Piece { size: None, location: location(whole, die, is_bool) }),
    };
    operations.split_inclusive(|operation| matches!(operation, Operation::Piece { .. })).map(piece).collect()
}

/// A `bool`, or an enum that rustc passes as one.
fn is_one_bit(kind: &Die) -> bool {
    let is_pair = || kind.tag() == Some(dw::DW_TAG_enumeration_type) && kind.children(3).len() == 2;
    kind.number(dw::DW_AT_byte_size) == Some(1)
        && (kind.attribute(dw::DW_AT_encoding) == Some(AttributeValue::Encoding(dw::DW_ATE_boolean)) || is_pair())
}

/// Whether these operations leave a value's lowest bit as it is.
fn keeps_low_bit(code: &[Operation<Reader>]) -> bool {
    match code {
        [Operation::UnsignedConstant { value }, Operation::And, rest @ ..] => value % 2 == 1 && keeps_low_bit(rest),
        [Operation::Convert { .. }, rest @ ..] => keeps_low_bit(rest),
        rest => rest.is_empty(),
    }
}

fn location(code: &[Operation<Reader>], die: &Die, is_bool: bool) -> Location {
    use Operation::{
        Deref, EntryValue, FrameOffset, Register, RegisterOffset, SignedConstant, StackValue, UnsignedConstant,
    };
    match *code {
        [Register { register }] | [RegisterOffset { register, offset: 0, .. }, StackValue] => {
            Location::Register(register.0)
        }
        // This is how LLVM widens a `bool`, which the calling convention has in a register's low byte already.
        [RegisterOffset { register, offset: 0, .. }, ref widening @ .., StackValue]
            if is_bool && keeps_low_bit(widening) =>
        {
            Location::Register(register.0)
        }
        [FrameOffset { offset }] => Location::Memory(None, offset),
        [FrameOffset { offset }, Deref { size: 8, .. }] => Location::Indirect(None, offset),
        [RegisterOffset { register, offset, .. }] => Location::Memory(Some(register.0), offset),
        [RegisterOffset { register, offset, .. }, Deref { size: 8, .. }] => {
            Location::Indirect(Some(register.0), offset)
        }
        [UnsignedConstant { value }, StackValue] => Location::Constant(value),
        [SignedConstant { value }, StackValue] => Location::Constant(value.cast_unsigned()),
        [EntryValue { expression }, StackValue] => match operations(Expression(expression), die).as_deref() {
            Some([Register { register }]) => Location::EntryRegister(register.0),
            _ => Location::Unknown,
        },
        _ => Location::Unknown,
    }
}
