//! The report for people: the causes of late calls, a table of functions, their worst calls, calls in flight, the tree,
//! and what to beware of.

mod bars;
#[cfg(test)]
mod brevity_tests;
mod callers;
mod calls;
mod causes;
mod caveats;
mod facts;
mod functions;
mod gaps;
mod groups;
mod late_stacks;
mod one_call;
mod overhead;
mod page;
mod reasons;
mod source;
mod stacks;
mod stacks_in_full;
mod tree;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fmt;

pub use self::callers::callers_line;
pub use self::causes::cause_figures;
pub(crate) use self::late_stacks::render as render_late_stacks;
pub use self::one_call::{OneCall, call_in_full};
use self::page::{Page, Style};
pub use self::stacks::{StackLine, inside_lines, stuck_lines};
use crate::escape::shell_word;
use crate::explain::Explainer;
use crate::model::{Function, Kind, Profile};
use crate::names::Names;
use crate::select::Sort;
use crate::shorten::shorten;
use crate::units;

/// How to lay the report out. The default is plain text for a file or a pipe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Use ANSI colours.
    pub color: bool,
    /// The terminal's width in columns, taken as at least 60. With `None`, lines are never wrapped.
    pub width: Option<usize>,
    /// What ranks the functions.
    pub sort: Sort,
    /// How many functions to show, each with its worst calls; other lists grow to this length too. With `None`, the
    /// table has 15 functions and the first 5 have their worst calls shown.
    pub top: Option<usize>,
    /// The file that the profile is in, for the commands that the report suggests. Empty if they need name none.
    #[doc(hidden)]
    pub file: String,
}

impl Options {
    /// A command line for this profile, up to its options.
    fn report_command(&self) -> String {
        match self.file.as_str() {
            "" => "slowcall report".to_owned(),
            file if file.starts_with('-') => format!("slowcall report {}", shell_word(&format!("./{file}"))),
            file => format!("slowcall report {}", shell_word(file)),
        }
    }
}

/// Renders the report. No string from the profile can act on a terminal.
pub fn render(profile: &Profile, options: &Options) -> String {
    let report = Report::new(profile, options);
    let mut page = Page::new(options);
    header(&report, &mut page);
    causes::write(&report, &mut page);
    functions::write(&report, &mut page);
    calls::write(&report, &mut page);
    tree::write(&report, &mut page);
    caveats::write(&report, &mut page);
    next_step(profile, &mut page);
    page.finish()
}

/// What the figures leave out, unwrapped, for other reports to quote.
pub(crate) fn caveats(profile: &Profile) -> String {
    const LONGEST_LIST: usize = 200;
    let options = Options { top: Some(LONGEST_LIST), ..Options::default() };
    let report = Report::new(profile, &options);
    let mut page = Page::new(&options);
    if let Some(statement) = overhead::statement(&report) {
        page.paragraph(0, Style::Plain, &statement);
    }
    caveats::write(&report, &mut page);
    page.finish()
}

/// Such as `200 calls of 3 functions`, for other reports to quote.
pub(crate) fn counted(profile: &Profile) -> String {
    what_was_counted(&Report::new(profile, &Options::default()))
}

/// The ids of the functions whose times are rivalled by the cost of timing them.
pub(crate) fn rivalled(profile: &Profile) -> HashSet<u32> {
    overhead::rivalled(&Report::new(profile, &Options::default()))
}

/// The text report with default options.
impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&render(self, &Options::default()))
    }
}

/// What the sections share.
struct Report<'a> {
    profile: &'a Profile,
    options: &'a Options,
    /// The functions that were called, in the order of the table.
    called: Vec<&'a Function>,
    names: Names<'a>,
    explainer: OnceCell<Explainer<'a>>,
}

impl<'a> Report<'a> {
    fn new(profile: &'a Profile, options: &'a Options) -> Self {
        let functions = &profile.functions;
        let mut called: Vec<_> = functions.iter().filter(|function| was_called(function)).collect();
        called.sort_by_key(|function| options.sort.key(function));
        Self { profile, options, called, names: Names::new(profile), explainer: OnceCell::new() }
    }

    fn explainer(&self) -> &Explainer<'a> {
        self.explainer.get_or_init(|| Explainer::new(self.profile))
    }

    /// The kind of all that were called, if they have the same.
    fn only_kind(&self) -> Option<Kind> {
        let kind = self.called.first()?.kind;
        self.called.iter().all(|function| function.kind == kind).then_some(kind)
    }

    fn label(&self, function: &Function) -> String {
        self.names.of(function)
    }

    /// How many entries a list that is `usual` long by default may have.
    fn limit(&self, usual: usize) -> usize {
        self.options.top.map_or(usual, |top| top.max(usual))
    }

    /// Joins the first few names, and says how to see the others.
    fn list(&self, names: impl ExactSizeIterator<Item = String>, usual: usize) -> String {
        let all = names.len();
        let shown = self.limit(usual);
        let list = names.take(shown).collect::<Vec<_>>().join(", ");
        if all <= shown {
            return list;
        }
        format!(
            "{list} and {} more (`{} --top {all}` shows all)",
            units::count(all - shown),
            self.options.report_command()
        )
    }
}

fn was_called(function: &Function) -> bool {
    function.calls > 0 || function.is_measured()
}

/// Says that a list of `all` entries stopped after `shown`, if it did.
fn left_out(page: &mut Page, all: usize, shown: usize, noun: &str) {
    if all > shown {
        let more = units::counted(all - shown, &format!("more {noun}"));
        let command = page.command(&format!("--top {all}"));
        page.paragraph(2, Style::Dim, &format!("... and {more} (`{command}` shows all)"));
    }
}

/// Such as `200 calls of 3 functions`.
fn what_was_counted(report: &Report) -> String {
    let count = |functions: &[&Function], noun| {
        units::counted(functions.iter().map(|function| u128::from(function.calls)).sum::<u128>(), noun)
    };
    let (spans, others): (Vec<_>, Vec<_>) = report.called.iter().partition(|function| function.kind == Kind::Span);
    let calls = || format!("{} of {}", count(&others, "call"), units::counted(others.len(), "function"));
    match report.only_kind() {
        _ if report.called.is_empty() && !report.profile.next_step.is_empty() => "no stretches of work".to_owned(),
        _ if report.called.is_empty() => "no calls".to_owned(),
        Some(Kind::Stall) => {
            format!("{} of work by {}", count(&others, "stretch"), units::counted(others.len(), "loop"))
        }
        Some(Kind::Span) => count(&spans, "span"),
        _ if spans.is_empty() => calls(),
        _ => format!("{} and {}", calls(), count(&spans, "span")),
    }
}

fn header(report: &Report, page: &mut Page) {
    const LONGEST_COMMAND: usize = 100;
    const SHORTEST_COMMAND: usize = 12;
    let profile = report.profile;
    let mut facts = what_was_counted(report);
    if profile.duration > 0 {
        facts += &format!(" in {}", units::time(profile.duration));
    }
    if let Some(status) = profile.exit_status {
        facts += &format!(", exit {status}");
    }
    let room = page.room_after(page::width(&facts) + 2).clamp(SHORTEST_COMMAND, LONGEST_COMMAND);
    page.paragraph(0, Style::Strong, &format!("{}: {facts}", shorten(&profile.title(), room)));
}

fn next_step(profile: &Profile, page: &mut Page) {
    if !profile.next_step.is_empty() {
        page.end_line();
        page.paragraph(0, Style::Plain, &profile.next_step);
        page.unbroken_line(2, Style::Strong, &profile.next_command);
    }
}
