//! What a function's code refers to, seen through the PLT and the GOT.

use object::read::elf::SectionHeader;

use super::Module;
use crate::arch::code;
use crate::elf::{LE, Relocations, SlotContent, Table};

/// What code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// Something in the same module.
    Address(u64),
    /// The symbol with this raw name in another.
    Import(&'a str),
}

impl Module {
    /// The targets of the function that starts at `address`. A `size` of 0 means that it is not known.
    ///
    /// Nothing is decoded, so the result is a superset. It is fit only for asking about particular addresses, which
    /// four arbitrary bytes practically never hit.
    pub(crate) fn references(&self, address: u64, size: u64) -> Vec<Target<'_>> {
        let to_next_start = || self.function_range_at(address).map_or(0, |range| range.end - address);
        let size = if size > 0 { size } else { to_next_start() };
        let bytes = self.elf().bytes_at(address, size).unwrap_or_default();
        let dynsym = Table::dynsym(self.elf());
        let mut targets = Vec::from_iter(code::final_short_jump(address, bytes).map(Target::Address));
        for target in code::possible_targets(address, bytes) {
            targets.push(Target::Address(target));
            let slot = if self.code_at(target).is_some() { self.slot_of_stub(target) } else { Some(target) };
            targets.extend(slot.and_then(|slot| self.read_slot(slot, dynsym.as_ref())));
        }
        targets
    }

    /// Where a direct call of `address` leads, which is elsewhere if that is a PLT stub.
    pub fn call_target(&self, address: u64) -> Option<Target<'_>> {
        let is_named = || self.function_symbols().any(|symbol| symbol.covers(address) && symbol.name().is_some());
        match self.slot_of_stub(address) {
            Some(slot) if !is_named() => self.slot_target(slot),
            _ => Some(Target::Address(address)),
        }
    }

    /// Where a call through the pointer at `slot` leads, if that is in the GOT and so not a variable.
    pub fn slot_target(&self, slot: u64) -> Option<Target<'_>> {
        let mut sections = [".got", ".got.plt"].into_iter().filter_map(|name| self.elf().section(name));
        if !sections.any(|got| slot.wrapping_sub(got.sh_addr(LE)) < got.sh_size(LE)) {
            return None;
        }
        self.read_slot(slot, Table::dynsym(self.elf()).as_ref())
    }

    /// The raw name that the loader looks up for a PLT stub or a GOT slot. An earlier module may define it too.
    pub fn interposable_name(&self, stub_or_slot: u64) -> Option<&str> {
        let slot = if self.is_stub(stub_or_slot) { self.slot_of_stub(stub_or_slot)? } else { stub_or_slot };
        let SlotContent::Symbol(index) = self.relocations().content(slot)? else { return None };
        Table::dynsym(self.elf())?.name(index)
    }

    pub(crate) fn slot_of_stub(&self, stub: u64) -> Option<u64> {
        let bytes = self.elf().bytes_from(stub)?;
        code::slot_jumped_through(stub, bytes)
            .or_else(|| code::slot_loaded_by_stub(stub, bytes).filter(|_| self.is_stub(stub)))
    }

    fn read_slot<'a>(&self, slot: u64, dynsym: Option<&Table<'a>>) -> Option<Target<'a>> {
        match self.relocations().content(slot) {
            None => Some(Target::Address(u64::from_le_bytes(*self.elf().bytes_from(slot)?.first_chunk()?))),
            Some(SlotContent::Address(address)) => Some(Target::Address(address)),
            Some(SlotContent::Symbol(index)) => match dynsym?.symbol(index) {
                Some(defined) => Some(Target::Address(defined.address)),
                None => dynsym?.name(index).map(Target::Import),
            },
        }
    }

    fn relocations(&self) -> &Relocations {
        self.relocations.get_or_init(|| Relocations::read(self.elf()))
    }
}
