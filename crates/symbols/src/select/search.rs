//! From patterns to the addresses to hook.
//!
//! The symbols that match become candidates. Each gains its aliases, settles on a name, and adopts its clones; and the
//! candidates of one name are gathered into a function.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::candidate::{Candidate, Candidates, Named};
use super::function::Function;
use super::wanted::{Wanted, effort_for};
use super::{forwarding, futures, prefilter, sorted_set};
use crate::elf::Table;
use crate::module::{Effort, Module};
use crate::names::{self, Name, rust};
use crate::pattern::Pattern;

impl Module {
    /// The functions that match one of `wanted` and none of `skip`, sorted by name. No address is in two of them.
    pub fn select(&self, wanted: &[Pattern], skip: &[Pattern]) -> Vec<Function> {
        let wanted = self.applicable(wanted);
        if wanted.is_empty() {
            return Vec::new();
        }
        let tables = self.tables(effort_for(wanted.iter().map(|wanted| wanted.pattern)));
        let mut candidates = self.matching_candidates(&tables, &wanted);
        if candidates.is_empty() {
            return Vec::new();
        }
        self.add_aliases(&tables, &mut candidates);
        let skip: Vec<_> = skip.iter().filter(|pattern| self.is_admitted_by(pattern)).collect();
        for (&address, candidate) in &mut candidates {
            candidate.settle(address, &wanted, &skip);
        }
        self.adopt_clones(&tables, &mut candidates, &skip);
        self.functions_of(candidates)
    }

    /// The functions that start at these addresses, under their most public names, or their addresses if they have
    /// none. Blocks that the compiler moved out of a function are left out.
    pub fn functions_at(&self, addresses: &[u64]) -> Vec<Function> {
        let in_code = addresses.iter().filter(|&&address| self.code_at(address).is_some());
        let mut candidates: Candidates = in_code.map(|&address| (address, Candidate::default())).collect();
        self.add_aliases(&self.tables(Effort::Usual), &mut candidates);
        for (address, candidate) in &mut candidates {
            candidate.keep_one_kind(|_| true);
            let name = candidate.symbols.first().map(|named| named.name.readable.to_string());
            candidate.owner = Some(name.unwrap_or_else(|| format!("{address:#x}")));
        }
        self.functions_of(candidates)
    }

    fn functions_of(&self, candidates: Candidates) -> Vec<Function> {
        let mut by_name: BTreeMap<String, Candidates> = BTreeMap::new();
        for (address, mut candidate) in candidates {
            if let Some(owner) = candidate.owner.take() {
                by_name.entry(owner).or_default().insert(address, candidate);
            }
        }
        by_name.into_iter().map(|(name, candidates)| self.gather(name, &candidates)).collect()
    }

    fn matching_candidates<'a>(&self, tables: &[Table<'a>], wanted: &[Wanted]) -> Candidates<'a> {
        let by_name = || wanted.iter().filter(|wanted| wanted.pattern.address.is_none());
        let filters: Vec<_> = by_name().map(|wanted| &wanted.filter).collect();
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for symbol in tables.iter().flat_map(|table| prefilter::candidates(*table, &filters)) {
            let Some(raw) = symbol.name().filter(|_| self.is_function(&symbol)) else { continue };
            if filters.iter().any(|filter| filter.admits(raw)) && seen.insert((symbol.address, raw)) {
                let name = Name::new(raw);
                let parent = name.readable.strip_suffix(rust::CLOSURE);
                let is_wanted = |Wanted { pattern, .. }: &Wanted| {
                    name.is_matched_by(pattern) || parent.is_some_and(|parent| pattern.matches_name(parent))
                };
                if !name.suffix.fragment && by_name().any(is_wanted) {
                    found.push(Named::new(symbol, name));
                }
            }
        }
        futures::name_bodies(self, tables, wanted, &mut found);

        let mut candidates = Candidates::new();
        for named in found.into_iter().filter(|named| by_name().any(|wanted| named.name.is_matched_by(wanted.pattern)))
        {
            candidates.entry(named.symbol.address).or_default().symbols.push(named);
        }
        for address in wanted.iter().filter_map(|wanted| wanted.pattern.address) {
            // Inside a known function, the address need not even start an instruction.
            let is_start = self.function_range_at(address).is_none_or(|range| range.start == address);
            if is_start && self.code_at(address).is_some() {
                candidates.entry(address).or_default();
            }
        }
        candidates
    }

    /// Gives each candidate the other names of its address, and drops those that are only fragments of a function.
    fn add_aliases<'a>(&self, tables: &[Table<'a>], candidates: &mut Candidates<'a>) {
        let known = candidates
            .iter()
            .flat_map(|(&address, candidate)| candidate.symbols.iter().map(move |named| (address, named.name.raw)));
        let mut seen: HashSet<_> = known.collect();
        let mut fragments = Vec::new();
        for symbol in tables.iter().flat_map(|table| table.symbols()) {
            let Some(candidate) = candidates.get_mut(&symbol.address).filter(|_| self.is_function(&symbol)) else {
                continue;
            };
            let Some(raw) = symbol.name().filter(|&raw| seen.insert((symbol.address, raw))) else { continue };
            match Name::new(raw) {
                name if name.suffix.fragment => fragments.push(symbol.address),
                name => candidate.symbols.push(Named::new(symbol, name)),
            }
        }
        candidates.retain(|address, candidate| !candidate.symbols.is_empty() || !fragments.contains(address));
    }

    /// A clone is named after just one alias, as in `__libc_free.part.0`, yet shares the fate of its whole function.
    fn adopt_clones<'a>(&self, tables: &[Table<'a>], candidates: &mut Candidates<'a>, skip: &[&Pattern]) {
        let originals: HashMap<&str, u64> = (candidates.iter())
            .flat_map(|(&address, candidate)| candidate.symbols.iter().map(move |named| (named, address)))
            .filter(|(named, _)| !named.name.is_clone())
            .map(|(named, address)| (named.name.raw, address))
            .collect();
        for symbol in tables.iter().flat_map(|table| prefilter::containing(*table, &["."])) {
            let Some(raw) = symbol.name().filter(|_| self.is_function(&symbol)) else { continue };
            let Some(original) = names::clone_origin(raw).and_then(|origin| originals.get(origin)) else { continue };
            let name = Name::new(raw);
            let original = &candidates[original];
            let is_skipped =
                skip.iter().any(|pattern| name.is_matched_by(pattern) || pattern.address == Some(symbol.address));
            if name.suffix.fragment || is_skipped {
                continue;
            }
            let owner = original.owner.clone();
            let patterns = original.patterns.clone();
            let candidate = candidates.entry(symbol.address).or_default();
            if candidate.symbols.is_empty() {
                candidate.symbols.push(Named::new(symbol, name));
            }
            if candidate.symbols.iter().all(|named| named.name.is_clone()) {
                candidate.owner = owner;
                candidate.patterns.extend(patterns);
            }
        }
    }

    fn gather(&self, name: String, candidates: &Candidates) -> Function {
        let mut all: Vec<&Named> = candidates.values().flat_map(|candidate| &candidate.symbols).collect();
        all.sort_by_key(|named| named.obscurity());
        let mut listed = HashSet::from([name.as_str()]);
        let aliases = all.iter().map(|named| &*named.name.readable).filter(|alias| listed.insert(alias));
        let (entries, old_versions) = forwarding::entries(self, &name, candidates);
        Function {
            aliases: aliases.map(str::to_owned).collect(),
            symbols: sorted_set(all.iter().map(|named| named.name.raw.to_owned())),
            has_async_block: all.iter().any(|named| named.has_async_block),
            per_poll: all.iter().any(|named| named.per_poll || named.name.suffix.resumes),
            patterns: sorted_set(candidates.values().flat_map(|candidate| candidate.patterns.iter().copied())),
            entries,
            old_versions,
            name,
        }
    }
}
