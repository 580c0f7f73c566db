//! Every stack that was sampled during one call, with all its frames.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::bars::Row;
use super::page::{Cell, Columns, GAP, Page, Style};
use super::{stacks, units};
use crate::model::{Inside, InsideStack, Relation, Slice, StackFrame, WaitedFor};
use crate::own_code::without_start;

/// The stacks of one thread, the longest first.
pub(super) struct Sampled {
    entries: Vec<Entry>,
}

/// The stacks that share a state and the program's own frames.
#[derive(Default)]
struct Entry {
    state: String,
    /// From the innermost own frame outwards.
    outer: String,
    /// The line or the name of the first of those.
    place: String,
    /// What that frame was in, each with its time.
    inner: BTreeMap<String, u64>,
    time: u64,
    samples: u64,
    times: Vec<std::ops::Range<u64>>,
}

impl Sampled {
    /// The callers of `function` are left out.
    pub(super) fn of_call(inside: &Inside, function: &str) -> Self {
        Self::new(&inside.stacks, &inside.slices, Some(function))
    }

    pub(super) fn of_other_thread(waited_for: &WaitedFor) -> Self {
        Self::new(&waited_for.stacks, &waited_for.slices, None)
    }

    fn new(stacks: &[InsideStack], slices: &[Slice], function: Option<&str>) -> Self {
        let mut entries: Vec<Entry> = Vec::new();
        let mut known = HashMap::new();
        let mut entry_of_stack = Vec::new();
        for stack in stacks {
            let (new, inner) = Entry::of(stack, function);
            let index = *known.entry((new.state.clone(), new.outer.clone())).or_insert(entries.len());
            if index == entries.len() {
                entries.push(new);
            }
            entries[index].time = entries[index].time.saturating_add(stack.time);
            entries[index].samples = entries[index].samples.saturating_add(stack.samples);
            let time = entries[index].inner.entry(inner).or_default();
            *time = time.saturating_add(stack.time);
            entry_of_stack.push(index);
        }
        for slice in slices {
            if let Some(&index) = entry_of_stack.get(slice.stack as usize) {
                entries[index].times.push(slice.start..slice.start.saturating_add(slice.duration));
            }
        }
        entries.sort_by_key(|entry| Reverse(entry.time));
        Self { entries }
    }

    /// A row for each state and place, since the stacks of one busy line take turns at random.
    pub(super) fn rows(&self, whose: &str) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        for entry in &self.entries {
            let label = match entry.place.as_str() {
                "" => format!("{whose}{}", entry.state),
                place => format!("{whose}{place}, {}", entry.state),
            };
            match rows.iter_mut().find(|row| row.label == label) {
                Some(row) => row.times.extend(entry.times.iter().cloned()),
                None => rows.push(Row { label, times: entry.times.clone() }),
            }
        }
        rows
    }

    pub(super) fn write_for_call(&self, page: &mut Page, inside: &Inside) {
        if self.entries.is_empty() {
            return;
        }
        page.heading("Sampled stacks, innermost frame first");
        let unseen = match inside.in_kernel {
            0 => "unseen".to_owned(),
            time => format!("unseen, {} of it in the kernel", units::time(time)),
        };
        self.write(page, inside.unseen, &unseen);
    }

    /// `pid` is the process of the call that waited.
    pub(super) fn write_for_other_thread(&self, page: &mut Page, waited_for: &WaitedFor, pid: u32) {
        let relation = match waited_for.relation {
            Relation::Owner => "the owner of what it waited for",
            Relation::Waker => "which ended the wait",
            Relation::Rival => "which had its CPU",
        };
        let thread = stacks::thread_name(waited_for, pid);
        page.heading(&format!("It waited {} for {thread}, {relation}", units::time(waited_for.time)));
        if !self.entries.is_empty() {
            self.write(page, waited_for.time.saturating_sub(self.time()), "unseen");
        }
    }

    fn time(&self) -> u64 {
        self.entries.iter().map(|entry| entry.time).fold(0, u64::saturating_add)
    }

    fn write(&self, page: &mut Page, unseen: u64, unseen_text: &str) {
        let whole = self.time().saturating_add(unseen);
        let cells = |time| {
            [Cell::right(Style::Strong, &units::time(time)), Cell::right(Style::Dim, &units::percent(time, whole))]
        };
        let rows: Vec<_> = self.entries.iter().map(|entry| entry.time).chain([unseen]).map(cells).collect();
        let columns = Columns::fitting(rows.iter().map(|cells| &cells[..]));
        for (entry, cells) in self.entries.iter().zip(&rows) {
            let hang = page.cells(GAP, &columns, cells);
            page.flow(hang, Style::Plain, &entry.state);
            if entry.samples > 0 {
                page.flow(hang, Style::Dim, &format!(", {}", units::counted(entry.samples, "sample")));
            }
            page.end_line();
            entry.write_frames(page);
        }
        if unseen > 0 {
            let hang = page.cells(GAP, &columns, &cells(unseen));
            page.flow(hang, Style::Plain, unseen_text);
            page.end_line();
        }
    }
}

impl Entry {
    /// The entry that a stack belongs to, and its frames further in.
    fn of(stack: &InsideStack, function: Option<&str>) -> (Self, String) {
        let hooked = function.and_then(|function| stack.position_of(function));
        let frames = hooked.map_or_else(|| without_start(&stack.frames), |hooked| &stack.frames[..=hooked]);
        let own_line = frames.iter().position(|frame| frame.own && frame.line.is_some());
        let own = own_line.or_else(|| frames.iter().position(|frame| frame.own && frame.is_named()));
        let (inner, outer) = frames.split_at(own.unwrap_or(0));
        let mut text = frames_in_full(outer);
        if stack.cut && hooked.is_none() {
            text = if text.is_empty() { "stacks that were not kept".to_owned() } else { text + " < " + stacks::CUT };
        }
        let place = outer.first().map(|frame| frame.file_and_line().unwrap_or_else(|| frame.short_name()));
        let entry =
            Self { state: stack.state_in_words(), outer: text, place: place.unwrap_or_default(), ..Self::default() };
        (entry, frames_in_full(inner))
    }

    fn write_frames(&self, page: &mut Page) {
        let mut inner: Vec<_> = self.inner.iter().collect();
        if let [(only, _)] = inner[..] {
            let text = if only.is_empty() { self.outer.clone() } else { format!("{only} < {}", self.outer) };
            if !text.is_empty() {
                page.paragraph(2 * GAP, Style::Dim, &text);
            }
            return;
        }
        inner.sort_by_key(|&(_, time)| Reverse(time));
        page.paragraph(2 * GAP, Style::Dim, &format!("{}, which was in", self.outer));
        let times: Vec<_> = inner.iter().map(|&(_, &time)| [Cell::right(Style::Plain, &units::time(time))]).collect();
        let columns = Columns::fitting(times.iter().map(|cells| &cells[..]));
        for ((frames, _), time) in inner.into_iter().zip(&times) {
            let hang = page.cells(3 * GAP, &columns, time);
            page.flow(hang, Style::Dim, if frames.is_empty() { "its own code" } else { frames });
            page.end_line();
        }
    }
}

/// A native library's lines and the depth of a recursion are left out, since they would split one stack into many.
pub(super) fn frames_in_full(frames: &[StackFrame]) -> String {
    let text = |frame: &StackFrame| {
        let has_location = frame.own || frame.is_python();
        frame.short_name() + &if has_location { stacks::location(frame) } else { String::new() }
    };
    let texts: Vec<_> = frames.iter().map(text).collect();
    let runs = texts.chunk_by(|inner, outer| inner == outer);
    let once = runs.map(|run| if run.len() == 1 { run[0].clone() } else { format!("{} [repeated]", run[0]) });
    once.collect::<Vec<_>>().join(" < ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::running;
    use crate::text::Options;

    #[test]
    fn the_stacks_under_one_line_are_listed_together_whatever_their_depth() {
        let stacks =
            ["cmp sort sort", "cmp sort sort sort", "swap", ""].map(|inner| running(25, &format!("{inner} f:1")));
        let inside = Inside { stacks: stacks.to_vec(), ..Inside::default() };
        let mut page = Page::new(&Options::default());
        Sampled::of_call(&inside, "f").write_for_call(&mut page, &inside);
        let expected = [
            "  100 ms  100%  running, 500 samples",
            "    f (shop.c:1), which was in",
            "      50.0 ms  cmp < sort [repeated]",
            "      25.0 ms  its own code",
            "      25.0 ms  swap",
        ];
        assert_eq!(page.finish().lines().skip(2).collect::<Vec<_>>(), expected);
    }
}
