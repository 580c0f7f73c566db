//! Puts spans into words: the gaps between their steps, and those that are open.

use slowcall_profile::{Gap, Kind, Profile, Span, WorstCall};
use slowcall_record::Ticks;
use slowcall_record::layout::{self, MOST_GAPS, Step};

use super::reader::Reader;
use crate::copy::{Unfinished, open_spans};

/// How many open spans are listed as in flight.
const MOST_IN_FLIGHT: usize = 256;

impl Reader<'_> {
    /// Gives a span that began at `start` the gaps in a [`layout::Section::Gaps`].
    pub fn fill_gaps(&self, call: &mut WorstCall, words: &[u64], start: Ticks) {
        let mut gaps: Vec<_> =
            words.as_chunks().0.iter().take(MOST_GAPS).copied().map(layout::Gap::from_words).collect();
        gaps.sort_by_key(|gap| gap.start);
        call.gaps = gaps.iter().map(|gap| self.gap(gap, start)).collect();
        call.timeline = call.gaps.iter().map(in_timeline).collect();
        // It has no callees, and the thread that ended it may never have seen an earlier one.
        call.self_time = None;
        call.first_call = false;
    }

    fn gap(&self, recorded: &layout::Gap, start: Ticks) -> Gap {
        let nanoseconds = |ticks| self.timebase.nanoseconds(ticks);
        let mut gap = Gap::default();
        gap.from = self.catalog.step_name(recorded.from);
        gap.to = self.catalog.step_name(recorded.to);
        gap.start = nanoseconds(recorded.start.saturating_sub(start));
        let end = recorded.start.saturating_add(recorded.length);
        gap.duration = nanoseconds(end.saturating_sub(start)).saturating_sub(gap.start);
        if recorded.other_tid == 0 {
            gap.waiting = nanoseconds(recorded.length.saturating_sub(recorded.more)).saturating_sub(recorded.cpu);
            gap.waiting = gap.waiting.min(gap.duration);
        }
        if recorded.less != Ticks::MAX {
            gap.running = recorded.cpu.saturating_sub(nanoseconds(recorded.less)).min(gap.duration - gap.waiting);
        }
        gap
    }

    /// The time of an open span since its latest step.
    pub fn open_gap(&self, span: &Unfinished, step: Step) -> Gap {
        let start = step.at.saturating_sub(span.start);
        let mut gap = Gap::default();
        gap.from = self.catalog.step_name(step.mark);
        gap.start = self.timebase.nanoseconds(start);
        gap.duration = self.timebase.nanoseconds(span.elapsed.saturating_sub(start));
        gap
    }

    /// Lists the open spans, and says where the table or the list fell short.
    pub fn add_open_spans(&self, profile: &mut Profile) {
        let Some(table) = self.recorder.spans() else { return };
        let (oldest, count) = open_spans(self.recorder, self.timebase.now(), MOST_IN_FLIGHT);
        let known = oldest.iter().map(|span| self.in_flight(span)).filter(|span| !span.path.is_empty());
        profile.in_flight.extend(known);
        if count > MOST_IN_FLIGHT {
            profile
                .notes
                .push(format!("{count} spans were open; the {MOST_IN_FLIGHT} oldest are listed as in flight."));
        }
        if profile
            .functions
            .iter()
            .any(|function| function.kind == Kind::Span && function.untimed_reasons.contains_key("too_many_open"))
        {
            profile.notes.push(format!(
                "The table of open spans reached its cap, which is at most {}. Check that every span has an --end \
                 that it reaches, or raise --memory.",
                table.capacity()
            ));
        }
    }
}

fn in_timeline(gap: &Gap) -> Span {
    let mut span = Span::default();
    span.name = format!("{} to {}", gap.from, gap.to);
    span.depth = 1;
    span.start = gap.start;
    span.duration = gap.duration;
    span
}
