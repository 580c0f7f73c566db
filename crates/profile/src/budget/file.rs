//! Budgets in TOML: a table for each pattern, and a key for each figure.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{Budget, BudgetError, parse_pattern};
use crate::json::to_utf8;

/// The largest file of budgets that is read, in bytes: 1 MiB.
const LARGEST: u64 = 1 << 20;
const SHAPE: &str = "name a function in brackets, as in [\"shop::lookup\"], with limits such as p99 = \"2ms\" under it";

impl Budget {
    /// Reads budgets from a TOML file, as [`from_toml`](Self::from_toml) does.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Self>, BudgetError> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        let name = path.to_string_lossy();
        let error = match File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)) {
            Ok(_) => return Self::from_toml(&name, bytes),
            Err(error) => error,
        };
        let problem = match error.kind() {
            ErrorKind::NotFound => "there is no such file; check the name".to_owned(),
            ErrorKind::IsADirectory => "it is a directory; name the TOML file in it".to_owned(),
            _ => error.to_string(),
        };
        Err(BudgetError { place: format!("can't read {name}"), problem })
    }

    /// Reads budgets from TOML in UTF-8, UTF-16 or Latin-1. Errors give `name` and the line.
    ///
    /// ```
    /// let toml = "[lookup]\np99 = '2ms'\ncalls = '>= 1000'";
    /// let budgets = slowcall_profile::Budget::from_toml("budgets.toml", toml)?;
    /// assert_eq!(budgets[0].to_string(), "lookup: p99 <= 2ms");
    /// # Ok::<(), slowcall_profile::BudgetError>(())
    /// ```
    pub fn from_toml(name: &str, toml: impl AsRef<[u8]>) -> Result<Vec<Self>, BudgetError> {
        let of_file = |problem| BudgetError { place: name.to_owned(), problem };
        if toml.as_ref().len() as u64 > LARGEST {
            return Err(of_file(format!("it is over the limit of {} MiB; is it a file of budgets?", LARGEST >> 20)));
        }
        // An editor that saves in a Windows code page writes `µ` as one byte.
        let text = String::from_utf8(to_utf8(toml.as_ref()).into_owned())
            .unwrap_or_else(|error| error.into_bytes().into_iter().map(char::from).collect());
        let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let place = |at: usize| format!("{name}, line {}", line_ends.partition_point(|&end| end < at) + 1);
        let misshapen = |at, what: &str| BudgetError { place: place(at), problem: format!("{what}; {SHAPE}") };

        let document = DeTable::parse(&text)
            .map_err(|error| misshapen(error.span().map_or(0, |span| span.start), error.message().trim()))?;
        let mut written = Vec::new();
        for (pattern, limits) in document.get_ref() {
            let at = pattern.span().start;
            let limits = limits.get_ref().as_table().ok_or_else(|| misshapen(at, "this is not under a function"))?;
            if limits.is_empty() {
                return Err(misshapen(at, "this function has no limit"));
            }
            written.extend(limits.iter().map(|(figure, limit)| (figure, limit.get_ref(), pattern)));
        }
        if written.is_empty() {
            return Err(of_file(format!("it has no budgets; {SHAPE}")));
        }
        written.sort_by_key(|(figure, ..)| figure.span().start);
        let budgets = written.into_iter().map(|(figure, limit, pattern)| {
            let at = figure.span().start;
            let limit = match limit {
                DeValue::String(limit) => limit.trim().to_owned(),
                DeValue::Integer(number) => number.to_string(),
                DeValue::Float(number) => number.to_string(),
                DeValue::Table(_) => return Err(misshapen(at, "a name with a dot needs quotes")),
                _ => return Err(misshapen(at, "this is not a limit")),
            };
            let sign = if limit.starts_with(['<', '>', '=', '≤', '≥']) { "" } else { "<=" };
            let pattern = parse_pattern(pattern.get_ref(), &place(pattern.span().start))?;
            Self::new(pattern, &format!("{} {sign}{limit}", figure.get_ref()), place(at))
        });
        budgets.collect()
    }
}
