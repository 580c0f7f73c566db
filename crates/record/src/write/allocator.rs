//! A bump allocator that all writers share. Nothing is ever freed.

use super::recorder::Recorder;
use crate::layout::{Header, Room};
use crate::memory::{Offset, Region, Word};

pub(super) const CACHE_LINE: usize = 64;

/// How much a record matters when memory is short.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// Without it, calls go untimed.
    Figures,
    /// Without it, only a path or a late call's cause is lost, so it leaves the last quarter to the others.
    Path,
    /// Without it, only an explanation is lost. Those have a share of their own, half of it kept for long calls.
    Explanation { is_long: bool },
}

impl<'a> Recorder<'a> {
    /// Takes zeroed bytes, for good. Later allocations have higher offsets.
    pub(super) fn allocate(&self, bytes: usize, need: Need) -> Option<Offset> {
        let capacity = self.settings.capacity as usize;
        let header = self.header();
        let limit = match need {
            Need::Figures => capacity,
            Need::Path => capacity - capacity / 4,
            Need::Explanation { is_long } => {
                let share = if is_long { capacity / 4 } else { capacity / 8 };
                let is_over_share = header.explanation_bytes.get() as usize + bytes > share;
                if is_over_share || header.next_free.get() as usize + bytes > capacity / 2 {
                    return None;
                }
                header.explanation_bytes.add_shared(bytes as u32);
                capacity
            }
        };
        loop {
            let start = header.next_free.get();
            let end = start as usize + bytes.next_multiple_of(CACHE_LINE);
            if end > limit || (start as usize) < size_of::<Header>() {
                if header.exhausted.get() == 0 {
                    header.exhausted.set(1);
                }
                return None;
            }
            if header.next_free.replace_if(start, end as u32) {
                return Some(start);
            }
        }
    }

    /// All of a room's words, after trying to make them at least `words`. It grows by doubling, so that all it ever
    /// takes is twice what it needs.
    #[inline(always)]
    pub(super) fn make_room(&self, room: &Room, words: usize, need: Need) -> &'a [Word] {
        if (room.capacity.get() as usize) < words.max(1) {
            self.grow_room(room, words, need);
        }
        self.region.array(room.start.get(), room.capacity.get() as usize)
    }

    #[cold]
    fn grow_room(&self, room: &Room, words: usize, need: Need) {
        let wanted = words.min(Region::SLACK / size_of::<Word>()).next_power_of_two();
        if (room.capacity.get() as usize) < wanted
            && let Some(offset) = self.allocate(wanted * size_of::<Word>(), need)
        {
            room.start.set(offset);
            room.capacity.set(wanted as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Settings;
    use crate::write::testing::recorder;

    #[test]
    fn figures_still_fit_when_paths_no_longer_do() {
        let recorder = recorder(Settings::default());
        while recorder.allocate(4096, Need::Path).is_some() {}
        assert!(recorder.allocate(4096, Need::Figures).is_some());
    }

    #[test]
    fn a_long_call_is_still_explained_when_short_ones_have_had_their_share() {
        let recorder = recorder(Settings::default());
        while recorder.allocate(4096, Need::Explanation { is_long: false }).is_some() {}
        assert!(recorder.allocate(4096, Need::Explanation { is_long: true }).is_some());
    }

    #[test]
    fn the_header_is_never_handed_out() {
        let recorder = recorder(Settings::default());
        recorder.header().next_free.set(0);
        assert_eq!(recorder.allocate(8, Need::Figures), None);
    }
}
