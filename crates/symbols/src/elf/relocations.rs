//! The pointers that the loader fills in.

use object::LittleEndian;
use object::elf::{self, Rela64};

use super::file::{Elf, LE, records};

/// What the loader writes to a slot.
#[derive(Clone, Copy)]
pub(crate) enum SlotContent {
    /// This address in the same module.
    Address(u64),
    /// The address of the dynamic symbol with this index.
    Symbol(usize),
}

/// A file's dynamic relocations, sorted by the address of their slots.
pub(crate) struct Relocations(Vec<(u64, SlotContent)>);

impl Relocations {
    pub fn read(file: &Elf) -> Self {
        let mut slots = Vec::new();
        for (address, size) in [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)] {
            let table = records::<Rela64<LittleEndian>>(file.dynamic_table(address, size).unwrap_or_default());
            slots.extend(table.iter().map(|relocation| (relocation.r_offset.get(LE), content_of(relocation))));
        }
        slots.sort_by_key(|&(slot, _)| slot);
        Self(slots)
    }

    pub fn content(&self, slot: u64) -> Option<SlotContent> {
        let index = self.0.binary_search_by_key(&slot, |&(slot, _)| slot).ok()?;
        Some(self.0[index].1)
    }
}

/// The relocation's type, which differs by CPU, is not needed to tell these two apart.
fn content_of(relocation: &Rela64<LittleEndian>) -> SlotContent {
    match relocation.r_sym(LE, false) {
        0 => SlotContent::Address(relocation.r_addend.get(LE).cast_unsigned()),
        index => SlotContent::Symbol(index as usize),
    }
}
