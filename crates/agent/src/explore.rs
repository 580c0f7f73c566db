//! Follows a call's arguments through pointers, in search of text.

use core::sync::atomic::Ordering::Relaxed;

use slowcall_intercept::stubs::Entry;
use slowcall_protocol::recipe::Trail;
use slowcall_record::notes::{Kind, NoteWriter};

use crate::capture::copy_text;
use crate::memory::Memory;
use crate::thread::Lane;

/// How many words are looked at after each pointer on the way.
const WIDTHS: [usize; 3] = [64, 16, 4];
const SHOWN_BYTES: usize = 64;
const SHORTEST_TEXT: usize = 3;

#[inline(never)]
pub fn from_arguments(lane: &Lane, entry: &Entry, most_calls: u64, memory: &mut Memory, notes: &mut NoteWriter) {
    if u64::from(lane.recording.explored.fetch_add(1, Relaxed)) + 1 >= most_calls {
        lane.recording.recorder.header().paused.set(1);
    }
    // The nearest texts come first, so that those are the ones that fit.
    for loads in 0..=WIDTHS.len() {
        for (index, &argument) in entry.registers.arguments.iter().enumerate() {
            follow(argument, Trail::argument(index), &WIDTHS[..loads], memory, notes);
        }
    }
}

fn follow(address: usize, trail: Trail, widths: &[usize], memory: &mut Memory, notes: &mut NoteWriter) {
    if !(1 << 16..1 << 47).contains(&address) || notes.text_room().len() < 2 * SHOWN_BYTES {
        return;
    }
    let Some((&width, rest)) = widths.split_first() else { return note_if_text(address, trail, memory, notes) };
    for word in (0..width).filter(|_| address.is_multiple_of(size_of::<usize>())) {
        match memory.read(address + word * size_of::<usize>(), size_of::<usize>()) {
            (pointer, 8) => follow(pointer as usize, trail.then(word), rest, memory, notes),
            _ => return,
        }
    }
}

fn note_if_text(address: usize, trail: Trail, memory: &mut Memory, notes: &mut NoteWriter) {
    let is_printable = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let (start, _) = memory.read(address, size_of::<u64>());
    let (bytes, printable) =
        (start.to_le_bytes(), start.to_le_bytes().iter().take_while(|byte| is_printable(byte)).count());
    if printable >= SHORTEST_TEXT && bytes.get(printable).is_none_or(|&next| next == 0) {
        notes.value(Kind::Scalar, trail.0);
        let (kind, len) =
            copy_text(memory, address, None, SHOWN_BYTES, notes.text_room()).unwrap_or((Kind::Missing, 0));
        notes.commit(kind, len);
    }
}
