//! Suggestions for a pattern that matches nothing.

use std::collections::HashSet;

use super::wanted::effort_for;
use crate::elf::Table;
use crate::module::Module;
use crate::names::{Name, cpp, rust};
use crate::pattern::Pattern;

const LOWEST_SCORE: f64 = 0.6;

impl Module {
    /// Up to `limit` names that `pattern` may have meant, the best first. Scores run up to 1 and depend only on the
    /// pattern and the name, so they compare across modules. An address gets the start of the function around it.
    pub fn near_names(&self, pattern: &Pattern, limit: usize) -> Vec<(f64, String)> {
        if !self.is_matched_by(pattern) {
            return Vec::new();
        }
        if let Some(address) = pattern.address {
            let around = self.function_range_at(address).filter(|range| range.start != address);
            return around
                .iter()
                .take(limit)
                .map(|range| (1.0, format!("{:#x}@{}", range.start, self.name())))
                .collect();
        }
        let asked = Asked::new(pattern);
        let mut seen = HashSet::new();
        let mut near: Vec<_> = (self.tables(effort_for([pattern].into_iter())).into_iter().flat_map(Table::symbols))
            .filter(|symbol| self.is_function(symbol))
            .filter_map(|symbol| symbol.name().filter(|raw| asked.resembles(raw)))
            .map(|raw| Name::new(raw).readable)
            .filter(|name| seen.insert(name.clone()))
            .map(|name| (asked.score(&name.to_lowercase()), name.into_owned()))
            .filter(|(score, _)| *score >= LOWEST_SCORE)
            .collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| (a.1.len(), &a.1).cmp(&(b.1.len(), &b.1))));
        near.truncate(limit);
        near
    }
}

impl Pattern {
    /// The names that are most like it, the likest first. Their parts may be joined by dots, as Python's are.
    pub fn nearest_names<'a>(&self, names: impl Iterator<Item = &'a str>, limit: usize) -> Vec<&'a str> {
        let glob = self.name.strip_prefix("py:").unwrap_or(&self.name);
        let text = glob.replace(['*', '?', '\\'], "").replace('.', "::").to_lowercase();
        let asked = Asked { text, is_prefix: glob.ends_with('*') };
        let score = |name: &'a str| (asked.score(&name.replace('.', "::").to_lowercase()), name);
        let scored = names.filter(|name| asked.resembles(name)).map(score);
        let mut near: Vec<_> = scored.filter(|(score, _)| *score >= LOWEST_SCORE).collect();
        // Among equals, the script's own functions are the likelier.
        let order = |name: &'a str| (!name.starts_with("__main__."), name.len(), name);
        near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| order(a.1).cmp(&order(b.1))));
        near.dedup();
        near.into_iter().take(limit).map(|(_, name)| name).collect()
    }
}

/// A pattern in lower case, without wildcards, parameters or generic arguments.
struct Asked {
    text: String,
    is_prefix: bool,
}

impl Asked {
    fn new(pattern: &Pattern) -> Self {
        let name = if pattern.name.starts_with('<') { &rust::simplify(&pattern.name) } else { &pattern.name };
        let name = cpp::simplify(&Name::new(name).readable);
        Self { text: name.replace(['*', '?', '\\'], "").to_lowercase(), is_prefix: name.ends_with('*') }
    }

    fn last_segment(&self) -> &str {
        self.text.rsplit("::").find(|segment| !segment.is_empty()).unwrap_or_default()
    }

    /// A slip or two leaves a third of the last segment intact. This spares demangling and scoring most symbols.
    fn resembles(&self, raw: &str) -> bool {
        let last = self.last_segment().as_bytes();
        let is_in_raw = |piece: &[u8]| {
            let mut starts = memchr::memchr2_iter(piece[0], piece[0].to_ascii_uppercase(), raw.as_bytes());
            starts.any(|at| raw.as_bytes()[at..].get(..piece.len()).is_some_and(|r| r.eq_ignore_ascii_case(piece)))
        };
        last.chunks_exact((last.len() / 3).max(1)).any(is_in_raw)
    }

    fn score(&self, name: &str) -> f64 {
        let segments = self.text.matches("::").count() + 1;
        let tail =
            |segments: usize| name.rmatch_indices("::").nth(segments - 1).map_or(name, |(at, _)| &name[at + 2..]);
        let mut compared = tail(segments);
        if self.is_prefix {
            let starts = [0].into_iter().chain(name.match_indices("::").map(|(at, _)| at + 2));
            let heads = starts.filter_map(|at| name[at..].get(..self.text.len()));
            compared = heads.min_by_key(|head| strsim::osa_distance(head, &self.text)).unwrap_or(compared);
        }
        // The right function under the wrong path, and a name that was given only in part, are near too.
        let misplaced = if segments > 1 { 0.8 * similarity(self.last_segment(), tail(1)) } else { 0.0 };
        let share = self.text.len() as f64 / name.len() as f64;
        let partial = if self.text.len() >= 4 && name.contains(&self.text) { LOWEST_SCORE + 0.3 * share } else { 0.0 };
        similarity(&self.text, compared).max(misplaced).max(partial)
    }
}

fn similarity(left: &str, right: &str) -> f64 {
    1.0 - strsim::osa_distance(left, right) as f64 / left.len().max(right.len()).max(1) as f64
}
