//! Spans that have not ended.

use std::sync::atomic::{Ordering, fence};

use slowcall_record::layout::call_flags::NO_ARGUMENTS;
use slowcall_record::layout::span_state::{ALL, HELD, OPEN};
use slowcall_record::layout::{Step, Untimed, block_flags};
use slowcall_record::notes::DescriptionHead;
use slowcall_record::{Owner, Recorder, SpanPlace, Ticks, Word};

use super::in_flight::Unfinished;
use crate::description::Description;

/// More than a description ever has.
const MOST_NOTE_WORDS: usize = 1 << 15;

/// The `most` oldest open spans, and how many there are in all. Only reads, so their threads may be running.
pub(crate) fn open_spans(recorder: &Recorder, now: Ticks, most: usize) -> (Vec<Unfinished>, usize) {
    const TRIES: usize = 4;
    let mut places: Vec<_> = recorder.spans().into_iter().flat_map(|table| table.open_places()).collect();
    places.sort_by_cached_key(|place| place.span.start.get());
    let read_whole = |place: &SpanPlace| {
        let identity = || (place.tag.get(), latest_step(place));
        let before = identity();
        let copy = read(recorder, place, now);
        fence(Ordering::Acquire);
        (before.0 & ALL == OPEN && identity() == before).then_some(copy)
    };
    let oldest = places.iter().take(most).filter_map(|place| (0..TRIES).find_map(|_| read_whole(place)));
    (oldest.collect(), places.len())
}

/// Frees the places of the spans whose process `has_ended` by the clock's reading `now`. Gives up to `most` of them,
/// the oldest, and counts the rest as untimed.
pub fn reclaim_spans(
    recorder: &Recorder,
    mut has_ended: impl FnMut(u32) -> bool,
    now: u64,
    most: usize,
) -> Vec<Unfinished> {
    let Some(table) = recorder.spans() else { return Vec::new() };
    // A tag names its process, so while it stays the same the place is still that process's.
    let mut tag_if_left = |place: &SpanPlace| {
        let tag = place.tag.get();
        let is_ours = place.span.owner_flags.get() & block_flags::FOREIGN_IDS == 0;
        (is_ours && has_ended(Owner::from_word(place.span.owner.get()).pid)).then_some(tag)
    };
    for place in table.reused_places() {
        // Its spans have been counted.
        if let Some(tag) = tag_if_left(&place).filter(|tag| tag & (OPEN | HELD) == 0) {
            place.tag.replace_if(tag, 0);
        }
    }
    let is_left = |place: &SpanPlace| tag_if_left(place).and_then(|tag| place.hold_if(|seen| seen == tag)).is_some();
    let mut left: Vec<_> = table.open_places().filter(is_left).collect();
    left.sort_by_cached_key(|place| place.span.start.get());
    let mut unfinished = Vec::new();
    for place in left {
        if unfinished.len() < most {
            unfinished.push(read(recorder, &place, Ticks(now)));
        } else {
            recorder.count_shared(place.span.function.get(), Untimed::NeverEnded);
        }
        // No thread is left that could be in a step.
        place.tag.set(0);
    }
    unfinished
}

fn latest_step(place: &SpanPlace) -> Step {
    Step::from_words(place.span.latest.each_ref().map(Word::get))
}

fn read(recorder: &Recorder, place: &SpanPlace, now: Ticks) -> Unfinished {
    let span = place.span;
    let head = DescriptionHead {
        function: span.function.get(),
        flags: NO_ARGUMENTS | span.described_by.get() << 16,
        entry_words: 0,
        return_words: 0,
        arguments: [span.key.get(), 0, 0, 0, 0, 0],
    };
    let return_notes = recorder.words(&span.description).iter().take(MOST_NOTE_WORDS).map(Word::get).collect();
    Unfinished {
        owner: Owner::from_word(span.owner.get()),
        functions: vec![head.function],
        descriptions: vec![Description { head, entry_notes: Vec::new(), return_notes }],
        start: span.start.get(),
        elapsed: now.saturating_sub(span.start.get()),
        latest_step: Some(latest_step(place)),
    }
}
