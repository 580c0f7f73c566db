//! Finds the functions that the compiler copied into their callers.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use gimli::SectionId;

use super::index::{Identity, Index, InlinedCopy, Key};
use super::language::Language;
use crate::elf::Elf;
use crate::module::Module;
use crate::names::matches_raw;
use crate::pattern::Pattern;
use crate::select::{Wanted, prefilter};

/// The sections that are read; the line and location tables are not.
const SECTIONS: [SectionId; 8] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugInfo,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// gcc stores a shorter name in its entry, not in `.debug_str`.
const SHORTEST_SHARED_STRING: usize = 4;

/// A function that the compiler copied into its callers. Calls of the copies reach no hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlined {
    /// Its readable name.
    pub name: String,
    /// The indices of the wanted patterns that matched, ascending.
    pub patterns: Vec<usize>,
    /// What it is written in.
    pub language: Language,
    /// How many copies there are.
    pub copies: usize,
    /// The real functions that hold the copies, those with the most first.
    pub into: Vec<String>,
    /// Whether the copies are of the body of a Rust `async fn`.
    pub is_async_body: bool,
    /// Whether it is the compiler's own, or a wrapper such as those of `_FORTIFY_SOURCE`.
    pub is_artificial: bool,
}

impl Module {
    /// The uncompressed size of the DWARF that [`Module::inlined`] may read.
    pub fn debug_info_size(&self) -> u64 {
        let size_in = |file: &Elf, name: Option<&str>| Some(file.debug_section(name?)?.uncompressed_size);
        let mut sizes = Vec::new();
        for file in self.files.whole_files() {
            sizes.extend(SECTIONS.iter().filter_map(|id| size_in(file, Some(id.name()))));
        }
        for file in self.files.split_files() {
            sizes.extend(SECTIONS.iter().filter_map(|id| size_in(file, id.dwo_name())));
        }
        sizes.into_iter().fold(0, u64::saturating_add)
    }

    /// The functions that match one of `wanted` and none of `skip` and have inlined copies, sorted by name.
    ///
    /// This reads all the module's DWARF unless its strings rule every pattern out, so ask once for all patterns.
    pub fn inlined(&self, wanted: &[Pattern], skip: &[Pattern]) -> Vec<Inlined> {
        let mut wanted = self.applicable(wanted);
        wanted.retain(|wanted| wanted.pattern.address.is_none());
        wanted.retain(|wanted| {
            let mut words = wanted.filter.certain_words().filter(|word| word.len() >= SHORTEST_SHARED_STRING);
            words.all(|word| self.dwarf_mentions(word))
        });
        if wanted.is_empty() {
            return Vec::new();
        }
        let Some(dwarf) = self.files.load_dwarf(|id| SECTIONS.contains(&id)) else { return Vec::new() };
        let index = Index::scan(self, &dwarf);
        let skip: Vec<_> = skip.iter().filter(|pattern| self.is_admitted_by(pattern)).collect();
        summarise(&index, &wanted, &skip)
    }

    fn dwarf_mentions(&self, word: &str) -> bool {
        let is_in = |file: &Elf, section| prefilter::occurs(word, file.debug_bytes(section));
        // In a split unit, gcc leaves even a long name in its entry if nothing else shares it.
        self.files.whole_files().any(|file| is_in(file, ".debug_str"))
            || self.files.split_files().any(|file| is_in(file, ".debug_str.dwo") || is_in(file, ".debug_info.dwo"))
    }
}

/// The copies of the functions of one name.
struct Tally {
    language: Language,
    is_async_body: bool,
    is_artificial: bool,
    patterns: BTreeSet<usize>,
    copies_by_holder: BTreeMap<String, usize>,
}

impl Tally {
    fn new(function: &Identity) -> Self {
        Self {
            language: function.language,
            is_async_body: function.is_async_body,
            is_artificial: function.is_artificial,
            patterns: BTreeSet::new(),
            copies_by_holder: BTreeMap::new(),
        }
    }

    fn finish(self, name: String) -> Inlined {
        let mut holders = Vec::from_iter(self.copies_by_holder);
        holders.sort_by_key(|&(_, copies)| std::cmp::Reverse(copies));
        Inlined {
            name,
            patterns: Vec::from_iter(self.patterns),
            language: self.language,
            copies: holders.iter().map(|(_, copies)| copies).sum(),
            into: holders.into_iter().map(|(holder, _)| holder).collect(),
            is_async_body: self.is_async_body,
            is_artificial: self.is_artificial,
        }
    }
}

/// The readable names of functions, each worked out once.
struct Names<'a> {
    index: &'a Index<'a>,
    known: HashMap<Key, Option<String>>,
}

impl Names<'_> {
    fn of(&mut self, key: Key) -> Option<&str> {
        let identify = || Some(self.index.identify(key, |_| true)?.name);
        self.known.entry(key).or_insert_with(identify).as_deref()
    }
}

/// Whether `copy` is one part of `function` inside another, so that no call misses the function's hook.
fn is_within_itself(copy: &InlinedCopy, function: &Identity, names: &mut Names) -> bool {
    // gcc splits a function in two, often joins it again, and records that as a call from its own declaration.
    if copy.position == function.position && names.of(copy.caller) == Some(&function.name) {
        return true;
    }
    // A coroutine's start may hold a copy of its body, and is hooked under the same name. gcc may mark the body only as
    // artificial.
    (function.is_coroutine_body || function.is_artificial)
        && names.of(copy.holder).is_some_and(|holder| holder.trim_end_matches(".destroy") == function.name)
}

fn summarise(index: &Index, wanted: &[Wanted], skip: &[&Pattern]) -> Vec<Inlined> {
    let may_match = |raw: &str| wanted.iter().any(|wanted| wanted.filter.admits(raw));
    // An `async fn` is hooked at its body. That the stub which makes the future was inlined loses nothing.
    let bodies = index.async_bodies().filter_map(|key| index.identify(key, may_match));
    let async_fns: HashSet<String> = bodies.map(|body| body.name).collect();
    let choose = |key| {
        let function = index.identify(key, may_match).filter(|f| f.is_async_body || !async_fns.contains(&f.name))?;
        let matches = |pattern: &Pattern| {
            pattern.matches_name(&function.name) || function.raw.is_some_and(|raw| matches_raw(pattern, raw))
        };
        let patterns: Vec<_> = wanted.iter().filter(|w| matches(w.pattern)).map(|wanted| wanted.index).collect();
        (!patterns.is_empty() && !skip.iter().any(|pattern| matches(pattern))).then_some((function, patterns))
    };

    let mut chosen: HashMap<_, Option<(Identity, Vec<usize>)>> = HashMap::new();
    let mut names = Names { index, known: HashMap::new() };
    let mut tallies: BTreeMap<String, Tally> = BTreeMap::new();
    for copy in &index.copies {
        let Some((function, patterns)) = chosen.entry(copy.of).or_insert_with(|| choose(copy.of)) else { continue };
        if is_within_itself(copy, function, &mut names) {
            continue;
        }
        let tally = tallies.entry(function.name.clone()).or_insert_with(|| Tally::new(function));
        tally.patterns.extend(patterns.iter());
        let holder = names.of(copy.holder).map_or_else(|| format!("{:#x}", copy.holder_address), str::to_owned);
        *tally.copies_by_holder.entry(holder).or_default() += 1;
    }
    tallies.into_iter().map(|(name, tally)| tally.finish(name)).collect()
}
