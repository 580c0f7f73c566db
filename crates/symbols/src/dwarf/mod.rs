//! DWARF: where a function went when it was inlined, and in the modules below, its parameters and source lines.

mod files;
mod info;
mod location;
mod scan;
mod signature;
mod types;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use gimli::{LittleEndian, SectionId};

use crate::debug_file::Supplement;
use crate::elf::Elf;
use crate::module::Module;
use crate::names::matches_raw;
use crate::pattern::Pattern;
use crate::prefilter;
use crate::select::Wanted;
pub(crate) use files::Companions;
pub use info::{DebugInfo, SourceFrame};
pub use location::{FrameBase, Location, Piece, Validity};
use scan::{Identity, Index};
pub use signature::{Parameter, Signature};
pub use types::{Field, Type, TypeId};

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

/// A source language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// C.
    C,
    /// C++.
    Cpp,
    /// Rust.
    Rust,
    /// Any other.
    Other,
}

impl Language {
    /// What to mark a function with so that it is not inlined.
    pub fn keep_hint(self) -> &'static str {
        match self {
            Self::C | Self::Cpp => "__attribute__((noinline))",
            Self::Rust => "#[inline(never)]",
            Self::Other => "the compiler's no-inline attribute",
        }
    }
}

impl Module {
    /// Whether it or its separate debug file has DWARF.
    pub fn has_debug_info(&self) -> bool {
        self.dwarf_file().is_some()
    }

    /// Says which part of its DWARF is missing or damaged, if any is.
    pub fn debug_info_problem(&self) -> Option<String> {
        let name = self.name();
        if self.has_damaged_units() {
            return Some(format!(
                "The debug information of {name} is damaged, so arguments show as registers; rebuild it."
            ));
        }
        let (path, others) = match self.supplement() {
            Supplement::Missing(path) => (path.as_path(), 0),
            _ => self.missing_dwo_files().split_first().map(|(&first, rest)| (first, rest.len()))?,
        };
        let others = if others == 0 { String::new() } else { format!(" (as are {others} more)") };
        Some(format!(
            "Debug information of {name} is in {path:?}, which is missing or from another build{others}, so some \
             arguments and inlined calls are unknown; restore it, or rebuild {name}."
        ))
    }

    /// Whether not even the list of units can be read. Compressed DWARF is not looked at.
    fn has_damaged_units(&self) -> bool {
        let Some(section) = self.dwarf_file().and_then(|(file, _)| file.debug_section(".debug_info")) else {
            return false;
        };
        let mut units = gimli::DebugInfo::new(section.data, LittleEndian).units();
        section.format == object::CompressionFormat::None
            && std::iter::from_fn(|| units.next().transpose()).any(|unit| unit.is_err())
    }

    /// The uncompressed size of the DWARF that [`Module::inlined`] may read.
    pub fn debug_info_size(&self) -> u64 {
        let size_in = |file: &Elf, name: Option<&str>| Some(file.debug_section(name?)?.uncompressed_size);
        let mut sizes = Vec::new();
        for file in self.whole_files() {
            sizes.extend(SECTIONS.iter().filter_map(|id| size_in(file, Some(id.name()))));
        }
        for file in self.split_files() {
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
        let Some(dwarf) = self.load_dwarf(|id| SECTIONS.contains(&id)) else { return Vec::new() };
        let index = Index::scan(self, &dwarf);
        let skip: Vec<_> = skip.iter().filter(|pattern| self.is_admitted_by(pattern)).collect();
        summarise(&index, &wanted, &skip)
    }

    fn dwarf_mentions(&self, word: &str) -> bool {
        let is_in = |file: &Elf, section| prefilter::occurs(word, file.debug_bytes(section));
        // In a split unit, gcc leaves even a long name in its entry if nothing else shares it.
        self.whole_files().any(|file| is_in(file, ".debug_str"))
            || self.split_files().any(|file| is_in(file, ".debug_str.dwo") || is_in(file, ".debug_info.dwo"))
    }

    /// The files of DWARF that is not split: the main one and its supplement.
    fn whole_files(&self) -> impl Iterator<Item = &Elf> {
        self.dwarf_file().map(|(file, _)| file).into_iter().chain(self.supplement().file())
    }
}

struct Tally {
    language: Language,
    is_async_body: bool,
    is_artificial: bool,
    patterns: BTreeSet<usize>,
    copies_by_holder: BTreeMap<String, usize>,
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
    let mut names = HashMap::new();
    let mut name_of = |key| names.entry(key).or_insert_with(|| index.identify(key, |_| true).map(|f| f.name)).clone();
    let mut tallies: BTreeMap<String, Tally> = BTreeMap::new();
    for copy in &index.copies {
        let Some((function, patterns)) = chosen.entry(copy.of).or_insert_with(|| choose(copy.of)) else { continue };
        // gcc splits a function in two, often joins it again, and records that as a call from its own declaration.
        if copy.position == function.position && name_of(copy.caller).as_ref() == Some(&function.name) {
            continue;
        }
        // A coroutine's start may hold a copy of its body, and is hooked under the same name. gcc may mark the body
        // only as artificial.
        let is_own = |holder: String| holder.trim_end_matches(".destroy") == function.name;
        if (function.is_coroutine_body || function.is_artificial) && name_of(copy.holder).is_some_and(is_own) {
            continue;
        }
        let tally = tallies.entry(function.name.clone()).or_insert_with(|| Tally {
            language: function.language,
            is_async_body: function.is_async_body,
            is_artificial: function.is_artificial,
            patterns: BTreeSet::new(),
            copies_by_holder: BTreeMap::new(),
        });
        tally.patterns.extend(patterns.iter());
        let holder = name_of(copy.holder).unwrap_or_else(|| format!("{:#x}", copy.holder_address));
        *tally.copies_by_holder.entry(holder).or_default() += 1;
    }
    let finish = |(name, Tally { language, is_async_body, is_artificial, patterns, copies_by_holder })| {
        let copies = copies_by_holder.values().sum();
        let mut holders = Vec::from_iter(copies_by_holder);
        holders.sort_by_key(|&(_, copies)| std::cmp::Reverse(copies));
        let into = holders.into_iter().map(|(holder, _)| holder).collect();
        Inlined { name, patterns: Vec::from_iter(patterns), language, copies, into, is_async_body, is_artificial }
    };
    tallies.into_iter().map(finish).collect()
}
