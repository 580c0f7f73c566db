//! Puts kept calls into words and nanoseconds.

use std::collections::HashMap;

use slowcall_profile::{Child, InFlight, Outcome, Span, StackFrame, WorstCall};
use slowcall_record::explanation::{Section, sections};
use slowcall_record::layout::call_flags::{FRAME, NO_ARGUMENTS};
use slowcall_record::layout::{Node, OVERFLOW, ROOT};
use slowcall_record::{Offset, Reading as UsageReading};

use crate::copy::Kept;
use crate::figures::Figures;
use crate::snapshot::Reading;
use crate::usage::Window;
use crate::usual::Usual;
use crate::{Description, NativeStack, Scale, Unfinished};

/// What a worst call's function and the rest of the recording add to it.
pub(crate) struct Setting<'a> {
    pub function: Offset,
    pub scale: Scale,
    pub all: &'a HashMap<Offset, Figures>,
    /// When each process first called each function.
    pub first_starts: &'a HashMap<(Offset, u32), u64>,
}

impl Reading<'_> {
    pub fn words_for(&self, description: &Description) -> String {
        if description.head.flags & FRAME != 0 { description.text() } else { self.catalog.describe(description) }
    }

    pub fn worst_call(&self, kept: &Kept, setting: &Setting) -> WorstCall {
        let nanoseconds = |ticks| self.timebase.nanoseconds(ticks);
        let mut call = WorstCall::default();
        call.cost = self.cost(setting.scale, kept.cost);
        call.outcome = if kept.unwound { Outcome::Unwound } else { Outcome::Returned };
        (call.pid, call.tid, call.started) = (kept.owner.pid, kept.owner.tid, self.timebase.unix(kept.start));
        let ancestry = self.ancestry(kept.node);
        (call.description, call.arguments, call.context) =
            self.descriptions(&self.with_context(kept, &ancestry, setting));
        call.path = self.path(ancestry.iter().rev().map(|node| node.function()));
        if ancestry.last().is_some_and(|node| node.parent() == OVERFLOW) {
            call.path.insert(0, slowcall_profile::OVERFLOW.to_owned());
        }
        call.elapsed = (setting.scale != Scale::Wall || kept.idle > 0).then(|| nanoseconds(kept.elapsed));
        call.idle = nanoseconds(kept.idle);
        call.self_time = (kept.polls <= 1).then(|| nanoseconds(kept.self_time));
        (call.polls, call.busy) = (kept.polls > 0).then(|| (kept.polls, nanoseconds(kept.busy))).unzip();
        call.first_call = setting.first_starts.get(&(setting.function, kept.owner.pid)) == Some(&kept.start);
        for (section, words) in sections(&kept.explanation) {
            match (section, words) {
                (Section::Children, _) => call.children = self.children(words, kept, setting),
                (Section::Timeline, _) => call.timeline = self.timeline(words, kept),
                (Section::Usage, _) => {
                    if let &[before, after] = words.as_chunks().0 {
                        let readings = [before, after].map(UsageReading::from_words);
                        call.os = Window::new(readings, kept.start, kept.end(), nanoseconds).figures();
                    }
                }
                (Section::NativeStack, &[image, return_address, stack_pointer, frame_pointer, ref words @ ..]) => {
                    let frame_pointer = Some(frame_pointer).filter(|&pointer| pointer != 0);
                    call.stack = self.catalog.callers(&NativeStack {
                        image,
                        return_address,
                        stack_pointer,
                        frame_pointer,
                        words,
                    });
                }
                (Section::TextStack, [len, words @ ..]) => {
                    call.stack = text_stack(&Description::bytes(words, *len as usize))
                }
                _ => {}
            }
        }
        call
    }

    pub fn in_flight(&self, unfinished: &Unfinished) -> InFlight {
        let mut call = InFlight::default();
        call.path = self.path(unfinished.functions.iter().copied());
        (call.description, call.arguments, call.context) = self.descriptions(&unfinished.descriptions);
        call.elapsed = self.timebase.nanoseconds(unfinished.elapsed);
        (call.pid, call.tid) = (unfinished.owner.pid, unfinished.owner.tid);
        call
    }

    /// A call's description, its argument registers and its context.
    fn descriptions(&self, descriptions: &[Description]) -> (String, Vec<u64>, Vec<String>) {
        let Some((own, above)) = descriptions.split_first() else { return Default::default() };
        let has_arguments = self.options.arguments && own.head.flags & (NO_ARGUMENTS | FRAME) == 0;
        let context = above.iter().rev().map(|description| self.words_for(description)).filter(|text| !text.is_empty());
        (self.words_for(own), if has_arguments { own.head.arguments.to_vec() } else { Vec::new() }, context.collect())
    }

    /// A node and those above it, innermost first.
    fn ancestry(&self, node: Offset) -> Vec<&Node> {
        let parent =
            |&offset: &Offset| Some(self.recorder.region.at::<Node>(offset).parent()).filter(|&up| up < offset);
        let offsets = std::iter::successors(Some(node), parent).take_while(|offset| ![ROOT, OVERFLOW].contains(offset));
        let depth = self.recorder.settings().max_depth as usize;
        offsets.take(depth).map(|offset| self.recorder.region.at(offset)).collect()
    }

    fn path(&self, functions: impl Iterator<Item = Offset>) -> Vec<String> {
        functions.filter_map(|function| self.names.get(function)).map(|(_, name)| name.to_owned()).collect()
    }

    fn children(&self, words: &[u64], kept: &Kept, setting: &Setting) -> Vec<Child> {
        let Some(figures) = setting.all.get(&setting.function) else { return Vec::new() };
        let usual = Usual::beside(kept, figures, self.recorder);
        let child = |&[node, calls, total]: &[u64; 3]| {
            let function = self.recorder.region.at::<Node>(node as Offset).function();
            let (id, name) = self.names.get(function)?;
            let (usual_calls, usual_total) = usual.of(function);
            let mut child = Child::default();
            (child.name, child.id) = (name.to_owned(), Some(id));
            (child.calls, child.total) = (calls, self.timebase.nanoseconds(total));
            child.usual_calls = usual_calls;
            child.usual_total = self.timebase.nanoseconds(usual_total);
            Some(child)
        };
        let mut children: Vec<_> = words.as_chunks().0.iter().filter_map(child).collect();
        children.sort_by_key(|child| std::cmp::Reverse(child.total));
        children
    }

    /// The spans whose callers, up to the call itself, are there too.
    fn timeline(&self, words: &[u64], kept: &Kept) -> Vec<Span> {
        const MOST: usize = 256;
        let mut spans: Vec<[u64; 3]> = words.as_chunks().0.iter().take(MOST).copied().collect();
        spans.sort_by_key(|&[node, start, elapsed]| (start, std::cmp::Reverse(elapsed), node));
        let offset = |ticks: u64| self.timebase.nanoseconds(ticks.saturating_sub(kept.start));
        let mut open = vec![(kept.node, kept.end())];
        let span = |[node, start, elapsed]: [u64; 3]| {
            let (record, end) = (self.recorder.region.at::<Node>(node as Offset), start.checked_add(elapsed)?);
            let parent = open.iter().rposition(|&(above, until)| above == record.parent() && end <= until)?;
            open.truncate(parent + 1);
            open.push((node as Offset, end));
            let mut span = Span::default();
            (span.name, span.depth) = (self.names.get(record.function())?.1.to_owned(), parent as u32 + 1);
            (span.start, span.duration) = (offset(start), offset(end) - offset(start));
            Some(span)
        };
        spans.into_iter().filter_map(span).collect()
    }
}

fn text_stack(bytes: &[u8]) -> Vec<StackFrame> {
    let frame = |line: &str| {
        let (mut fields, mut frame) = (line.split('\t'), StackFrame::default());
        frame.function = fields.next().unwrap_or_default().to_owned();
        frame.file = fields.next().filter(|file| !file.is_empty()).map(str::to_owned);
        frame.line = fields.next().and_then(|line| line.parse().ok());
        frame
    };
    String::from_utf8_lossy(bytes).lines().map(frame).collect()
}
