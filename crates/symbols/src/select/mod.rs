//! From patterns to the addresses to hook.

mod forwarding;
mod futures;

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::module::{Module, range_at};
use crate::names::{self, Name, cpp, rust};
use crate::pattern::Pattern;
use crate::prefilter::{self, Prefilter};
use crate::table::{Kind, Symbol, Table};

/// Everything in one module that goes by one readable name: generic instances, overloads, clones and versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// The name that was asked for; for a glob, the most public of those that match.
    pub name: String,
    /// The other readable names of its addresses, the most public first.
    pub aliases: Vec<String>,
    /// Every raw name of its addresses, sorted and without versions.
    pub symbols: Vec<String>,
    /// Whether it is the body of a Rust `async fn` or block, which is called once for each poll, or a C++ coroutine,
    /// which is called once to start it and once for each resumption.
    pub per_poll: bool,
    /// Whether it is a Rust function with an `async` block, which it may return rather than run.
    pub has_async_block: bool,
    /// The indices of the wanted patterns that matched, ascending.
    pub patterns: Vec<usize>,
    /// Where calls arrive, in order of address. Never empty.
    pub entries: Vec<Entry>,
    /// The old symbol versions that pass some of their calls on to `entries`, and answer others themselves.
    old_versions: Vec<Entry>,
}

/// One way into a [`Function`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The address of its first instruction.
    pub address: u64,
    /// Whether it is an IFUNC, in which case `address` is the resolver.
    pub indirect: bool,
    /// Whether it is a clone or a thunk whose arguments may not follow the source.
    pub reshaped: bool,
    /// Whether another entry may pass a call on to this one. Reaching it is then a new call only if the caller is not
    /// this same function.
    pub part: bool,
}

impl Function {
    /// The function with every version among its entries, if some are left out of them. Those that the old versions
    /// call become parts, so this is only for a user that can tell a part's callers apart.
    pub fn with_old_versions(&self) -> Option<Self> {
        if self.old_versions.is_empty() {
            return None;
        }
        let current = self.entries.iter().map(|&entry| Entry { part: true, ..entry });
        let mut entries: Vec<_> = current.chain(self.old_versions.iter().copied()).collect();
        entries.sort_by_key(|entry| entry.address);
        Some(Self { entries, old_versions: Vec::new(), ..self.clone() })
    }

    /// Whether it is a Rust function that is not itself the body of a future.
    pub fn may_build_future(&self) -> bool {
        !self.per_poll && self.symbols.iter().any(|raw| Name::new(raw).is_rust)
    }

    /// Whether `pattern` matches any of its names or addresses. `module` is the one it was selected from.
    pub fn matches(&self, pattern: &Pattern, module: &Module) -> bool {
        module.is_admitted_by(pattern)
            && ([&self.name].into_iter().chain(&self.aliases).any(|name| pattern.matches_name(name))
                || self.symbols.iter().any(|raw| names::matches_raw(pattern, raw))
                || self.entries.iter().any(|entry| pattern.address == Some(entry.address)))
    }
}

/// A function symbol that has been demangled.
struct Named<'a> {
    symbol: Symbol<'a>,
    name: Name<'a>,
    per_poll: bool,
    has_async_block: bool,
}

/// One selected address, with all its names.
#[derive(Default)]
struct Site<'a> {
    symbols: Vec<Named<'a>>,
    patterns: Vec<usize>,
    /// The name of the function it belongs to; `None` once it has been skipped.
    owner: Option<String>,
}

type Sites<'a> = BTreeMap<u64, Site<'a>>;

/// A wanted pattern that applies to the module at hand.
pub(crate) struct Wanted<'a> {
    pub index: usize,
    pub pattern: &'a Pattern,
    pub filter: Prefilter,
}

impl Module {
    /// The functions that match one of `wanted` and none of `skip`, sorted by name. No address is in two of them.
    pub fn select(&self, wanted: &[Pattern], skip: &[Pattern]) -> Vec<Function> {
        let wanted = self.applicable(wanted);
        if wanted.is_empty() {
            return Vec::new();
        }
        let tables = self.tables(wanted.iter().any(|wanted| wanted.pattern.module.is_some()));
        let mut sites = self.matching_sites(&tables, &wanted);
        if sites.is_empty() {
            return Vec::new();
        }
        self.add_aliases(&tables, &mut sites);
        let skip: Vec<_> = skip.iter().filter(|pattern| self.is_admitted_by(pattern)).collect();
        for (&address, site) in &mut sites {
            site.settle(address, &wanted, &skip);
        }
        self.adopt_clones(&tables, &mut sites, &skip);
        self.functions_of(sites)
    }

    /// The functions that start at these addresses, under their most public names, or their addresses if they have
    /// none. Blocks that the compiler moved out of a function are left out.
    pub fn functions_at(&self, addresses: &[u64]) -> Vec<Function> {
        let in_code = addresses.iter().filter(|&&address| self.code_at(address).is_some());
        let mut sites: Sites = in_code.map(|&address| (address, Site::default())).collect();
        self.add_aliases(&self.tables(false), &mut sites);
        for (address, site) in &mut sites {
            site.keep_one_kind(site.symbols.iter().any(|named| named.symbol.kind == Kind::Indirect));
            let name = site.symbols.first().map(|named| named.name.readable.to_string());
            site.owner = Some(name.unwrap_or_else(|| format!("{address:#x}")));
        }
        self.functions_of(sites)
    }

    /// The most public name of the function whose symbol covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<String> {
        let covers =
            |symbol: &Symbol| address.wrapping_sub(symbol.address) < symbol.size.max(1) && self.is_function(symbol);
        let symbols = self.tables(false).into_iter().flat_map(Table::symbols).filter(covers);
        let named = symbols.filter_map(|symbol| Some(Named::new(symbol, Name::new(symbol.name()?))));
        named
            .min_by(|left, right| left.obscurity().cmp(&right.obscurity()))
            .map(|named| named.name.readable.into_owned())
    }

    fn functions_of(&self, sites: Sites) -> Vec<Function> {
        let mut by_name: BTreeMap<String, Sites> = BTreeMap::new();
        for (address, mut site) in sites {
            if let Some(owner) = site.owner.take() {
                by_name.entry(owner).or_default().insert(address, site);
            }
        }
        by_name.into_iter().map(|(name, sites)| self.gather(name, &sites)).collect()
    }

    pub(crate) fn applicable<'a>(&self, wanted: &'a [Pattern]) -> Vec<Wanted<'a>> {
        let applicable = wanted.iter().enumerate().filter(|(_, pattern)| self.is_matched_by(pattern));
        applicable.map(|(index, pattern)| Wanted { index, pattern, filter: Prefilter::new(pattern) }).collect()
    }

    fn matching_sites<'a>(&self, tables: &[Table<'a>], wanted: &[Wanted]) -> Sites<'a> {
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

        let mut sites = Sites::new();
        for named in found.into_iter().filter(|named| by_name().any(|w| named.name.is_matched_by(w.pattern))) {
            sites.entry(named.symbol.address).or_default().symbols.push(named);
        }
        for address in wanted.iter().filter_map(|wanted| wanted.pattern.address) {
            // Inside a known function, the address need not even start an instruction.
            let is_start = range_at(self.function_ranges(), address).is_none_or(|range| range.start == address);
            if is_start && self.code_at(address).is_some() {
                sites.entry(address).or_default();
            }
        }
        sites
    }

    fn add_aliases<'a>(&self, tables: &[Table<'a>], sites: &mut Sites<'a>) {
        let known = sites.iter().flat_map(|(&address, site)| site.symbols.iter().map(move |n| (address, n.name.raw)));
        let mut seen: HashSet<_> = known.collect();
        let mut fragments = Vec::new();
        for symbol in tables.iter().flat_map(|table| table.symbols()) {
            let Some(site) = sites.get_mut(&symbol.address).filter(|_| self.is_function(&symbol)) else { continue };
            let Some(raw) = symbol.name().filter(|&raw| seen.insert((symbol.address, raw))) else { continue };
            match Name::new(raw) {
                name if name.suffix.fragment => fragments.push(symbol.address),
                name => site.symbols.push(Named::new(symbol, name)),
            }
        }
        sites.retain(|address, site| !site.symbols.is_empty() || !fragments.contains(address));
    }

    /// A clone is named after just one alias, as in `__libc_free.part.0`, yet shares the fate of its whole function.
    fn adopt_clones<'a>(&self, tables: &[Table<'a>], sites: &mut Sites<'a>, skip: &[&Pattern]) {
        let originals: HashMap<&str, u64> = (sites.iter())
            .flat_map(|(&address, site)| site.symbols.iter().map(move |named| (named, address)))
            .filter(|(named, _)| !named.name.is_clone())
            .map(|(named, address)| (named.name.raw, address))
            .collect();
        for symbol in tables.iter().flat_map(|table| prefilter::containing(*table, &["."])) {
            let Some(raw) = symbol.name().filter(|_| self.is_function(&symbol)) else { continue };
            let Some(original) = names::clone_origin(raw).and_then(|origin| originals.get(origin)) else { continue };
            let (name, original) = (Name::new(raw), &sites[original]);
            let is_skipped = skip.iter().any(|p| name.is_matched_by(p) || p.address == Some(symbol.address));
            if name.suffix.fragment || is_skipped {
                continue;
            }
            let (owner, patterns) = (original.owner.clone(), original.patterns.clone());
            let site = sites.entry(symbol.address).or_default();
            if site.symbols.is_empty() {
                site.symbols.push(Named::new(symbol, name));
            }
            if site.symbols.iter().all(|named| named.name.is_clone()) {
                site.owner = owner;
                site.patterns.extend(patterns);
            }
        }
    }

    fn gather(&self, name: String, sites: &Sites) -> Function {
        let mut all: Vec<&Named> = sites.values().flat_map(|site| &site.symbols).collect();
        all.sort_by_key(|named| named.obscurity());
        let mut listed = HashSet::from([name.as_str()]);
        let aliases = all.iter().map(|named| &*named.name.readable).filter(|alias| listed.insert(alias));
        let (entries, old_versions) = forwarding::entries(self, &name, sites);
        Function {
            aliases: aliases.map(str::to_owned).collect(),
            symbols: sorted_set(all.iter().map(|named| named.name.raw.to_owned())),
            has_async_block: all.iter().any(|named| named.has_async_block),
            per_poll: all.iter().any(|named| named.per_poll || named.name.suffix.resumes),
            patterns: sorted_set(sites.values().flat_map(|site| site.patterns.iter().copied())),
            entries,
            old_versions,
            name,
        }
    }
}

impl Site<'_> {
    /// An IFUNC and its resolver share an address, but are not names for the same code. Puts the most public first.
    fn keep_one_kind(&mut self, indirect: bool) {
        self.symbols.retain(|named| (named.symbol.kind == Kind::Indirect) == indirect);
        self.symbols.sort_by(|left, right| left.obscurity().cmp(&right.obscurity()));
    }

    /// Decides which patterns chose this address, and what it is to be called.
    fn settle(&mut self, address: u64, wanted: &[Wanted], skip: &[&Pattern]) {
        let is_indirect = |named: &Named| named.symbol.kind == Kind::Indirect;
        let is_wanted = |named: &Named| wanted.iter().any(|wanted| named.name.is_matched_by(wanted.pattern));
        self.keep_one_kind(self.symbols.iter().any(|named| is_indirect(named) && is_wanted(named)));

        let name_for = |pattern: &Pattern| match pattern.address {
            Some(asked) => (asked == address).then(|| pattern.name.clone()),
            None => self.symbols.iter().find(|n| n.name.is_matched_by(pattern)).map(|n| n.name.readable.to_string()),
        };
        let matches: Vec<_> = wanted.iter().filter_map(|wanted| Some((wanted, name_for(wanted.pattern)?))).collect();
        if !skip.iter().any(|pattern| name_for(pattern).is_some()) {
            let exact = matches.iter().find(|(wanted, _)| !wanted.pattern.is_glob()).map(|(_, name)| name.clone());
            let most_public = || self.symbols.iter().find(|n| is_wanted(n)).map(|n| n.name.readable.to_string());
            self.owner = exact.or_else(most_public);
        }
        self.patterns = matches.iter().map(|(wanted, _)| wanted.index).collect();
    }
}

impl<'a> Named<'a> {
    fn new(symbol: Symbol<'a>, name: Name<'a>) -> Self {
        Self { symbol, name, per_poll: false, has_async_block: false }
    }

    /// Orders names from the most public to the least: `strchr`, then the weak `index`, then `__GI_strchr`.
    fn obscurity(&self) -> impl Ord + use<'_, 'a> {
        let (Symbol { exported, superseded, local, weak, .. }, name) = (self.symbol, &*self.name.readable);
        let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
        (underscores, !exported, superseded, local, weak, name.len(), name)
    }

    fn is_thunk(&self) -> bool {
        cpp::thunk_target(self.name.raw).is_some()
    }
}

pub(crate) fn sorted_set<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}
