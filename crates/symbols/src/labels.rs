//! Symbols of any kind by a part of their raw names, for recognising what made a module.

use crate::module::Module;
use crate::table::Table;

impl Module {
    /// The name and address of each defined symbol in the file's own tables that has `text` in its name.
    pub fn labels_containing(&self, text: &str) -> Vec<(&str, u64)> {
        let tables = Table::dynsym(&self.elf).into_iter().chain(Table::symtab(&self.elf));
        let promising = tables.filter(|table| memchr::memmem::find(table.strings, text.as_bytes()).is_some());
        let named = promising.flat_map(Table::symbols).filter_map(|symbol| Some((symbol.name()?, symbol.address)));
        named.filter(|(name, _)| name.contains(text)).collect()
    }
}
