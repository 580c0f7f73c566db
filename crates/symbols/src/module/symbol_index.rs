//! A module's symbols in the order of their addresses. Samples ask about thousands of addresses, and a large program
//! has a hundred thousand symbols.

use super::{Effort, Module};
use crate::elf::Symbol;

pub(super) struct Indexed {
    address: u64,
    /// The last byte that it or any earlier symbol covers.
    reach: u64,
    /// Its table among the usual ones, and its index there.
    position: (u32, u32),
}

impl Module {
    /// The symbols of the usual tables that cover `address`, in the order of those tables.
    pub(crate) fn symbols_covering(&self, address: u64) -> impl Iterator<Item = Symbol<'_>> {
        let index = self.symbol_index.get_or_init(|| self.index_symbols());
        let up_to = &index[..index.partition_point(|indexed| indexed.address <= address)];
        let near = up_to.iter().rev().take_while(|indexed| indexed.reach >= address);
        let mut positions: Vec<_> = near.map(|indexed| indexed.position).collect();
        positions.sort_unstable();
        let tables = self.tables(Effort::Usual);
        let symbol = move |(table, index): (u32, u32)| tables.get(table as usize)?.symbol(index as usize);
        positions.into_iter().filter_map(symbol).filter(move |symbol| symbol.covers(address))
    }

    fn index_symbols(&self) -> Vec<Indexed> {
        let mut all = Vec::new();
        for (number, table) in (0..).zip(self.tables(Effort::Usual)) {
            all.extend(table.numbered_symbols().map(|(index, symbol)| Indexed {
                address: symbol.address,
                reach: symbol.address.saturating_add(symbol.size.saturating_sub(1)),
                position: (number, index as u32),
            }));
        }
        all.sort_unstable_by_key(|indexed| indexed.address);
        let mut reach = 0;
        for indexed in &mut all {
            reach = indexed.reach.max(reach);
            indexed.reach = reach;
        }
        all
    }
}
