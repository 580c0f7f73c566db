//! Puts single calls into words and nanoseconds: the worst ones, and those in flight.

use std::cmp::Reverse;

use slowcall_profile::{Child, Function, InFlight, Kind, Os, Outcome, Span, StackFrame, WorstCall};
use slowcall_record::layout::call_flags::{FRAME, NO_ARGUMENTS};
use slowcall_record::layout::{Node, OVERFLOW, ROOT, Section, sections};
use slowcall_record::{Offset, Ticks, UsageReading};

use super::frame_callers;
use super::reader::{Reader, Totals};
use super::usage::Window;
use super::usual::Usual;
use crate::catalog::{Catalog, Hooked, NativeStack, Scale};
use crate::copy::{Figures, Unfinished, WorstCopy};
use crate::description::Description;

/// More than the recorder ever puts in a timeline.
const MOST_SPANS: usize = 256;

/// What the descriptions of a call and its callers say.
#[derive(Default)]
struct Formatted {
    description: String,
    arguments: Vec<u64>,
    /// Outermost first.
    context: Vec<String>,
}

impl Reader<'_> {
    pub fn worst_call(&self, worst: &WorstCopy, hooked: &Hooked, totals: &Totals) -> WorstCall {
        let mut call = WorstCall::default();
        call.cost = self.cost(hooked.scale, worst.cost);
        call.outcome = if worst.unwound { Outcome::Unwound } else { Outcome::Returned };
        call.pid = worst.owner.pid;
        call.tid = worst.owner.tid;
        call.first_call = totals.first_starts.get(&(hooked.offset, worst.owner.pid)) == Some(&worst.start);

        let ancestry = self.ancestry(worst.node);
        let formatted = self.format_all(&self.with_context(worst, &ancestry, totals));
        call.description = formatted.description;
        call.arguments = formatted.arguments;
        call.context = formatted.context;
        call.path = self.path(ancestry.iter().rev().map(|node| node.function()));
        if hooked.function.kind.is_in_tree() && ancestry.last().is_some_and(|node| node.parent() == OVERFLOW) {
            call.path.insert(0, slowcall_profile::OVERFLOW.to_owned());
        }

        self.fill_times(&mut call, worst, hooked.scale);
        // A stretch has no callees to tell its own time from, and the first of a loop is not the first of any code.
        if hooked.function.kind == Kind::Stall {
            call.self_time = None;
            call.first_call = false;
        }
        self.fill_explanation(&mut call, worst, &hooked.function, totals.functions.get(&hooked.offset));
        call
    }

    fn fill_times(&self, call: &mut WorstCall, worst: &WorstCopy, scale: Scale) {
        call.started = self.timebase.unix(worst.start).0;
        call.idle = self.timebase.nanoseconds(worst.idle);
        // Otherwise the cost is the elapsed time.
        if scale != Scale::Wall || worst.idle > Ticks::ZERO {
            call.elapsed = Some(self.timebase.nanoseconds(worst.elapsed));
        }
        // The record of a call in several polls knows only the last.
        if worst.polls <= 1 {
            call.self_time = Some(self.timebase.nanoseconds(worst.self_time));
        }
        if worst.polls > 0 {
            call.polls = Some(worst.polls);
            call.busy = Some(self.timebase.nanoseconds(worst.busy));
        }
    }

    fn fill_explanation(
        &self,
        call: &mut WorstCall,
        worst: &WorstCopy,
        function: &Function,
        figures: Option<&Figures>,
    ) {
        for (section, words) in sections(&worst.explanation) {
            match section {
                Section::Children => {
                    call.children = figures.map(|figures| self.children(words, worst, figures)).unwrap_or_default();
                }
                Section::Timeline => call.timeline = self.timeline(words, worst),
                Section::Usage => call.os = self.usage(words, worst),
                Section::NativeStack if function.kind == Kind::Frame => {
                    call.stack = frame_callers::of(&function.name, native_stack(self.catalog, words));
                }
                Section::NativeStack => call.stack = native_stack(self.catalog, words),
                Section::Gaps => self.fill_gaps(call, words, worst.start),
                Section::TextStack => call.stack = text_stack(words),
                Section::Awaits => self.fill_awaits(call, words),
            }
        }
    }

    pub fn in_flight(&self, unfinished: &Unfinished) -> InFlight {
        let formatted = self.format_all(&unfinished.descriptions);
        let mut call = InFlight::default();
        call.path = self.path(unfinished.functions.iter().copied());
        call.description = formatted.description;
        call.arguments = formatted.arguments;
        call.context = formatted.context;
        call.elapsed = self.timebase.nanoseconds(unfinished.elapsed);
        if unfinished.start != Ticks::ZERO {
            call.started = self.timebase.unix(unfinished.start).0;
        }
        call.pid = unfinished.owner.pid;
        call.tid = unfinished.owner.tid;
        call.gap = unfinished.latest_step.map(|step| self.open_gap(unfinished, step));
        call
    }

    /// Formats a call's description and those of its callers, which follow it innermost first.
    fn format_all(&self, descriptions: &[Description]) -> Formatted {
        let Some((own, callers)) = descriptions.split_first() else { return Formatted::default() };
        let has_arguments = self.options.arguments && own.head.flags & (NO_ARGUMENTS | FRAME) == 0;
        let context = callers.iter().rev().map(|description| self.format(description));
        Formatted {
            description: self.format(own),
            arguments: if has_arguments { own.head.arguments.to_vec() } else { Vec::new() },
            context: context.filter(|text| !text.is_empty()).collect(),
        }
    }

    /// A node and those above it, innermost first.
    fn ancestry(&self, mut offset: Offset) -> Vec<&Node> {
        let max_depth = self.recorder.settings().max_depth as usize;
        let mut nodes = Vec::new();
        while offset != ROOT && offset != OVERFLOW && nodes.len() < max_depth {
            let node: &Node = self.recorder.region.at(offset);
            nodes.push(node);
            let parent = node.parent();
            // A parent is older than its children, unless the memory is corrupt.
            if parent >= offset {
                break;
            }
            offset = parent;
        }
        nodes
    }

    fn path(&self, functions: impl Iterator<Item = Offset>) -> Vec<String> {
        functions.filter_map(|function| self.names.get(function)).map(|(_, name)| name.to_owned()).collect()
    }

    /// The call's direct callees beside those of a usual call, the costliest first.
    fn children(&self, words: &[u64], worst: &WorstCopy, figures: &Figures) -> Vec<Child> {
        let usual = Usual::beside(worst, figures, self.recorder);
        let mut children = Vec::new();
        for &[node, calls, total] in words.as_chunks().0 {
            let function = self.recorder.region.at::<Node>(node as Offset).function();
            let Some((id, name)) = self.names.get(function) else { continue };
            let (usual_calls, usual_total) = usual.of(function);
            let mut child = Child::default();
            child.name = name.to_owned();
            child.id = Some(id);
            child.calls = calls;
            child.total = self.timebase.nanoseconds(Ticks(total));
            child.usual_calls = usual_calls;
            child.usual_total = self.timebase.nanoseconds(usual_total);
            children.push(child);
        }
        children.sort_by_key(|child| Reverse(child.total));
        children
    }

    /// The long calls inside `worst` whose callers, up to `worst` itself, were remembered too.
    fn timeline(&self, words: &[u64], worst: &WorstCopy) -> Vec<Span> {
        let mut long_calls: Vec<[u64; 3]> = words.as_chunks().0.iter().take(MOST_SPANS).copied().collect();
        long_calls.sort_by_key(|&[node, start, elapsed]| (start, Reverse(elapsed), node));
        let since_start = |moment: Ticks| self.timebase.nanoseconds(moment.saturating_sub(worst.start));
        // The node and the end of each call that encloses the next, outermost first.
        let mut open = vec![(worst.node, worst.end())];
        let mut spans = Vec::new();
        for [offset, start, elapsed] in long_calls {
            let node: &Node = self.recorder.region.at(offset as Offset);
            let start = Ticks(start);
            let Some(end) = start.checked_add(Ticks(elapsed)) else { continue };
            let encloses = |&(caller, until): &(Offset, Ticks)| caller == node.parent() && end <= until;
            let Some(parent) = open.iter().rposition(encloses) else { continue };
            open.truncate(parent + 1);
            open.push((offset as Offset, end));
            let Some((_, name)) = self.names.get(node.function()) else { continue };
            let mut span = Span::default();
            span.name = name.to_owned();
            span.depth = parent as u32 + 1;
            span.start = since_start(start);
            span.duration = since_start(end) - span.start;
            spans.push(span);
        }
        spans
    }

    fn usage(&self, words: &[u64], worst: &WorstCopy) -> Option<Os> {
        let &[before, after] = words.as_chunks().0 else { return None };
        let readings = [before, after].map(UsageReading::from_words);
        Window::new(readings, worst.start, worst.end(), self.timebase).figures()
    }
}

/// The callers in a [`Section::NativeStack`].
pub(super) fn native_stack(catalog: &dyn Catalog, words: &[u64]) -> Vec<StackFrame> {
    let &[image, return_address, stack_pointer, frame_pointer, ref words @ ..] = words else { return Vec::new() };
    let frame_pointer = Some(frame_pointer).filter(|&pointer| pointer != 0);
    catalog.callers(&NativeStack { image, return_address, stack_pointer, frame_pointer, words })
}

/// The callers in a [`Section::TextStack`].
fn text_stack(words: &[u64]) -> Vec<StackFrame> {
    let Some((&len, words)) = words.split_first() else { return Vec::new() };
    let bytes = Description::bytes(words, len as usize);
    String::from_utf8_lossy(&bytes).lines().map(parse_caller).collect()
}

fn parse_caller(line: &str) -> StackFrame {
    let mut fields = line.split('\t');
    let mut frame = StackFrame::default();
    frame.function = fields.next().unwrap_or_default().to_owned();
    frame.file = fields.next().filter(|file| !file.is_empty()).map(str::to_owned);
    frame.line = fields.next().and_then(|line| line.parse().ok());
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_has_a_function_a_file_and_a_line() {
        let frame = parse_caller("main\tshop.py\t7");
        assert_eq!((frame.function.as_str(), frame.file.as_deref(), frame.line), ("main", Some("shop.py"), Some(7)));
    }

    #[test]
    fn an_empty_file_is_no_file() {
        assert_eq!(parse_caller("main\t\t").file, None);
    }
}
