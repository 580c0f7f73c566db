//! Runs a recipe's programs, which copy raw values into a call's notes.

use slowcall_intercept::stubs::{Entry, Registers, Return};
use slowcall_intercept::sys::PAGE;
use slowcall_protocol::Invocation;
use slowcall_protocol::recipe::{Op, Program};
use slowcall_record::Word;
use slowcall_record::layout::Call;
use slowcall_record::notes::{self, Kind, NoteWriter};

use crate::memory::{Memory, low_bytes};
use crate::thread::WriteContext;
use crate::{callbacks, explore, start};

/// A number, or the note that says why there is none.
type Value = Result<u64, (Kind, u64)>;
const MISSING: Value = Err((Kind::Missing, 0));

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
    let (mut value, mut length, mut last_word) = (MISSING, None, 0);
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
            Op::Length => length = Some(value),
            Op::CutAfter => last_word = operand,
            Op::NoteCallback => note_callback(context, operand, moment, notes),
            Op::Explore => {
                if let Moment::Entry(entry) = moment {
                    explore::from_arguments(context, entry, operand, memory, notes);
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
            (Self::End { frame, .. }, Op::Errno) => frame.map(|_| u64::from(start::errno().cast_unsigned())),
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
        Moment::Entry(entry) => of(&entry.registers, entry.slot(), entry.return_address),
        Moment::End { entry_notes, frame, cost, .. } => {
            let Some((Kind::Text, _, noted)) = notes::split(entry_notes, Word::get).next() else { return };
            let unwound = || callbacks::invocation(core::ptr::null_mut(), 0, 0);
            let end = frame.map_or_else(unwound, |frame| of(&frame.registers, frame.slot(), frame.return_address));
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

#[cold]
fn bad_pointer(memory: &Memory, address: usize) -> (Kind, u64) {
    match address {
        // A field of a null pointer's target is a small address.
        0..PAGE => (Kind::Null, 0),
        _ if memory.knows_bad_addresses() => (Kind::Unreadable, address as u64),
        _ => (Kind::Missing, 0),
    }
}

#[inline(always)]
fn load(memory: &mut Memory, address: usize, bytes: usize) -> Value {
    match memory.read(address, bytes) {
        (word, read) if read == bytes => Ok(word),
        _ => Err(bad_pointer(memory, address)),
    }
}

fn load_global(address: usize, bytes: usize) -> u64 {
    // SAFETY: the controller uses this instruction only within a variable of a module that is loaded whenever the
    // hooked function runs.
    let byte = |index| unsafe { ((address + index) as *const u8).read_volatile() };
    (0..bytes).rev().fold(0, |word, index| word << 8 | u64::from(byte(index)))
}

/// Copies `length` bytes, or those up to a NUL, but at most `limit`. Gives the note's kind and how many it copied.
#[inline(always)]
pub fn copy_text(
    memory: &mut Memory,
    address: usize,
    length: Option<usize>,
    limit: usize,
    room: &[Word],
) -> Result<(Kind, usize), (Kind, u64)> {
    const ONES: u64 = u64::MAX / 255;
    if address == 0 {
        return Err((Kind::Null, 0));
    }
    let most = length.unwrap_or(usize::MAX).min(limit).min(size_of_val(room));
    let mut copied = 0;
    for field in room.iter().take(most.div_ceil(size_of::<u64>())) {
        let wanted = (most - copied).min(size_of::<u64>());
        let (word, read) = memory.read(address.wrapping_add(copied), wanted);
        let before_nul = (word.wrapping_sub(ONES) & !word & ONES << 7).trailing_zeros() as usize / 8;
        if length.is_none() && before_nul < read {
            field.set(low_bytes(word, before_nul));
            return Ok((Kind::Text, copied + before_nul));
        }
        field.set(word);
        copied += read;
        if read < wanted {
            return if copied == 0 { Err(bad_pointer(memory, address)) } else { Ok((Kind::CutText, copied)) };
        }
    }
    let is_whole = length.map_or_else(|| memory.read(address.wrapping_add(copied), 1) == (0, 1), |len| len == copied);
    Ok((if is_whole { Kind::Text } else { Kind::CutText }, copied))
}

/// Ends a text after the first occurrence of a word, and wipes the rest.
fn cut_after(text: &[Word], (kind, len): (Kind, usize), word: u64) -> (Kind, usize) {
    let (unused_bits, mut latest) = (word.leading_zeros() / 8 * 8, 0);
    let end = text.iter().flat_map(|word| word.get().to_le_bytes()).take(len).position(|byte| {
        latest = latest >> 8 | u64::from(byte.to_ascii_lowercase()) << 56;
        latest.wrapping_shr(unused_bits) == word
    });
    let Some(kept) = end.map(|last| last + 1).filter(|&kept| kept < len) else { return (kind, len) };
    for (index, word) in text.iter().enumerate().take(len.div_ceil(8)).skip(kept / 8) {
        word.set(low_bytes(word.get(), kept.saturating_sub(8 * index)));
    }
    (Kind::CutText, kept)
}

/// Like [`copy_text`], with each run of digits as one `?`. The limit applies to the result, so that texts which differ
/// only in their numbers are cut at the same place.
#[inline(never)]
fn copy_without_digits(
    memory: &mut Memory,
    address: usize,
    length: Option<usize>,
    limit: usize,
    room: &[Word],
) -> Result<(Kind, usize), (Kind, u64)> {
    /// Bounds the time spent on a text that is nearly all digits.
    const MOST_READ: usize = 64 << 10;
    if address == 0 {
        return Err((Kind::Null, 0));
    }
    let most_kept = limit.min(size_of_val(room));
    let end = length.unwrap_or(usize::MAX).min(MOST_READ);
    let mut kept = 0;
    let mut in_digits = false;
    for offset in (0..end).step_by(size_of::<u64>()) {
        let wanted = (end - offset).min(size_of::<u64>());
        let (word, read) = memory.read(address.wrapping_add(offset), wanted);
        for byte in word.to_le_bytes().into_iter().take(read) {
            if byte == 0 && length.is_none() {
                return Ok((Kind::Text, kept));
            }
            let follows_digit = core::mem::replace(&mut in_digits, byte.is_ascii_digit());
            if in_digits && follows_digit {
                continue;
            }
            let Some(field) = room.get(kept / 8).filter(|_| kept < most_kept) else {
                return Ok((Kind::CutText, kept));
            };
            let shown = if in_digits { b'?' } else { byte };
            field.set(low_bytes(field.get(), kept % 8) | u64::from(shown) << (kept % 8 * 8));
            kept += 1;
        }
        if read < wanted {
            return if kept == 0 { Err(bad_pointer(memory, address)) } else { Ok((Kind::CutText, kept)) };
        }
    }
    Ok((if length == Some(end) { Kind::Text } else { Kind::CutText }, kept))
}
