//! Global and static variables, for templates.

use super::prefilter::{self, Prefilter};
use super::sorted_set;
use crate::elf::{Kind, Symbol};
use crate::module::{Effort, Module};
use crate::names::Name;
use crate::pattern::Pattern;

const MOST_CANDIDATES_SHOWN: usize = 5;

/// A variable that a module defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Where it starts.
    pub address: u64,
    /// Its size in bytes, or 0 if that is not recorded.
    pub size: u64,
    /// Whether it is a dynamic symbol, in which case a module earlier in load order may hold the live copy.
    pub exported: bool,
}

/// Why a variable that exists has no single address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VariableError {
    /// Each thread has its own.
    #[error("{0:?} is thread-local, and only global and static variables can be read; reach it through an argument")]
    ThreadLocal(String),
    /// Several variables go by the name.
    #[error("{name:?} names {count} variables, such as {candidates:?}; give a longer path, or rename the one you mean")]
    Ambiguous {
        /// The name that was asked for.
        name: String,
        /// How many variables it fits.
        count: usize,
        /// The full names of the first few.
        candidates: Vec<String>,
    },
}

impl Module {
    /// The variable with this raw or readable name, or `None` if the module defines none.
    ///
    /// Leading path segments may be left off. A whole name is preferred to a partial one, and a global to a static.
    pub fn variable(&self, name: &str) -> Result<Option<Variable>, VariableError> {
        let Some(pattern) =
            name.parse::<Pattern>().ok().filter(|pattern| !pattern.is_glob() && pattern.module.is_none())
        else {
            return Ok(None);
        };
        let filter = Prefilter::new(&pattern);
        let mut found: Vec<(Symbol, Name)> = (self.tables(Effort::Usual).into_iter())
            .flat_map(|table| prefilter::candidates(table, &[&filter]))
            .filter(|symbol| matches!(symbol.kind, Kind::Data | Kind::ThreadLocal))
            .filter_map(|symbol| Some((symbol, Name::new(symbol.name().filter(|raw| filter.admits(raw))?))))
            .filter(|(_, name)| name.is_matched_by(&pattern))
            .collect();
        let rank = |(symbol, name): &(Symbol, Name)| {
            let is_whole = name.readable == pattern.name || name.raw == pattern.name;
            (is_whole, is_whole && !symbol.local, is_whole && symbol.exported && !symbol.superseded)
        };
        let Some(best) = found.iter().map(rank).max() else { return Ok(None) };
        found.retain(|candidate| rank(candidate) == best);

        let count = sorted_set(found.iter().map(|(symbol, _)| (symbol.kind == Kind::Data, symbol.address))).len();
        let (Symbol { address, size, exported, kind, .. }, _) = found[0];
        if count > 1 {
            let mut candidates = sorted_set(found.iter().map(|(_, name)| name.readable.to_string()));
            candidates.truncate(MOST_CANDIDATES_SHOWN);
            Err(VariableError::Ambiguous { name: name.into(), count, candidates })
        } else if kind == Kind::ThreadLocal {
            Err(VariableError::ThreadLocal(name.into()))
        } else {
            Ok(Some(Variable { address, size, exported }))
        }
    }
}
