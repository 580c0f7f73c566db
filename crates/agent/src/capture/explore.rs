//! Follows a call's arguments through pointers, in search of text.
//!
//! The function may never read through most of them, so another thread is free to unmap what they lead to. The kernel
//! therefore does the reading.

use core::sync::atomic::Ordering::Relaxed;

use slowcall_intercept::stubs::Entry;
use slowcall_intercept::sys;
use slowcall_protocol::recipe::Trail;
use slowcall_record::notes::{Kind, NoteWriter};

use crate::os::process;
use crate::state::writers::WriteContext;

/// How many words of an argument's own record are looked at for pointers to text.
const NEAR_WIDTH: usize = 160;
/// How many are looked at after each pointer on a longer way.
const WIDTHS: [usize; 3] = [64, 16, 4];
const WORD: usize = size_of::<usize>();
const SHOWN_BYTES: usize = 64;
const SHORTEST_TEXT: usize = 3;

#[inline(never)]
pub fn from_arguments(context: &WriteContext, entry: &Entry, most_calls: u64, notes: &mut NoteWriter) {
    if u64::from(context.recording.explored.fetch_add(1, Relaxed)) + 1 >= most_calls {
        context.recording.recorder.header().paused.set(1);
    }
    if process::avoids_syscalls() {
        return;
    }
    // The nearest texts come first, so that those are the ones that fit.
    let arguments = &entry.registers.arguments.map(usize::to_ne_bytes);
    follow_each::<NEAR_WIDTH>(arguments, Trail::START, &[], notes);
    follow_each::<NEAR_WIDTH>(arguments, Trail::START, &[NEAR_WIDTH], notes);
    for loads in 2..=WIDTHS.len() {
        follow_each::<{ WIDTHS[0] }>(arguments, Trail::START, &WIDTHS[..loads], notes);
    }
}

/// `ROOM` is the greatest of the widths, which each load takes from the program's stack.
#[inline(never)]
fn follow_each<const ROOM: usize>(words: &[[u8; WORD]], from: Trail, widths: &[usize], notes: &mut NoteWriter) {
    let word = |index| words.get(index).copied().map_or(0, usize::from_ne_bytes);
    for index in 0..words.len() {
        let address = word(index);
        if !(1 << 16..1 << 47).contains(&address) || notes.text_room().len() < 2 * SHOWN_BYTES {
            continue;
        }
        let Some((&width, rest)) = widths.split_first() else {
            let beside = [word(index.wrapping_sub(1)), word(index + 1)];
            note_if_text(address, from.then(index), beside, notes);
            continue;
        };
        if address.is_multiple_of(WORD) {
            let mut record = [[0; WORD]; ROOM];
            let room = record.get_mut(..width).unwrap_or_default().as_flattened_mut();
            let len = sys::read_own_memory(process::pid(), address, room);
            follow_each::<ROOM>(record.get(..len / WORD).unwrap_or_default(), from.then(index), rest, notes);
        }
    }
}

/// `beside` has the words before and after the pointer, one of which may be the text's length.
fn note_if_text(address: usize, trail: Trail, beside: [usize; 2], notes: &mut NoteWriter) {
    let mut bytes = [0; SHOWN_BYTES + 1];
    let read = sys::read_own_memory(process::pid(), address, &mut bytes);
    let is_printable = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let printable = bytes.iter().take(WORD).take_while(is_printable).count();
    let len = bytes.iter().position(|&byte| byte == 0).unwrap_or(SHOWN_BYTES + 1);
    if printable < SHORTEST_TEXT || printable < len.min(WORD) {
        return;
    }
    bytes.iter_mut().skip(len).for_each(|byte| *byte = 0);
    for number in [trail.0, beside[0] as u64, beside[1] as u64] {
        notes.value(Kind::Scalar, number);
    }
    for (field, &word) in notes.text_room().iter().zip(bytes.as_chunks().0) {
        field.set(u64::from_ne_bytes(word));
    }
    notes.commit(if len < read { Kind::Text } else { Kind::CutText }, len.min(SHOWN_BYTES));
}
