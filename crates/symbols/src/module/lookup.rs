//! A module's symbol tables, and questions about raw names.

use std::collections::{HashMap, HashSet};

use super::Module;
use crate::elf::{Kind, Symbol, Table};

/// How hard to look for symbols. MiniDebugInfo takes milliseconds to inflate, and some distributions put it in every
/// library, so a library's is read only when a pattern names that library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Leaves out a library's MiniDebugInfo.
    Usual,
    Thorough,
}

fn owned(names: &[&str]) -> Vec<String> {
    names.iter().copied().map(str::to_owned).collect()
}

impl Module {
    /// Every function with one of these raw names in the file's own tables, as sorted pairs of an index into `names`
    /// and an address. For an IFUNC that is the address of its resolver.
    pub fn raw_functions(&self, names: &[&str]) -> Vec<(usize, u64)> {
        self.raw_functions.answer(owned(names), || self.find_raw_functions(names))
    }

    fn find_raw_functions(&self, names: &[&str]) -> Vec<(usize, u64)> {
        // Two bytes reject nearly every symbol, the mangled ones above all, before its length is known.
        let bucket = |name: &[u8]| match name {
            [first, second, ..] if *second != b'@' => usize::from(first.wrapping_mul(31) ^ second),
            [first, ..] => usize::from(first.wrapping_mul(31)),
            [] => 0,
        };
        let mut by_bucket: [Vec<usize>; 256] = [const { Vec::new() }; 256];
        for (index, name) in names.iter().enumerate() {
            by_bucket[bucket(name.as_bytes())].push(index);
        }
        let mut found = Vec::new();
        for symbol in self.own_tables().flat_map(Table::symbols) {
            for &index in &by_bucket[bucket(symbol.name_onwards())] {
                if symbol.is_named(names[index]) && self.is_function(&symbol) {
                    found.push((index, symbol.address));
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Those of these functions that other object files could call, so that their compiler could not see every caller.
    pub fn global_functions(&self, addresses: &[u64]) -> HashSet<u64> {
        let wanted: HashSet<u64> = addresses.iter().copied().collect();
        let symbols = self.tables(Effort::Usual).into_iter().flat_map(Table::symbols);
        symbols
            .filter(|symbol| !symbol.local && wanted.contains(&symbol.address))
            .map(|symbol| symbol.address)
            .collect()
    }

    /// Whether this text is in the name of one of its dynamic symbols.
    pub fn mentions(&self, text: &str) -> bool {
        Table::dynsym(self.elf()).is_some_and(|table| memchr::memmem::find(table.strings, text.as_bytes()).is_some())
    }

    /// The addresses of the functions that it exports under these raw names, each with the index of its name.
    pub fn exported(&self, names: &[&str]) -> Vec<(usize, u64)> {
        self.exports.answer(owned(names), || self.find_exported(names))
    }

    fn find_exported(&self, names: &[&str]) -> Vec<(usize, u64)> {
        let wanted: HashMap<_, _> = names.iter().enumerate().map(|(index, &name)| (name, index)).collect();
        let symbols = Table::dynsym(self.elf()).into_iter().flat_map(Table::symbols);
        // The first byte rejects most symbols before their length is known.
        let mut is_initial = [false; 256];
        for initial in names.iter().filter_map(|name| name.bytes().next()) {
            is_initial[usize::from(initial)] = true;
        }
        let may_match =
            |symbol: &Symbol| symbol.name_onwards().first().is_some_and(|&byte| is_initial[usize::from(byte)]);
        let functions = symbols.filter(|symbol| may_match(symbol) && symbol.exported && self.is_function(symbol));
        functions.filter_map(|symbol| Some((*wanted.get(symbol.name()?)?, symbol.address))).collect()
    }

    /// The addresses of the function or variable that it exports under this raw name.
    pub fn exported_extent(&self, name: &str) -> Option<std::ops::Range<u64>> {
        let mut symbols = Table::dynsym(self.elf()).into_iter().flat_map(Table::symbols);
        let is_named =
            |symbol: &Symbol| symbol.name_onwards().starts_with(name.as_bytes()) && symbol.name() == Some(name);
        let symbol = symbols.find(|symbol| symbol.exported && is_named(symbol))?;
        Some(symbol.address..symbol.address.saturating_add(symbol.size))
    }

    /// The name and address of each defined symbol in the file's own tables that has `text` in its name.
    pub fn labels_containing(&self, text: &str) -> Vec<(&str, u64)> {
        let promising =
            self.own_tables().filter(|table| memchr::memmem::find(table.strings, text.as_bytes()).is_some());
        let named = promising.flat_map(Table::symbols).filter_map(|symbol| Some((symbol.name()?, symbol.address)));
        named.filter(|(name, _)| name.contains(text)).collect()
    }

    /// Whether neither it nor a separate debug file has a full symbol table.
    pub fn is_stripped(&self) -> bool {
        Table::symtab(self.elf()).or_else(|| Table::symtab(self.files.debug_file()?)).is_none()
    }

    /// Every symbol table, `.dynsym` first.
    pub(crate) fn tables(&self, effort: Effort) -> Vec<Table<'_>> {
        let mut tables: Vec<_> = self.own_tables().collect();
        tables.extend(self.files.debug_file().and_then(Table::symtab));
        let is_program = self.soname.is_none() && self.elf().interpreter().is_some();
        if (effort == Effort::Thorough || is_program) && self.is_stripped() {
            tables.extend(self.files.mini_debug_info().and_then(Table::symtab));
        }
        tables
    }

    /// The function symbols of the usual tables.
    pub(crate) fn function_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let symbols = self.tables(Effort::Usual).into_iter().flat_map(Table::symbols);
        symbols.filter(|symbol| self.is_function(symbol))
    }

    fn own_tables(&self) -> impl Iterator<Item = Table<'_>> {
        Table::dynsym(self.elf()).into_iter().chain(Table::symtab(self.elf()))
    }

    /// mold gives PLT stubs symbols, but a stub is no function of this module.
    #[inline]
    pub(crate) fn is_function(&self, symbol: &Symbol) -> bool {
        matches!(symbol.kind, Kind::Function | Kind::Indirect | Kind::Label)
            && self.code_at(symbol.address).is_some()
            && !self.is_stub(symbol.address)
    }
}
