//! Bare records, which only mark a place on the stack and hold their owner's words where others have notes.

use super::writer::{CALL, Writer};
use crate::layout::Call;
use crate::layout::call_flags::{BARE, DEAD, NOTED};
use crate::memory::Word;

/// The innermost record, as it was found once.
#[derive(Clone, Copy)]
pub struct Top<'a> {
    /// The record.
    pub call: &'a Call,
    /// As [`Writer::depth`].
    pub depth: usize,
}

/// The place for a bare record. It is good until the writer's stack changes.
#[derive(Clone, Copy)]
pub struct BareDraft<'a> {
    /// The record, for the caller to fill in.
    pub call: &'a Call,
    /// The words that it may keep.
    pub room: &'a [Word],
    room_start: u32,
    depth: usize,
}

impl<'a> Writer<'a> {
    /// The innermost record with its depth.
    #[inline(always)]
    pub fn find_top(&self) -> Top<'a> {
        let depth = self.depth();
        Top { call: self.call(depth), depth }
    }

    /// The place above `top`, if there is one. It changes nothing.
    #[inline(always)]
    pub fn draft_bare(&self, top: Top) -> Option<BareDraft<'a>> {
        let depth = top.depth + 1;
        let call = self.calls.get(depth)?;
        let room_start = match top.depth {
            0 => 0,
            _ if top.call.flags.get() & NOTED != 0 => top.call.notes_end.get(),
            _ => self.notes_in_use(),
        };
        Some(BareDraft { call, room: self.note_words(room_start, u32::MAX), room_start, depth })
    }

    /// Opens a drafted record, which keeps the first `words` of its room as [`Writer::notes_of`].
    #[inline(always)]
    pub fn open_bare(&mut self, draft: BareDraft, flags: u32, words: usize) {
        draft.call.flags.set(flags | BARE | NOTED);
        draft.call.notes_start.set(draft.room_start);
        draft.call.notes_end.set(draft.room_start.wrapping_add(words as u32));
        self.block().top.set(draft.depth as u32 * CALL);
    }

    /// Removes `top`, which is bare, and any records below it that are accounted for. Gives the depth that is left.
    #[inline(always)]
    pub fn remove_bare(&mut self, top: Top) -> usize {
        let below = top.depth.saturating_sub(1);
        self.block().top.set(below as u32 * CALL);
        if self.call(below).flags.get() & DEAD == 0 {
            return below;
        }
        self.remove_dead();
        self.depth()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Settings;
    use crate::write::testing::writer;

    /// Opens a record that keeps one word.
    fn open_with<'a>(writer: &mut Writer<'a>, word: u64) -> &'a Call {
        let draft = writer.draft_bare(writer.find_top()).unwrap();
        draft.room[0].set(word);
        writer.open_bare(draft, 0, 1);
        draft.call
    }

    #[test]
    fn a_record_s_words_outlast_those_of_the_next() {
        let (mut writer, _) = writer(Settings::default());
        let outer = open_with(&mut writer, 7);
        open_with(&mut writer, 8);
        assert_eq!(writer.notes_of(outer)[0].get(), 7);
    }

    #[test]
    fn the_words_below_a_stack_boundary_are_not_used_again() {
        let (mut writer, _) = writer(Settings::default());
        let outer = open_with(&mut writer, 7);
        writer.push_boundary(0, 0);
        open_with(&mut writer, 8);
        assert_eq!(writer.notes_of(outer)[0].get(), 7);
    }
}
