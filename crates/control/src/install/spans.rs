//! The spans of a recording, and the marks that its processes have been given.

use std::collections::HashMap;
use std::sync::Arc;

use slowcall_profile::{Function, Kind};
use slowcall_protocol::{FIRST_MARK, Passage, Timed};
use slowcall_read::{Hooked, Scale};
use slowcall_record::layout::function_flags;
use slowcall_record::{Offset, Recorder};

use super::Ledger;
use crate::capture::MarkCapture;
use crate::modules::{Global, Object};
use crate::select::{TimedEntry, Treatment, treatment};
use crate::spec::Spec;

#[derive(Debug, Default)]
pub(crate) struct SpanLedger {
    spans: Vec<Span>,
    /// A mark's number is [`FIRST_MARK`] plus its index. Those of one address follow each other.
    marks: Vec<KnownMark>,
    /// By the id of the file and the address in it.
    sites: HashMap<(usize, u64), SiteMarks>,
}

#[derive(Debug)]
struct Span {
    name: String,
    record: Offset,
    can_begin: bool,
    can_end: bool,
}

#[derive(Debug)]
struct KnownMark {
    /// The index of its span.
    span: usize,
    capture: Arc<MarkCapture>,
}

/// The marks of one address.
#[derive(Clone, Copy, Debug)]
pub(super) struct SiteMarks {
    first: usize,
    count: usize,
}

impl SiteMarks {
    /// What the agent knows them by.
    pub fn number(self) -> u64 {
        u64::from(FIRST_MARK) + self.first as u64
    }
}

/// A mark that is wanted at an address, or the reason why it can't be there.
pub(super) struct WantedMark<'a> {
    span: &'a str,
    at: &'a TimedEntry,
    capture: Result<MarkCapture, String>,
}

impl<'a> WantedMark<'a> {
    /// It may read debug information.
    pub fn study(spec: &'a Spec, object: &'static Object, (rule, at): &'a (usize, TimedEntry)) -> Self {
        let rule = &spec.marks[*rule];
        let capture = MarkCapture::new(spec, rule, object, at).and_then(|capture| {
            match treatment(object, &at.selected.function.symbols, at.entry.address) {
                Treatment::Skip(reason) => Err(reason.to_owned()),
                Treatment::ReadsReturnAddress if spec.any_caller => Ok(capture),
                Treatment::ReadsReturnAddress | Treatment::Count if capture.is_at_return() => {
                    Err("it must keep its return address, so its result can't be a key; use an argument".to_owned())
                }
                _ => Ok(capture),
            }
        });
        Self { span: &rule.span, at, capture }
    }
}

impl Ledger {
    /// Numbers the marks of an address, and lists as skipped those that can't be there.
    pub(super) fn add_marks(
        &mut self,
        recorder: &Recorder,
        object: &'static Object,
        mut wanted: Vec<WantedMark>,
    ) -> Option<SiteMarks> {
        let site = (object.id, wanted.first()?.at.entry.address);
        if let Some(&known) = self.spans.sites.get(&site) {
            return Some(known);
        }
        // One that ends a span and begins the next with the same key must do so in that order.
        wanted.sort_by_key(|mark| mark.capture.as_ref().map(|capture| capture.passage as u8).ok());
        let first = self.spans.marks.len();
        for WantedMark { span, at, capture } in wanted {
            match capture.and_then(|capture| self.spans.add(recorder, span, capture, first)) {
                Ok(capture) => {
                    self.used_describe_rules.extend(capture.describe_rule);
                    self.used_key_rules.extend(capture.key_rule);
                    capture.problems.iter().for_each(|problem| self.warn(problem.clone()));
                }
                Err(reason) => self.skip(&at.selected, &object.module, &reason),
            }
        }
        let marks = Some(SiteMarks { first, count: self.spans.marks.len() - first }).filter(|marks| marks.count > 0)?;
        self.spans.sites.insert(site, marks);
        Some(marks)
    }
}

impl SpanLedger {
    /// `first` is the index of the address's first mark.
    fn add(
        &mut self,
        recorder: &Recorder,
        name: &str,
        capture: MarkCapture,
        first: usize,
    ) -> Result<Arc<MarkCapture>, String> {
        if self.marks.len() > usize::from(u16::MAX - FIRST_MARK) {
            return Err("too many functions have a part in spans; narrow their patterns".to_owned());
        }
        let span = self.index_of(recorder, name).ok_or("the recording's memory was full; raise --memory")?;
        let is_same = |known: &&KnownMark| known.span == span && known.capture.does_the_same_as(&capture);
        if let Some(known) = self.marks[first..].iter().find(is_same) {
            return Ok(Arc::clone(&known.capture));
        }
        let capture = Arc::new(capture);
        self.marks.push(KnownMark { span, capture: Arc::clone(&capture) });
        Ok(capture)
    }

    fn index_of(&mut self, recorder: &Recorder, name: &str) -> Option<usize> {
        if let Some(index) = self.spans.iter().position(|span| span.name == name) {
            return Some(index);
        }
        recorder.start_spans()?;
        let record = recorder.add_function(function_flags::SPAN)?;
        self.spans.push(Span { name: name.to_owned(), record, can_begin: false, can_end: false });
        Some(self.spans.len() - 1)
    }

    pub(super) fn captures(&self, site: SiteMarks) -> Vec<Arc<MarkCapture>> {
        self.marks[site.first..][..site.count].iter().map(|known| Arc::clone(&known.capture)).collect()
    }

    /// The words of an address's marks, for a process whose variables `global` looks up.
    pub(super) fn compile(&self, site: SiteMarks, global: &dyn Fn(&str) -> Option<Global>) -> Vec<u64> {
        let mut words = Vec::new();
        for (index, known) in self.marks.iter().enumerate().skip(site.first).take(site.count) {
            known.capture.compile(self.spans[known.span].record, FIRST_MARK + index as u16, global, &mut words);
        }
        words
    }

    /// Records that a process has these marks.
    pub(super) fn confirm(&mut self, site: SiteMarks) {
        for known in &self.marks[site.first..][..site.count] {
            let span = &mut self.spans[known.span];
            span.can_begin |= known.capture.passage == Passage::Begin;
            span.can_end |= known.capture.passage == Passage::End;
        }
    }

    /// The spans that can both begin and end.
    pub fn hooked(&self) -> impl Iterator<Item = Hooked> {
        self.spans.iter().filter(|span| span.can_begin && span.can_end).map(|span| {
            let mut function = Function::default();
            function.kind = Kind::Span;
            function.name.clone_from(&span.name);
            Hooked { offset: span.record, function, scale: Scale::Wall }
        })
    }

    /// The mark with this number.
    pub fn mark(&self, number: u16) -> Option<&MarkCapture> {
        self.marks.get(usize::from(number.checked_sub(FIRST_MARK)?)).map(|known| &*known.capture)
    }

    /// The mark that took the notes of a call with these flags, if that is a span.
    pub fn mark_of_call(&self, flags: u32) -> Option<&MarkCapture> {
        self.mark(Timed::recipe_of(flags))
    }
}
