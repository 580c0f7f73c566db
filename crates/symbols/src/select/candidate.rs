//! The addresses that are being selected, and their symbols.

use std::collections::BTreeMap;

use super::wanted::Wanted;
use crate::elf::{Kind, Symbol};
use crate::names::{Name, cpp};
use crate::pattern::Pattern;

/// A function symbol that has been demangled.
pub(super) struct Named<'a> {
    pub symbol: Symbol<'a>,
    pub name: Name<'a>,
    pub per_poll: bool,
    pub has_async_block: bool,
}

impl<'a> Named<'a> {
    pub fn new(symbol: Symbol<'a>, name: Name<'a>) -> Self {
        Self { symbol, name, per_poll: false, has_async_block: false }
    }

    /// Orders names from the most public to the least: `strchr`, then the weak `index`, then `__GI_strchr`.
    pub fn obscurity(&self) -> impl Ord + use<'_, 'a> {
        let Symbol { exported, superseded, local, weak, .. } = self.symbol;
        let name = &*self.name.readable;
        let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
        (underscores, !exported, superseded, local, weak, name.len(), name)
    }

    pub fn is_indirect(&self) -> bool {
        self.symbol.kind == Kind::Indirect
    }

    pub fn is_thunk(&self) -> bool {
        cpp::thunk_target(self.name.raw).is_some()
    }
}

/// One address that may become an entry of a function, with all its names.
#[derive(Default)]
pub(super) struct Candidate<'a> {
    pub symbols: Vec<Named<'a>>,
    /// The indices of the wanted patterns that match it.
    pub patterns: Vec<usize>,
    /// The name of the function it belongs to; `None` once it has been skipped.
    pub owner: Option<String>,
}

/// Candidates by their addresses.
pub(super) type Candidates<'a> = BTreeMap<u64, Candidate<'a>>;

impl Candidate<'_> {
    /// An IFUNC and its resolver share an address, but are not names for the same code. This keeps the IFUNC's names if
    /// one of them `is_asked_for`, or else the others, and puts the most public first.
    pub fn keep_one_kind(&mut self, is_asked_for: impl Fn(&Named) -> bool) {
        let is_indirect = self.symbols.iter().any(|named| named.is_indirect() && is_asked_for(named));
        self.symbols.retain(|named| named.is_indirect() == is_indirect);
        self.symbols.sort_by(|left, right| left.obscurity().cmp(&right.obscurity()));
    }

    /// Decides which patterns chose this candidate, which is at `address`, and what it is to be called.
    pub fn settle(&mut self, address: u64, wanted: &[Wanted], skip: &[&Pattern]) {
        let is_wanted = |named: &Named| wanted.iter().any(|wanted| named.name.is_matched_by(wanted.pattern));
        self.keep_one_kind(is_wanted);

        let mut exact_name = None;
        for Wanted { index, pattern, .. } in wanted {
            let Some(name) = self.name_for(pattern, address) else { continue };
            if exact_name.is_none() && !pattern.is_glob() {
                exact_name = Some(name.to_owned());
            }
            self.patterns.push(*index);
        }
        if skip.iter().all(|pattern| self.name_for(pattern, address).is_none()) {
            let most_public = || self.symbols.iter().find(|named| is_wanted(named));
            self.owner = exact_name.or_else(|| Some(most_public()?.name.readable.to_string()));
        }
    }

    /// The most public name by which `pattern` matches.
    fn name_for<'a>(&'a self, pattern: &'a Pattern, address: u64) -> Option<&'a str> {
        if let Some(asked) = pattern.address {
            return (asked == address).then_some(&pattern.name);
        }
        let named = self.symbols.iter().find(|named| named.name.is_matched_by(pattern))?;
        Some(&named.name.readable)
    }
}
