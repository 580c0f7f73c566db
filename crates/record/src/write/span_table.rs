//! Finds, takes and frees the places of open spans. Each change is one atomic operation on a tag, so nobody waits.

use super::allocator::Need;
use super::recorder::Recorder;
use crate::layout::span_state::{ALL, HELD, NAMESAKE, NAMESAKES, OPEN, STEPPING};
use crate::layout::{KEY_MULTIPLIER, OpenSpan, SPAN_WAYS, SpanSet, Untimed};
use crate::memory::{Offset, Region, Word};

/// The table has a set for this many bytes of the recording.
const BYTES_PER_SET: u32 = 128 << 10;

/// What tells an open span from all others: a hash of its key, its name and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanId(u64);

impl SpanId {
    /// `process` is a number that no other process of the recording has.
    #[inline(always)]
    pub fn new(process: u64, span: Offset, key: u64) -> Self {
        let salt = (process ^ u64::from(span) << 32).wrapping_mul(KEY_MULTIPLIER).rotate_left(32);
        Self(key.wrapping_add(salt).wrapping_mul(KEY_MULTIPLIER) & !ALL)
    }
}

/// The open spans of a recording.
#[derive(Clone, Copy)]
pub struct SpanTable<'a> {
    region: Region<'a>,
    start: Offset,
    sets: u32,
}

/// A span's tag and record.
#[derive(Clone, Copy)]
pub struct SpanPlace<'a> {
    /// See [`SpanSet::tags`].
    pub tag: &'a Word,
    /// The record.
    pub span: &'a OpenSpan,
}

/// What came of a span's beginning.
pub enum Beginning<'a> {
    /// The caller holds this place, and is to fill and [publish](SpanPlace::publish) it.
    Held(SpanPlace<'a>),
    /// It is to be counted and no more.
    Untimed(Untimed),
    /// The one span that was open with its key can't be timed either. Both are to be counted.
    Collided,
}

/// What came of a span's end.
pub enum Ending<'a> {
    /// The caller holds this place, and is to [release](SpanPlace::release) it. The state is the tag's before.
    Held(SpanPlace<'a>, u64),
    /// It has been counted as untimed.
    Counted,
    /// There is no such span.
    Stray(Untimed),
}

impl<'a> Recorder<'a> {
    /// Makes the table of open spans, unless there is one or no room for it. Only the controller does this.
    pub fn start_spans(&self) -> Option<SpanTable<'a>> {
        if self.header().spans.get() == 0 {
            let bytes = self.span_sets() as usize * (size_of::<SpanSet>() + SPAN_WAYS * size_of::<OpenSpan>());
            self.header().spans.set(self.allocate(bytes, Need::Figures)?);
        }
        self.spans()
    }

    /// The table of open spans, if there is one.
    #[inline(always)]
    pub fn spans(&self) -> Option<SpanTable<'a>> {
        let start = self.header().spans.get();
        (start != 0).then(|| SpanTable { region: self.region, start, sets: self.span_sets() })
    }

    #[inline(always)]
    fn span_sets(&self) -> u32 {
        (self.settings.capacity / BYTES_PER_SET).max(1)
    }
}

impl<'a> SpanTable<'a> {
    /// The most spans that it can hold. A set fills up before all do.
    pub fn capacity(&self) -> usize {
        self.sets as usize * SPAN_WAYS
    }

    /// The places of the open spans.
    pub fn open_places(self) -> impl Iterator<Item = SpanPlace<'a>> {
        self.places_where(|tag| tag & (OPEN | HELD) == OPEN)
    }

    /// The places of the keys that are reused.
    pub fn reused_places(self) -> impl Iterator<Item = SpanPlace<'a>> {
        self.places_where(|tag| tag & NAMESAKES != 0 && tag & HELD == 0)
    }

    fn places_where(self, is_meant: fn(u64) -> bool) -> impl Iterator<Item = SpanPlace<'a>> {
        (0..self.sets).flat_map(move |index| {
            let meant = self.set(index).tags.iter().enumerate().filter(move |(_, tag)| is_meant(tag.get()));
            meant.map(move |(way, tag)| self.place(index, way, tag))
        })
    }

    /// Takes a place for a span that begins.
    #[inline(always)]
    pub fn begin(&self, id: SpanId) -> Beginning<'a> {
        let index = self.index_of(id);
        let set = self.set(index);
        'search: loop {
            let mut free = None;
            let ways_used = set.ways_used.get();
            for (way, tag) in set.tags.iter().enumerate().take(ways_used as usize) {
                let seen = tag.get();
                if seen & !ALL == id.0 && seen & (OPEN | NAMESAKES) != 0 {
                    let Some(beginning) = add_namesake(tag, seen) else { continue 'search };
                    return beginning;
                }
                if free.is_none() && seen & ALL == 0 {
                    free = Some((way, tag, seen));
                }
            }
            let Some((way, tag, seen)) = free else {
                if (ways_used as usize) < SPAN_WAYS {
                    set.ways_used.replace_if(ways_used, ways_used + 1);
                    continue;
                }
                set.refused.add_shared(1);
                return Beginning::Untimed(Untimed::TooManyOpen);
            };
            if tag.replace_if(seen, id.0 | OPEN | HELD) {
                return Beginning::Held(self.place(index, way, tag));
            }
        }
    }

    /// Holds an open span for a step, unless another thread is at it. Follow with [`SpanPlace::end_step`].
    #[inline(always)]
    pub fn step(&self, id: SpanId) -> Option<SpanPlace<'a>> {
        let index = self.index_of(id);
        let set = self.set(index);
        let (way, tag) =
            set.tags.iter().enumerate().take(set.ways_used.get() as usize).find(|(_, tag)| tag.get() == id.0 | OPEN)?;
        tag.replace_if(id.0 | OPEN, id.0 | OPEN | STEPPING).then(|| self.place(index, way, tag))
    }

    /// Takes a span out of the open ones.
    #[inline(always)]
    pub fn end(&self, id: SpanId) -> Ending<'a> {
        let index = self.index_of(id);
        for (way, tag) in self.set(index).tags.iter().enumerate() {
            let place = self.place(index, way, tag);
            if let Some(state) = place.hold_if(|seen| seen & !ALL == id.0) {
                return Ending::Held(place, state);
            }
        }
        self.end_unknown(index, id)
    }

    #[cold]
    fn end_unknown(&self, index: u32, id: SpanId) -> Ending<'a> {
        let set = self.set(index);
        let namesakes = || set.tags.iter().filter(|tag| tag.get() & !ALL == id.0);
        if namesakes().any(|tag| remove_namesake(tag, id)) {
            return Ending::Counted;
        }
        while let refused @ 1.. = set.refused.get() {
            if set.refused.replace_if(refused, refused - 1) {
                return Ending::Counted;
            }
        }
        let has_ended = namesakes().any(|tag| tag.get() & OPEN == 0);
        Ending::Stray(if has_ended { Untimed::EndedTwice } else { Untimed::NeverBegan })
    }

    #[inline(always)]
    fn index_of(&self, id: SpanId) -> u32 {
        (((id.0 >> 32) * u64::from(self.sets)) >> 32) as u32
    }

    #[inline(always)]
    fn set(&self, index: u32) -> &'a SpanSet {
        self.region.at(self.start.wrapping_add(index.wrapping_mul(size_of::<SpanSet>() as u32)))
    }

    #[inline(always)]
    fn place(&self, index: u32, way: usize, tag: &'a Word) -> SpanPlace<'a> {
        let sets = self.sets as usize;
        let distance = sets * size_of::<SpanSet>() + (way * sets + index as usize) * size_of::<OpenSpan>();
        SpanPlace { tag, span: self.region.at(self.start.wrapping_add(distance as u32)) }
    }
}

impl SpanPlace<'_> {
    /// Takes the span out of the open ones if `is_meant` says so of its tag, and gives the state that it had.
    #[inline(always)]
    pub fn hold_if(&self, is_meant: impl Fn(u64) -> bool) -> Option<u64> {
        loop {
            let seen = self.tag.get();
            if seen & (OPEN | HELD) != OPEN || !is_meant(seen) {
                return None;
            }
            if self.tag.replace_if(seen, seen & !OPEN | HELD) {
                return Some(seen & ALL);
            }
        }
    }

    /// Opens a span whose record has been filled.
    #[inline(always)]
    pub fn publish(&self) {
        // A namesake may have begun meanwhile.
        self.tag.add_shared(HELD.wrapping_neg());
    }

    /// Frees the place of a span that had this state when it ended.
    #[inline(always)]
    pub fn release(&self, state: u64) {
        if state & STEPPING == 0 {
            // Nobody else changes the tag of a span that has ended outside a step.
            self.tag.set(self.tag.get() & !HELD);
        } else {
            self.tag.add_shared(HELD.wrapping_neg());
        }
    }

    /// Lets go of a span that was held for a step. It may have ended meanwhile.
    #[inline(always)]
    pub fn end_step(&self) {
        self.tag.add_shared(STEPPING.wrapping_neg());
    }
}

/// Counts one more span in the tag of its key, unless that is no longer as it was `seen`.
#[cold]
fn add_namesake<'a>(tag: &Word, seen: u64) -> Option<Beginning<'a>> {
    let (counted, beginning) = match seen & NAMESAKES {
        0 => ((seen & !OPEN) + 2 * NAMESAKE, Beginning::Collided),
        NAMESAKES => (seen, Beginning::Untimed(Untimed::KeyReused)),
        _ => (seen + NAMESAKE, Beginning::Untimed(Untimed::KeyReused)),
    };
    tag.replace_if(seen, counted).then_some(beginning)
}

/// Counts one span less in a tag, and says whether it counted any with this identity.
fn remove_namesake(tag: &Word, id: SpanId) -> bool {
    loop {
        let seen = tag.get();
        if seen & !ALL != id.0 || seen & NAMESAKES == 0 {
            return false;
        }
        if seen & NAMESAKES == NAMESAKES || tag.replace_if(seen, seen - NAMESAKE) {
            return true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::writer;
    use super::*;
    use crate::layout::Settings;

    const ID: SpanId = SpanId(0x12_3000);

    fn table_with_one_span() -> SpanTable<'static> {
        let table = writer(Settings::default()).0.recorder().start_spans().unwrap();
        let Beginning::Held(place) = table.begin(ID) else { panic!("the table is empty") };
        place.publish();
        table
    }

    #[test]
    fn a_span_can_end_during_a_step_and_is_free_only_after_both() {
        let table = table_with_one_span();
        let stepping = table.step(ID).unwrap();
        let Ending::Held(place, state) = table.end(ID) else { panic!("the span is open") };
        place.release(state);
        assert_eq!(place.tag.get() & ALL, STEPPING);
        stepping.end_step();
        assert_eq!(place.tag.get() & ALL, 0);
    }

    #[test]
    fn a_span_is_not_timed_if_a_namesake_began_before_it_was_published() {
        let table = writer(Settings::default()).0.recorder().start_spans().unwrap();
        let Beginning::Held(first) = table.begin(ID) else { panic!("the table is empty") };
        assert!(matches!(table.begin(ID), Beginning::Collided));
        first.publish();
        assert!(matches!([table.end(ID), table.end(ID)], [Ending::Counted, Ending::Counted]));
        assert_eq!(first.tag.get() & ALL, 0);
    }

    #[test]
    fn a_key_with_too_many_namesakes_to_count_is_never_timed_again() {
        let table = table_with_one_span();
        (0..1000).for_each(|_| _ = table.begin(ID));
        assert!((0..1000).all(|_| matches!(table.end(ID), Ending::Counted)));
        assert!(matches!(table.begin(ID), Beginning::Untimed(Untimed::KeyReused)));
    }

    #[test]
    fn one_thread_at_a_time_adds_a_step() {
        let table = table_with_one_span();
        let _stepping = table.step(ID).unwrap();
        assert!(table.step(ID).is_none());
    }

    #[test]
    fn a_span_that_found_no_room_is_not_counted_again_at_its_end() {
        let table = table_with_one_span();
        let neighbour = |index: usize| SpanId(ID.0 + (index as u64) * (ALL + 1));
        for index in 1..SPAN_WAYS {
            assert!(matches!(table.begin(neighbour(index)), Beginning::Held(_)));
        }
        assert!(matches!(table.begin(neighbour(SPAN_WAYS)), Beginning::Untimed(Untimed::TooManyOpen)));
        assert!(matches!(table.end(neighbour(SPAN_WAYS)), Ending::Counted));
        assert!(matches!(table.end(neighbour(SPAN_WAYS)), Ending::Stray(Untimed::NeverBegan)));
    }
}
