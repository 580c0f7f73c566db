//! The patterns that apply to one module.

use super::prefilter::Prefilter;
use crate::module::{Effort, Module};
use crate::pattern::Pattern;

/// A wanted pattern that applies to the module at hand.
pub(crate) struct Wanted<'a> {
    /// Its place among all the patterns that were given.
    pub index: usize,
    pub pattern: &'a Pattern,
    pub filter: Prefilter,
}

impl Module {
    /// Those of `patterns` that can match anything here.
    pub(crate) fn applicable<'a>(&self, patterns: &'a [Pattern]) -> Vec<Wanted<'a>> {
        let applicable = patterns.iter().enumerate().filter(|(_, pattern)| self.is_matched_by(pattern));
        applicable.map(|(index, pattern)| Wanted { index, pattern, filter: Prefilter::new(pattern) }).collect()
    }
}

/// A pattern that names its module is worth a thorough search of it.
pub(super) fn effort_for<'a>(mut patterns: impl Iterator<Item = &'a Pattern>) -> Effort {
    if patterns.any(|pattern| pattern.module.is_some()) { Effort::Thorough } else { Effort::Usual }
}
