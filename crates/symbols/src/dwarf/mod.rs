//! DWARF: where a function went when it was inlined, and in the modules below, its parameters and source lines.

mod info;
mod location;
mod scan;
mod signature;
mod types;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::path::Path;

use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};

use crate::debug_file;
use crate::elf::Elf;
use crate::module::Module;
use crate::names::matches_raw;
use crate::pattern::Pattern;
use crate::prefilter;
use crate::select::Wanted;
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

    /// Says that its DWARF is damaged, if not even the list of its units can be read. Compressed DWARF is not looked at.
    pub fn debug_info_problem(&self) -> Option<String> {
        let section = self.dwarf_file()?.0.debug_section(".debug_info")?;
        let mut units = gimli::DebugInfo::new(section.data, LittleEndian).units();
        let is_damaged = section.format == object::CompressionFormat::None
            && std::iter::from_fn(|| units.next().transpose()).any(|unit| unit.is_err());
        is_damaged.then(|| {
            format!("The debug information of {} is damaged, so arguments show as registers; rebuild it.", self.name())
        })
    }

    /// The uncompressed size of the DWARF that [`Module::inlined`] may read. Nothing is inflated to learn it.
    pub fn debug_info_size(&self) -> u64 {
        let Some((file, path)) = self.dwarf_file() else { return 0 };
        let supplement = debug_file::supplement(file, path);
        let files = [file].into_iter().chain(&supplement);
        let sections = files.flat_map(|file| SECTIONS.iter().filter_map(|id| file.debug_section(id.name())));
        sections.fold(0, |total, section| total.saturating_add(section.uncompressed_size))
    }

    /// The functions that match one of `wanted` and none of `skip` and have inlined copies, sorted by name.
    ///
    /// This reads all the module's DWARF unless its strings rule every pattern out, so ask once for all patterns.
    pub fn inlined(&self, wanted: &[Pattern], skip: &[Pattern]) -> Vec<Inlined> {
        let mut wanted = self.applicable(wanted);
        wanted.retain(|wanted| wanted.pattern.address.is_none());
        let Some((file, path)) = (!wanted.is_empty()).then(|| self.dwarf_file()).flatten() else { return Vec::new() };
        let supplement = debug_file::supplement(file, path);
        let strings = file.inflate_debug_section(".debug_str");
        let shared_strings = supplement.as_ref().map(|file| file.inflate_debug_section(".debug_str"));
        let shared_strings = shared_strings.unwrap_or_default();
        wanted.retain(|wanted| {
            let mut words = wanted.filter.certain_words().filter(|word| word.len() >= SHORTEST_SHARED_STRING);
            words.all(|word| prefilter::occurs(word, &strings) || prefilter::occurs(word, &shared_strings))
        });
        if wanted.is_empty() {
            return Vec::new();
        }
        let sections = load(file, &strings);
        let shared_sections = supplement.as_ref().map(|file| load(file, &shared_strings));
        let dwarf = sections.borrow_with_sup(shared_sections.as_ref(), |bytes| EndianSlice::new(bytes, LittleEndian));
        let index = Index::scan(&dwarf, |address| self.code_at(address).is_some());
        let skip: Vec<_> = skip.iter().filter(|pattern| self.is_admitted_by(pattern)).collect();
        summarise(&index, &wanted, &skip)
    }

    fn dwarf_file(&self) -> Option<(&Elf, &Path)> {
        let has_dwarf = |(file, _): &(&Elf, &Path)| file.debug_section(".debug_info").is_some();
        let separate = || self.debug_search().found.as_ref().map(|(file, path)| (file, path.as_path()));
        Some((&self.elf, self.real_path.as_path())).filter(has_dwarf).or_else(|| separate().filter(has_dwarf))
    }
}

fn load<'a>(file: &'a Elf, strings: &'a [u8]) -> DwarfSections<Cow<'a, [u8]>> {
    let Ok(sections) = DwarfSections::load(|id| {
        Ok::<_, Infallible>(match id {
            SectionId::DebugStr => Cow::Borrowed(strings),
            _ if SECTIONS.contains(&id) => file.inflate_debug_section(id.name()),
            _ => Cow::default(),
        })
    });
    sections
}

struct Tally {
    language: Language,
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
        let tally = tallies.entry(function.name.clone()).or_insert_with(|| Tally {
            language: function.language,
            patterns: BTreeSet::new(),
            copies_by_holder: BTreeMap::new(),
        });
        tally.patterns.extend(patterns.iter());
        let holder = name_of(copy.holder).unwrap_or_else(|| format!("{:#x}", copy.holder_address));
        *tally.copies_by_holder.entry(holder).or_default() += 1;
    }
    let finish = |(name, Tally { language, patterns, copies_by_holder })| {
        let copies = copies_by_holder.values().sum();
        let mut holders = Vec::from_iter(copies_by_holder);
        holders.sort_by_key(|&(_, copies)| std::cmp::Reverse(copies));
        let into = holders.into_iter().map(|(holder, _)| holder).collect();
        Inlined { name, patterns: Vec::from_iter(patterns), language, copies, into }
    };
    tallies.into_iter().map(finish).collect()
}
