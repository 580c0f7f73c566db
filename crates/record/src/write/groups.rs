//! Grouping calls by a key, in a table that keeps the keys with the most cost.
//!
//! A newcomer takes the place of the lightest key in its set and starts from that weight, as in the Space-Saving
//! algorithm. So a key that has more than its set's share of the cost is never lost, however cheap each call is.

use super::allocator::Need;
use super::close::Closed;
use super::writer::Writer;
use crate::layout::call_flags::NOTED;
use crate::layout::{GROUP_SETS, Group, Groups, KEY_MULTIPLIER, Worst};
use crate::memory::{Word, fill, with_sequence};

impl<'a> Writer<'a> {
    /// The key of a call that has just closed: the end of its entry notes, then what [`Writer::note_return`] gave.
    pub fn key(&self, closed: &Closed, return_notes: &'a [Word]) -> &'a [Word] {
        let call = closed.call;
        if call.flags.get() & NOTED == 0 {
            return return_notes;
        }
        let end = call.notes_end.get();
        self.note_words(end.wrapping_sub(call.key_words.get() as u32), end.wrapping_add(return_notes.len() as u32))
    }

    /// Adds a call to the group of `key`. If it is the costliest there, gives the entry for [`Writer::write_worst`].
    // Inlined, its locals would stay on the program's stack while a worst call is kept.
    #[inline(never)]
    pub fn group(&mut self, closed: &Closed, key: &[Word]) -> Option<&'a Worst> {
        let stats = self.stats_at(self.node(closed.call.node.get()));
        if stats.groups.get() == 0 {
            let Some(offset) = self.recorder.allocate(size_of::<Groups>(), Need::Path) else {
                stats.ungrouped_calls.add(1);
                stats.ungrouped_total.add(closed.cost);
                stats.ungrouped_max.set(stats.ungrouped_max.get().max(closed.cost));
                return None;
            };
            stats.groups.set(offset);
        }
        let table: &Groups = self.recorder.region.at(stats.groups.get());
        let group = self.find_group(table, key, closed.call.flags.get());
        let counted = group.unwrap_or(&table.rest);
        counted.calls.add(1);
        counted.total.add(closed.cost);
        counted.max.set(counted.max.get().max(closed.cost));
        group.map(|group| &group.worst).filter(|worst| closed.cost > worst.cost.get())
    }

    /// The group of `key`, which displaces the lightest of its set if it is new.
    fn find_group(&self, table: &'a Groups, key: &[Word], flags: u32) -> Option<&'a Group> {
        let mix = |hash: u64, word: &Word| (hash.rotate_left(23) ^ word.get()).wrapping_mul(KEY_MULTIPLIER);
        let hash = key.iter().fold(u64::from(flags >> 16), mix) | 1;
        let set = (hash >> 56) as usize % GROUP_SETS;
        let places = || table.hashes[set].iter().zip(&table.groups[set]);
        let has_key =
            |group: &Group| self.recorder.words(&group.key).iter().map(Word::get).eq(key.iter().map(Word::get));
        if let Some((_, group)) = places().find(|(known, group)| known.get() == hash && has_key(group)) {
            return Some(group);
        }
        let weight = |group: &Group| group.total.get().saturating_add(group.head_start.get());
        let (known, group) = places().min_by_key(|(known, group)| (known.get() != 0, weight(group)))?;
        let mut fits = false;
        with_sequence(&group.sequence, || {
            table.rest.calls.add(group.calls.get());
            table.rest.total.add(group.total.get());
            table.rest.max.set(table.rest.max.get().max(group.max.get()));
            group.head_start.set(if known.get() == 0 { table.refused.get() } else { weight(group).max(1) });
            group.calls.set(0);
            group.total.set(0);
            group.max.set(0);
            group.worst.cost.set(0);
            group.flags.set(flags);
            let room = self.recorder.make_room(&group.key, key.len(), Need::Path);
            fits = room.len() >= key.len();
            fill(room, key.iter().map(Word::get));
            group.key.used.set(if fits { key.len() as u32 } else { 0 });
            known.set(if fits { hash } else { 0 });
        });
        if !fits {
            table.refused.set(1);
        }
        fits.then_some(group)
    }
}
