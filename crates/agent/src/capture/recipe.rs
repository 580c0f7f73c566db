//! Runs a recipe's programs, which copy raw values into a call's notes.

use slowcall_intercept::stubs::{Entry, Registers, Return};
use slowcall_protocol::Invocation;
use slowcall_protocol::recipe::{Op, Program};
use slowcall_record::Word;
use slowcall_record::layout::Call;
use slowcall_record::notes::{self, Kind, NoteWriter};

use super::memory::Memory;
use super::text::{copy_text, copy_without_digits, cut_after};
use super::value::{MISSING, load};
use super::{callbacks, containers, explore};
use crate::os;
use crate::state::writers::WriteContext;

/// What a program can see of a call.
#[derive(Clone, Copy)]
pub enum Moment<'a> {
    Entry(&'a Entry),
    /// `frame` is there if the call returned.
    End {
        call: &'a Call,
        entry_notes: &'a [Word],
        frame: Option<&'a Return>,
        cost: u64,
    },
}

#[inline(always)]
pub fn run(context: &WriteContext, program: Program, moment: &Moment, memory: &mut Memory, notes: &mut NoteWriter) {
    let mut value = MISSING;
    let mut length = None;
    let mut last_word = 0;
    for &[op, operand] in program {
        let Some(op) = Op::from_word(op) else { return };
        match op {
            Op::Argument | Op::FloatArgument | Op::Result | Op::FloatResult | Op::Errno | Op::Noted => {
                value = moment.read(op, operand as usize, memory).map_or(MISSING, Ok);
            }
            Op::Constant => value = Ok(operand),
            Op::Missing => value = MISSING,
            Op::Add => value = value.map(|value| value.wrapping_add(operand)),
            Op::Mask => value = value.map(|value| value & operand),
            Op::HighestBit => value = value.map(|value| value.checked_ilog2().map_or(0, |bit| 1 << bit)),
            Op::Load => value = value.and_then(|address| load(memory, address as usize, operand.min(8) as usize)),
            Op::LoadGlobal => value = value.map(|address| load_global(address as usize, operand.min(8) as usize)),
            Op::LibcxxCharacters | Op::LibcxxLength | Op::CountBetween => {
                value = value.and_then(|address| containers::read(memory, op, operand, address as usize));
            }
            Op::Length => length = Some(value),
            Op::CutAfter => last_word = operand,
            Op::NoteCallback => note_callback(context, operand, moment, notes),
            Op::Explore => {
                if let Moment::Entry(entry) = moment {
                    explore::from_arguments(context, entry, operand, notes);
                }
            }
            Op::NoteScalar => {
                let (kind, value) = value.map_or_else(|bad| bad, |value| (Kind::Scalar, value));
                notes.value(kind, value);
            }
            Op::NoteText | Op::NoteTextWithoutDigits => {
                let text = value.and_then(|address| {
                    let length = length.transpose()?.and_then(|length| usize::try_from(length as i32).ok());
                    if op == Op::NoteText {
                        copy_text(memory, address as usize, length, operand as usize, notes.text_room())
                    } else {
                        copy_without_digits(memory, address as usize, length, operand as usize, notes.text_room())
                    }
                });
                match text.map(|text| if last_word == 0 { text } else { cut_after(notes.text_room(), text, last_word) })
                {
                    Ok((kind, len)) => notes.commit(kind, len),
                    Err((kind, address)) => notes.value(kind, address),
                }
                length = None;
            }
        }
    }
}

impl Moment<'_> {
    #[inline(always)]
    fn read(&self, op: Op, index: usize, memory: &mut Memory) -> Option<u64> {
        match (*self, op) {
            (Self::Entry(entry), Op::Argument) => match entry.registers.arguments.get(index) {
                Some(&argument) => Some(argument as u64),
                None => load(memory, entry.stack_argument_address(index), size_of::<u64>()).ok(),
            },
            (Self::Entry(entry), Op::FloatArgument) => entry.registers.float_argument(index),
            (Self::End { call, .. }, Op::Argument) => call.arguments.get(index).map(Word::get),
            (Self::End { entry_notes, .. }, Op::Noted) => match notes::split(entry_notes, Word::get).nth(index)? {
                (Kind::Scalar, _, [value]) => Some(value.get()),
                _ => None,
            },
            (Self::End { frame, .. }, Op::Result) => Some(frame?.registers.result as u64),
            (Self::End { frame, .. }, Op::FloatResult) => frame?.registers.float_argument(0),
            (Self::End { frame, .. }, Op::Errno) => frame.map(|_| u64::from(os::program::errno().cast_unsigned())),
            _ => None,
        }
    }
}

#[inline(never)]
fn note_callback(context: &WriteContext, callback: u64, moment: &Moment, notes: &mut NoteWriter) {
    // The library gives a description no way to write to the registers.
    let of =
        |registers: &Registers, slot, to| callbacks::invocation(core::ptr::from_ref(registers).cast_mut(), slot, to);
    let mut invocation = match *moment {
        Moment::Entry(entry) => of(&entry.registers, entry.return_slot(), entry.return_address),
        Moment::End { entry_notes, frame, cost, .. } => {
            let Some((Kind::Text, _, noted)) = notes::split(entry_notes, Word::get).next() else { return };
            let unwound = || callbacks::invocation(core::ptr::null_mut(), 0, 0);
            let end =
                frame.map_or_else(unwound, |frame| of(&frame.registers, frame.return_slot(), frame.return_address));
            Invocation { cost, noted: noted.as_ptr().cast(), ..end }
        }
    };
    let room = notes.text_room();
    (invocation.room, invocation.room_len) = (room.as_ptr().cast_mut().cast(), size_of_val(room));
    match callbacks::ask(context, callback, invocation) {
        Some(len) => notes.commit(Kind::Text, len as usize),
        None => notes.value(Kind::Missing, 0),
    }
}

fn load_global(address: usize, bytes: usize) -> u64 {
    // SAFETY: the controller uses this instruction only within a variable of a module that is loaded whenever the
    // hooked function runs.
    let byte = |index| unsafe { ((address + index) as *const u8).read_volatile() };
    (0..bytes).rev().fold(0, |word, index| word << 8 | u64::from(byte(index)))
}
