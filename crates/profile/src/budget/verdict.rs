//! The outcome of checking budgets.

use std::cmp::Reverse;
use std::fmt;

use super::Budget;
use crate::escape::escape;
use crate::model::{Function, WorstCall};
use crate::units;

/// How many of one budget's breaches are printed.
const SHOWN_BREACHES: usize = 10;

/// Which budgets held. It displays as the report of `slowcall check`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq)]
struct Row {
    budget: String,
    /// For a budget that held, its highest figure.
    highest: String,
    breaches: Vec<Breach>,
}

/// A function that broke a budget, or a budget that nothing was measured for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Breach {
    /// The budget.
    pub budget: String,
    /// What is wrong, such as `p99 of lookup is 4.22 ms`.
    pub message: String,
    /// The figure that broke it. `None` if it was never measured.
    pub figure: Option<u64>,
    /// The function's worst call, if it cost too much.
    pub call: Option<WorstCall>,
    unit: String,
}

impl Verdict {
    /// Whether every budget held.
    pub fn passed(&self) -> bool {
        self.breaches().next().is_none()
    }

    /// Every breach, in the order of the budgets.
    pub fn breaches(&self) -> impl Iterator<Item = &Breach> {
        self.rows.iter().flat_map(|row| &row.breaches)
    }

    pub(super) fn add(&mut self, budget: &Budget, functions: &[&Function]) {
        let condition = &budget.condition;
        let mut figures: Vec<_> =
            functions.iter().filter_map(|&function| Some((function, condition.measure(function)?))).collect();
        figures.sort_by_key(|&(_, figure)| Reverse(figure));
        let unmeasured =
            |message| Breach { budget: budget.to_string(), message, figure: None, call: None, unit: String::new() };
        let broken =
            figures.iter().filter(|&&(_, figure)| !condition.allows(figure)).map(|&(function, figure)| Breach {
                figure: Some(figure),
                call: function.worst.first().filter(|_| condition.blames_worst_call(figure)).cloned(),
                unit: function.unit.clone(),
                ..unmeasured(condition.format_figure(function, figure))
            });
        let mut breaches: Vec<_> = broken.collect();
        // A pattern may match functions that never ran. One that ran with no call timed could be over any limit.
        let untimed = functions.iter().filter(|function| function.calls > 0 && function.calls == function.untimed);
        let untimed = untimed.filter(|function| condition.measure(function).is_none());
        breaches.extend(untimed.map(|function| {
            unmeasured(format!("never measured: no call of {} was timed; `slowcall report` says why", function.name))
        }));
        if figures.is_empty() && breaches.is_empty() {
            breaches.push(unmeasured(match functions.iter().max_by_key(|function| function.calls) {
                None => "never measured: no function in the profile matches; check the name, and the run's -f".into(),
                Some(function) if function.calls == 0 => format!("never measured: {} was not called", function.name),
                Some(function) => format!("never measured: {} does not have this figure", function.name),
            }));
        }
        let highest =
            figures.first().map(|&(function, figure)| condition.format_figure(function, figure)).unwrap_or_default();
        self.rows.push(Row { budget: budget.to_string(), highest, breaches });
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Row { budget, highest, breaches } in &self.rows {
            if breaches.is_empty() {
                writeln!(formatter, "ok      {budget} ({})", escape(highest))?;
                continue;
            }
            writeln!(formatter, "FAILED  {budget}")?;
            for line in breaches.iter().take(SHOWN_BREACHES).flat_map(Breach::lines) {
                writeln!(formatter, "        {}", escape(&line))?;
            }
            if breaches.len() > SHOWN_BREACHES {
                writeln!(
                    formatter,
                    "        ... and {}",
                    units::counted(breaches.len() - SHOWN_BREACHES, "more function")
                )?;
            }
        }
        let all = units::counted(self.rows.len(), "budget");
        match self.rows.iter().filter(|row| !row.breaches.is_empty()).count() {
            0 => writeln!(formatter, "{all} kept"),
            broken => writeln!(formatter, "{broken} of {all} broken"),
        }
    }
}

impl Breach {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.message.clone()];
        if let Some(call) = &self.call {
            let cost = units::cost(call.cost, &self.unit);
            lines.push(format!("  worst call: {cost}  {}", call.description).trim_end().to_owned());
            lines.extend(call.cause().map(|cause| format!("  why: {cause}")));
        }
        lines
    }
}
