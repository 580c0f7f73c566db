//! A worst call's timeline, in a form that every viewer accepts.

use crate::model::{Function, WorstCall};

/// More than slowcall ever writes. It bounds the views that compare spans in pairs.
pub(crate) const MOST_SPANS: usize = 1024;

/// A span that lies within its parent and after its elder siblings.
pub(crate) struct NestedSpan<'a> {
    pub(crate) name: &'a str,
    /// The index of its parent. `None` for a direct child of the call.
    pub(crate) parent: Option<usize>,
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl WorstCall {
    /// Its wall time from entry to exit, idle time included, if that is known.
    pub(crate) fn wall(&self, function: &Function) -> Option<u64> {
        let is_wall = function.sampler == "wall" && function.unit == "ns";
        self.elapsed.or(is_wall.then(|| self.cost.saturating_add(self.idle)))
    }

    /// The spans in order of entry, cut to fit a call of `length`. Rounding can leave one a little outside its parent.
    pub(crate) fn nested(&self, length: u64) -> Vec<NestedSpan<'_>> {
        let mut spans: Vec<_> = self.timeline.iter().collect();
        spans.sort_by_key(|span| (span.start, span.depth, span.duration));
        let mut nested: Vec<NestedSpan> = Vec::with_capacity(spans.len());
        let mut open: Vec<(usize, u32)> = Vec::new();
        let mut earliest = 0;
        for span in spans {
            while let Some((closed, _)) =
                open.pop_if(|(at, depth)| *depth >= span.depth || nested[*at].end < span.start)
            {
                earliest = nested[closed].end;
            }
            let parent = open.last().map(|&(at, _)| at);
            let latest = parent.map_or(length, |parent| nested[parent].end);
            let start = span.start.max(earliest).min(latest);
            let end = span.start.saturating_add(span.duration).clamp(start, latest);
            earliest = start;
            open.push((nested.len(), span.depth));
            nested.push(NestedSpan { name: &span.name, parent, start, end });
        }
        nested
    }
}
