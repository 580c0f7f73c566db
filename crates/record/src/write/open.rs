//! Opening a call: its record is prepared, given its notes, and then begun.

use super::writer::{CALL, Writer};
use crate::clock::Ticks;
use crate::layout::call_flags::{FOLDED, FOLDED_RECURSION, NOTED, RESUMED, STACK_BOUNDARY, UNUSUAL};
use crate::layout::notes::NoteWriter;
use crate::layout::{Call, ROOT, Untimed};
use crate::memory::{Offset, Word};

impl<'a> Writer<'a> {
    /// Counts a call and makes its record ready, for the caller to fill in and pass to [`Writer::begin`].
    /// Where there can be no record, it counts the call as untimed and gives nothing.
    #[inline(always)]
    pub fn prepare(&mut self, function: Offset, mut flags: u32) -> Option<&'a Call> {
        let depth = self.depth();
        if depth >= self.recorder.settings.max_depth as usize {
            self.count(function, Untimed::TooDeep);
            return None;
        }
        let parent = self.call(depth);
        let call = self.call(depth + 1);
        let offset = match self.find(parent.node.get(), function) {
            Some(offset) => offset,
            None => self.first_call_on_path(function, &mut flags)?,
        };
        let node = self.node(offset);
        let calls = node.calls.get();
        node.start_under(parent, calls);
        // A resumed call has no number of its own, and must not share its predecessor's.
        let serial = if flags & RESUMED == 0 {
            node.calls.set(calls.wrapping_add(1));
            calls.wrapping_add(1)
        } else {
            self.block().resumptions.add(1);
            !self.block().resumptions.get()
        };
        call.serial.set(serial);
        call.node.set(offset);
        call.flags.set(flags);
        call.children.set(Ticks::ZERO);
        Some(call)
    }

    /// Adds the path's node. If the tree is full, the call is folded into its function's home node.
    #[cold]
    fn first_call_on_path(&mut self, function: Offset, flags: &mut u32) -> Option<Offset> {
        let parent = self.top();
        if parent.flags.get() & FOLDED == 0
            && let Some(added) = self.add_node(parent.node.get(), function)
        {
            return Some(added);
        }
        let Some(stats) = self.stats_of(function) else {
            self.recorder.count_shared(function, Untimed::OutOfMemory);
            return None;
        };
        *flags |= UNUSUAL | FOLDED;
        if self.is_inside(function) {
            *flags |= FOLDED_RECURSION;
        }
        Some(stats)
    }

    /// Lets `take` write notes for a call that is prepared but not begun.
    #[inline(always)]
    pub fn annotate(&self, call: &Call, take: impl FnOnce(&mut NoteWriter<'a>)) {
        let start = self.notes_in_use();
        let mut notes = NoteWriter::new(self.note_words(start, u32::MAX));
        take(&mut notes);
        call.notes_start.set(start);
        call.notes_end.set(start.wrapping_add(notes.written().len() as u32));
        call.flags.set(call.flags.get() | NOTED);
    }

    #[inline(always)]
    pub(super) fn notes_in_use(&self) -> u32 {
        let noted = (1..=self.depth()).rev().map(|depth| self.call(depth)).find(|call| call.flags.get() & NOTED != 0);
        noted.map_or(0, |call| call.notes_end.get())
    }

    #[inline(always)]
    pub(super) fn note_words(&self, start: u32, end: u32) -> &'a [Word] {
        let words = self.recorder.notes(self.block_offset);
        words.get(start as usize..words.len().min(end as usize)).unwrap_or_default()
    }

    /// The notes that an open call took at entry.
    #[inline(always)]
    pub fn notes_of(&self, call: &Call) -> &'a [Word] {
        if call.flags.get() & NOTED == 0 { &[] } else { self.note_words(call.notes_start.get(), call.notes_end.get()) }
    }

    /// Opens the call that [`Writer::prepare`] just gave.
    #[inline(always)]
    pub fn begin(&mut self, call: &Call, now: u64) {
        call.start.set(Ticks(now));
        self.block().top.add(CALL);
    }

    /// Marks the edge of another stack, so that the next call is a root. Says whether there was room.
    /// With `DEAD` in `flags` it goes away with the calls above it.
    pub fn push_boundary(&mut self, resume_address: u64, flags: u32) -> bool {
        let depth = self.depth();
        let has_room = depth + 1 < self.recorder.settings.max_depth as usize;
        if has_room {
            let boundary = self.call(depth + 1);
            boundary.return_slot.set(0);
            boundary.resume_address().set(resume_address);
            boundary.node.set(ROOT);
            boundary.serial.set(0);
            boundary.flags.set(STACK_BOUNDARY | flags);
            self.block().top.add(CALL);
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use crate::layout::{OVERFLOW, Settings, Untimed};
    use crate::write::testing::writer;

    #[test]
    fn a_call_past_the_depth_cap_is_counted_as_untimed() {
        let (mut writer, function) = writer(Settings { max_depth: 1, ..Settings::default() });
        writer.open_at(function, 1);
        assert!(writer.prepare(function, 0).is_none());
        assert_eq!(writer.stats(function).untimed[Untimed::TooDeep as usize].get(), 1);
    }

    #[test]
    fn a_path_that_does_not_fit_goes_to_the_home_node() {
        let (mut writer, function) = writer(Settings { max_paths: 1, ..Settings::default() });
        writer.open_at(function, 1);
        writer.open_at(function, 2);
        assert_eq!(writer.node(writer.top().node.get()).parent(), OVERFLOW);
    }

    #[test]
    fn a_stack_boundary_hides_the_calls_below_it() {
        let (mut writer, function) = writer(Settings::default());
        writer.open_at(function, 1);
        writer.push_boundary(0, 0);
        writer.open_at(function, 2);
        assert_eq!(writer.open_calls().count(), 1);
    }
}
