//! What has been hooked, skipped and warned of, in all of a recording's processes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use slowcall_profile::Role;
use slowcall_protocol::{FIRST_MARK, Timed};
use slowcall_symbols::Module;

use super::functions::FunctionTable;
use super::spans::SpanLedger;
use crate::capture::{Capture, Choice};
use crate::select::SelectedFunction;

const MOST_WARNINGS: usize = 100;

/// What the installations so far have done. Its lock is never held while an agent is waited for.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub functions: FunctionTable,
    pub captures: CaptureTable,
    pub spans: SpanLedger,
    pub skipped: BTreeSet<SkippedFunction>,
    /// For the profile's notes.
    pub warnings: Vec<String>,
    /// The indices of the spec's rules for descriptions that have held for a function.
    pub used_describe_rules: HashSet<usize>,
    /// The same for keys.
    pub used_key_rules: HashSet<usize>,
    /// Whether a process has the slowcall library.
    pub has_frames: bool,
    pub(super) has_failed_probe: bool,
    /// Whether the first process had a use for remembering readable pages. That decides for all.
    pub(super) remembers_pages: Option<bool>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SkippedFunction {
    pub name: String,
    pub module: String,
    pub reason: String,
}

impl Ledger {
    pub fn warn(&mut self, warning: String) {
        if self.warnings.len() < MOST_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Only what the user asked for by name is worth a mention.
    pub(super) fn skip(&mut self, selected: &SelectedFunction, module: &Module, reason: &str) {
        if matches!(selected.role, Role::Chosen | Role::Idle) {
            let name = selected.function.name.clone();
            self.skipped.insert(SkippedFunction { name, module: module.name().to_owned(), reason: reason.to_owned() });
        }
    }

    /// Records the rules and the problems of a choice, and gives its capture.
    pub(super) fn take_choice(&mut self, choice: Choice) -> Capture {
        self.used_describe_rules.extend(choice.describe_rule);
        self.used_key_rules.extend(choice.key_rule);
        for problem in choice.problems {
            self.warn(problem);
        }
        choice.capture
    }
}

/// Gives captures the numbers of their recipes. A capture's number is its index plus one.
#[derive(Debug, Default)]
pub(crate) struct CaptureTable {
    captures: Vec<Arc<Capture>>,
    numbers: HashMap<Arc<Capture>, u16>,
}

impl CaptureTable {
    /// The number of a capture's recipe, unless it needs none or there are too many.
    pub(super) fn number_of(&mut self, capture: &Capture) -> Option<u16> {
        if capture.is_plain() {
            return None;
        }
        if let Some(&number) = self.numbers.get(capture) {
            return Some(number);
        }
        let number = u16::try_from(self.captures.len() + 1).ok().filter(|&number| number < FIRST_MARK)?;
        let capture = Arc::new(capture.clone());
        self.captures.push(Arc::clone(&capture));
        self.numbers.insert(capture, number);
        Some(number)
    }

    /// The capture of the calls that have these flags.
    pub fn of_call(&self, flags: u32) -> Option<Arc<Capture>> {
        self.captures.get(usize::from(Timed::recipe_of(flags)).checked_sub(1)?).cloned()
    }
}
