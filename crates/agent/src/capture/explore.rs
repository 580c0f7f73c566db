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

/// How many words are looked at after each pointer on the way.
const WIDTHS: [usize; 3] = [64, 16, 4];
const WORD: usize = size_of::<usize>();
const SHOWN_BYTES: usize = 64;
const SHORTEST_TEXT: usize = 3;

#[inline(never)]
pub fn from_arguments(context: &WriteContext, entry: &Entry, most_calls: u64, notes: &mut NoteWriter) {
    if u64::from(context.recording.explored.fetch_add(1, Relaxed)) + 1 >= most_calls {
        context.recording.recorder.header().paused.set(1);
    }
    // The nearest texts come first, so that those are the ones that fit.
    for loads in (0..=WIDTHS.len()).filter(|_| !process::avoids_syscalls()) {
        for (index, &argument) in entry.registers.arguments.iter().enumerate() {
            follow(argument, Trail::argument(index), &WIDTHS[..loads], notes);
        }
    }
}

fn follow(address: usize, trail: Trail, widths: &[usize], notes: &mut NoteWriter) {
    if !(1 << 16..1 << 47).contains(&address) || notes.text_room().len() < 2 * SHOWN_BYTES {
        return;
    }
    let Some((&width, rest)) = widths.split_first() else { return note_if_text(address, trail, notes) };
    if !address.is_multiple_of(WORD) {
        return;
    }
    let mut bytes = [0; WIDTHS[0] * WORD];
    let len = sys::read_own_memory(process::pid(), address, bytes.get_mut(..width * WORD).unwrap_or_default());
    for (index, &word) in bytes.as_chunks().0.iter().take(len / WORD).enumerate() {
        follow(usize::from_ne_bytes(word), trail.then(index), rest, notes);
    }
}

fn note_if_text(address: usize, trail: Trail, notes: &mut NoteWriter) {
    let mut bytes = [0; SHOWN_BYTES + 1];
    let read = sys::read_own_memory(process::pid(), address, &mut bytes);
    let is_printable = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let printable = bytes.iter().take(WORD).take_while(is_printable).count();
    let len = bytes.iter().position(|&byte| byte == 0).unwrap_or(SHOWN_BYTES + 1);
    if printable < SHORTEST_TEXT || printable < len.min(WORD) {
        return;
    }
    bytes.iter_mut().skip(len).for_each(|byte| *byte = 0);
    notes.value(Kind::Scalar, trail.0);
    for (field, &word) in notes.text_room().iter().zip(bytes.as_chunks().0) {
        field.set(u64::from_ne_bytes(word));
    }
    notes.commit(if len < read { Kind::Text } else { Kind::CutText }, len.min(SHOWN_BYTES));
}
