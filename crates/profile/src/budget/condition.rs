//! The part of a budget after its pattern: `p99 < 2ms`.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;
use std::str::FromStr;

use crate::model::Function;
use crate::quantity::Quantity;
use crate::shorten::quote;
use crate::units;

/// Each sign, with how a figure may compare with the limit. A sign comes before any shorter one that it starts with.
const SIGNS: [(&str, &[Ordering]); 8] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("==", &[Equal]),
    ("≤", &[Less, Equal]),
    ("≥", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
    ("=", &[Equal]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Figure {
    Calls,
    Unwound,
    Untimed,
    Polls,
    SelfTime,
    Busy,
    Total,
    Mean,
    Min,
    Max,
    /// A fraction from 0 to 1.
    Percentile(f64),
}

impl FromStr for Figure {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name {
            "calls" => Self::Calls,
            "unwound" => Self::Unwound,
            "untimed" => Self::Untimed,
            "polls" => Self::Polls,
            "self" => Self::SelfTime,
            "busy" => Self::Busy,
            "total" => Self::Total,
            "mean" => Self::Mean,
            "min" => Self::Min,
            "max" => Self::Max,
            "median" => Self::Percentile(0.5),
            "p999" => Self::Percentile(0.999),
            _ => {
                let percent = name.strip_prefix('p').and_then(|percent| percent.parse::<f64>().ok());
                let fraction = percent.filter(|percent| (0.0..=100.0).contains(percent)).map(|percent| percent / 100.0);
                let all =
                    "calls, unwound, untimed, polls, total, self, busy, mean, min, max, or a percentile such as p99";
                Self::Percentile(fraction.ok_or_else(|| format!("`{}` is not a figure; use {all}", quote(name)))?)
            }
        })
    }
}

impl Figure {
    /// Its unit, unless that is the function's own.
    fn fixed_unit(self) -> Option<&'static str> {
        match self {
            Self::Calls | Self::Unwound | Self::Untimed | Self::Polls => Some("count"),
            Self::SelfTime | Self::Busy => Some("ns"),
            _ => None,
        }
    }

    fn of(self, function: &Function) -> Option<u64> {
        let counted = |figure| (function.calls > 0).then_some(figure);
        let measured = |figure| function.is_measured().then_some(figure);
        match self {
            Self::Calls => counted(function.calls),
            Self::Unwound => counted(function.unwound),
            Self::Untimed => counted(function.untimed),
            Self::Polls => function.polls.and_then(counted),
            Self::Busy => function.busy.and_then(counted),
            Self::SelfTime => measured(function.self_time),
            Self::Total => measured(function.total),
            Self::Mean => function.mean(),
            Self::Min => measured(function.min),
            Self::Max => measured(function.max),
            Self::Percentile(fraction) => function.percentile(fraction),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Condition {
    figure: Figure,
    allowed: &'static [Ordering],
    limit: Quantity,
    /// The three parts as they were written.
    name: String,
    sign: &'static str,
    limit_text: String,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = text.char_indices().find_map(|(at, _)| {
            SIGNS.iter().find_map(|&(sign, allowed)| Some((&text[..at], sign, allowed, text[at..].strip_prefix(sign)?)))
        });
        let (name, sign, allowed, limit) =
            found.ok_or("it has no <, <=, >, >= or ==; write a limit such as `p99 < 2ms`")?;
        let name = name.trim().to_lowercase();
        let limit_text = limit.trim().to_owned();
        let condition = Self { figure: name.parse()?, allowed, limit: limit_text.parse()?, name, sign, limit_text };
        match condition.figure.fixed_unit() {
            Some(unit) if !condition.limit.suits(unit) => Err(condition.mismatch(&condition.name, unit)),
            _ => Ok(condition),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.name, self.sign, self.limit_text)
    }
}

impl Condition {
    fn unit<'a>(&self, function: &'a Function) -> &'a str {
        self.figure.fixed_unit().unwrap_or(&function.unit)
    }

    pub(super) fn suits(&self, function: &Function) -> bool {
        self.limit.suits(self.unit(function))
    }

    pub(super) fn unit_problem(&self, function: &Function) -> String {
        let subject = format!("{} of {} (measured by {})", self.name, function.name, function.sampler);
        self.mismatch(&subject, self.unit(function))
    }

    fn mismatch(&self, subject: &str, unit: &str) -> String {
        let fault = if self.limit.has_unit() { "the wrong unit" } else { "no unit" };
        let (kind, example) = match unit {
            "ns" => ("a time", "2ms"),
            "bytes" => ("a size", "64KiB"),
            _ => ("a count", "1000"),
        };
        format!("`{}` has {fault}: {subject} is {kind}; write one such as {example}", quote(&self.limit_text))
    }

    /// The figure, unless it was never measured. No calls count as measured only where none are allowed.
    pub(super) fn measure(&self, function: &Function) -> Option<u64> {
        let forbids_calls = self.figure == Figure::Calls && self.allows(0) && !self.allows(1);
        self.figure.of(function).or(forbids_calls.then_some(0))
    }

    pub(super) fn allows(&self, figure: u64) -> bool {
        self.allowed.contains(&self.limit.order_of(figure))
    }

    /// Whether this figure breaks the budget by costing too much, so that the worst call is one of those to blame.
    pub(super) fn blames_worst_call(&self, figure: u64) -> bool {
        self.figure.fixed_unit() != Some("count")
            && self.limit.order_of(figure).is_ge()
            && !self.allowed.contains(&Greater)
    }

    /// Such as `p99 of lookup is 4.22 µs`.
    pub(super) fn format_figure(&self, function: &Function, figure: u64) -> String {
        format!("{} of {} is {}", self.name, function.name, units::cost(figure, self.unit(function)))
    }
}
