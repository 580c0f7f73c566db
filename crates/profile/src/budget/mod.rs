//! Budgets: limits on a profile's figures, such as `lookup: p99 < 2ms`.

mod condition;
#[cfg(feature = "budget-files")]
mod file;
#[cfg(test)]
mod tests;
mod verdict;

use std::fmt;
use std::str::FromStr;

use slowcall_symbols::Pattern;

use self::condition::Condition;
pub use self::verdict::{Breach, Verdict};
use crate::escape::escape;
use crate::model::{Function, Profile, Role};
use crate::shorten::quote;

/// A limit on one figure of every function that a pattern matches. It parses from `PATTERN: FIGURE < LIMIT`.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pattern: Pattern,
    condition: Condition,
    /// Where it was written, for errors.
    place: String,
}

/// A budget can't be read, or does not suit the unit of its function. The message says where and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", escape(.place), escape(.problem))]
pub struct BudgetError {
    place: String,
    problem: String,
}

impl FromStr for Budget {
    type Err = BudgetError;

    fn from_str(text: &str) -> Result<Self, BudgetError> {
        let place = format!("budget `{}`", quote(text));
        // A pattern may hold `::`, and a condition holds no colon.
        match text.rsplit_once(':').filter(|(pattern, _)| !pattern.ends_with(':')) {
            Some((pattern, condition)) => Self::new(parse_pattern(pattern, &place)?, condition, place),
            None => {
                Err(BudgetError { place, problem: "write a pattern, a colon and a limit: 'lookup: p99 < 2ms'".into() })
            }
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&escape(&format!("{}: {}", self.pattern, self.condition)))
    }
}

impl Budget {
    fn new(pattern: Pattern, condition: &str, place: String) -> Result<Self, BudgetError> {
        match condition.parse() {
            Ok(condition) => Ok(Self { pattern, condition, place }),
            Err(problem) => Err(BudgetError { place, problem }),
        }
    }

    /// The functions that it applies to. Of those that match, only the ones measured in the limit's unit count.
    fn subjects<'a>(&self, profile: &'a Profile) -> Result<Vec<&'a Function>, BudgetError> {
        let matches = |function: &&Function| {
            let mut names = std::iter::once(&function.name).chain(&function.aliases);
            // An idle function is slow by design, so it must be named in full.
            names.any(|name| self.pattern.matches(name, &function.module))
                && !(function.role == Role::Idle && self.pattern.is_glob())
        };
        let (suited, unsuited): (Vec<_>, Vec<_>) =
            profile.functions.iter().filter(matches).partition(|function| self.condition.suits(function));
        match unsuited.first() {
            Some(function) if suited.is_empty() => {
                Err(BudgetError { place: self.place.clone(), problem: self.condition.unit_problem(function) })
            }
            _ => Ok(suited),
        }
    }
}

impl Profile {
    /// Holds the profile against budgets. The error is for a limit whose unit is not that of its function.
    pub fn check(&self, budgets: &[Budget]) -> Result<Verdict, BudgetError> {
        let mut verdict = Verdict::default();
        for budget in budgets {
            verdict.add(budget, &budget.subjects(self)?);
        }
        Ok(verdict)
    }

    /// For tests: `profile.assert_budget("lookup: p99 < 2ms")`.
    ///
    /// # Panics
    ///
    /// If the budget is broken, with the offending call; if its function was never measured; or if it can't be read.
    #[track_caller]
    pub fn assert_budget(&self, budget: &str) {
        match budget.parse().and_then(|budget| self.check(&[budget])) {
            Ok(verdict) => assert!(verdict.passed(), "{verdict}"),
            Err(error) => panic!("{error}"),
        }
    }
}

fn parse_pattern(text: &str, place: &str) -> Result<Pattern, BudgetError> {
    text.trim().parse::<Pattern>().map_err(|error| BudgetError { place: place.to_owned(), problem: error.to_string() })
}
