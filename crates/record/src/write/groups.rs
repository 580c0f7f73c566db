//! Grouping calls by a key, in a table that keeps the keys with the most cost.
//!
//! A newcomer takes the place of the lightest key in its set and starts from that weight, as in the Space-Saving
//! algorithm. So a key that has more than its set's share of the cost is never lost, however cheap each call is.

use super::allocator::Need;
use super::close::Closed;
use super::writer::Writer;
use crate::layout::call_flags::NOTED;
use crate::layout::{GROUP_WAYS, Group, Groups, Worst};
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
        let flags = closed.call.flags.get();
        let hash = Groups::hash(key, flags);
        let set = (hash >> Groups::SET_SHIFT) as usize;
        let way = self.known_way(table, set, hash, key).or_else(|| self.take_way(table, set, hash, key, flags));
        let group = way.map(|way| {
            table.weights[set][way % GROUP_WAYS].add(closed.cost);
            &table.groups[set][way % GROUP_WAYS]
        });
        let counted = group.unwrap_or(&table.rest);
        counted.calls.add(1);
        counted.total.add(closed.cost);
        counted.max.set(counted.max.get().max(closed.cost));
        group.map(|group| &group.worst).filter(|worst| closed.cost > worst.cost.get())
    }

    /// The place of `key` in its set, if it has one.
    #[inline(always)]
    fn known_way(&self, table: &Groups, set: usize, hash: u64, key: &[Word]) -> Option<usize> {
        let has_key = |group: &Group| {
            let own = self.recorder.words(&group.key);
            own.len() == key.len() && own.iter().zip(key).all(|(own, word)| own.get() == word.get())
        };
        (0..GROUP_WAYS).find(|&way| table.hashes[set][way].get() == hash && has_key(&table.groups[set][way]))
    }

    /// Gives a new key the place of the lightest in its set, unless there is no memory for the key.
    #[inline(always)]
    fn take_way(&self, table: &Groups, set: usize, hash: u64, key: &[Word], flags: u32) -> Option<usize> {
        let (way, weight) = lightest(&table.weights[set]);
        let group = &table.groups[set][way];
        let head_start = if weight == 0 { table.refused.get() } else { weight };
        let mut fits = false;
        with_sequence(&group.sequence, || {
            table.rest.calls.add(group.calls.get());
            table.rest.total.add(group.total.get());
            table.rest.max.set(table.rest.max.get().max(group.max.get()));
            group.head_start.set(head_start);
            group.calls.set(0);
            group.total.set(0);
            group.max.set(0);
            group.worst.cost.set(0);
            group.flags.set(flags);
            let room = self.recorder.make_room(&group.key, key.len(), Need::Path);
            fits = room.len() >= key.len();
            fill(room, key.iter().map(Word::get));
            group.key.used.set(if fits { key.len() as u32 } else { 0 });
            table.hashes[set][way].set(if fits { hash } else { 0 });
            table.weights[set][way].set(if fits { head_start.max(1) } else { 0 });
        });
        if !fits {
            table.refused.set(1);
        }
        fits.then_some(way)
    }
}

/// The first way with the least weight, and that weight. Which one it is can't be predicted, so this has no branch.
#[inline(always)]
fn lightest(weights: &[Word; GROUP_WAYS]) -> (usize, u64) {
    const WAYS: u64 = GROUP_WAYS as u64;
    let with_way = |way: usize| weights[way].get().wrapping_mul(WAYS) + way as u64;
    let least = (0..GROUP_WAYS).map(with_way).fold(u64::MAX, u64::min);
    ((least % WAYS) as usize, least / WAYS)
}
