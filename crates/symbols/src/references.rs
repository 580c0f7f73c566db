//! What a function's x86-64 code refers to, seen through the PLT and the GOT.
//!
//! Nothing is decoded: every byte that could start a relative operand is tried. The result is thus a superset, and is
//! fit only for asking about particular addresses, which four arbitrary bytes practically never hit.

use std::collections::HashMap;

use object::LittleEndian;
use object::elf::{self, Rela64};
use object::read::elf::SectionHeader;

use crate::elf::{LE, records};
use crate::module::{Module, range_at};
use crate::table::Table;

pub(crate) const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const JUMP_THROUGH_SLOT: &[u8] = &[0xff, 0x25];
const BND_PREFIX: &[u8] = &[0xf2];
/// `mov $index, %r11d`, with which mold's stubs tell the loader their symbol.
const LOAD_INDEX: &[u8] = &[0x41, 0xbb];
/// `mov slot(%rip), %r11`, with which a stub starts that jumps through a retpoline.
const LOAD_SLOT: &[u8] = &[0x4c, 0x8b, 0x1d];

/// What code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// Something in the same module.
    Address(u64),
    /// The symbol with this raw name in another.
    Import(&'a str),
}

/// A slot that the loader fills in: with a dynamic symbol's address, or if `symbol` is 0 with `addend`.
pub(crate) struct Pointer {
    slot: u64,
    symbol: usize,
    addend: u64,
}

impl Module {
    /// The targets of the function that starts at `address`. A `size` of 0 means that it is not known.
    pub(crate) fn references(&self, address: u64, size: u64) -> Vec<Target<'_>> {
        let to_next_start = || range_at(self.function_ranges(), address).map_or(0, |range| range.end - address);
        let code = self.elf.bytes_at(address, if size > 0 { size } else { to_next_start() }).unwrap_or_default();
        let dynsym = Table::dynsym(&self.elf);
        let mut targets = Vec::new();
        if let [.., SHORT_JUMP, distance] = *code {
            let end = address + code.len() as u64;
            targets.push(Target::Address(end.wrapping_add_signed((distance as i8).into())));
        }
        for (offset, window) in code.windows(5).enumerate() {
            let is_rip_relative = window[0] & 0xc7 == 0x05;
            if !(is_rip_relative || matches!(window[0], CALL | JUMP)) {
                continue;
            }
            let Some(target) = relative(address + offset as u64 + 1, &window[1..]) else { continue };
            targets.push(Target::Address(target));
            let slot = if self.code_at(target).is_some() { self.slot_of_stub(target) } else { Some(target) };
            targets.extend(slot.and_then(|slot| self.read_slot(slot, dynsym.as_ref())));
        }
        targets
    }

    /// Where a direct call of `address` leads, which is elsewhere if that is a PLT stub.
    pub fn call_target(&self, address: u64) -> Option<Target<'_>> {
        let is_named = || self.symbol_at(address).is_some();
        match self.slot_of_stub(address) {
            Some(slot) if !is_named() => self.slot_target(slot),
            _ => Some(Target::Address(address)),
        }
    }

    /// Where a call through the pointer at `slot` leads, if that is the loader's to fill in and not a variable.
    pub fn slot_target(&self, slot: u64) -> Option<Target<'_>> {
        let holds_slot =
            |name| self.elf.section(name).is_some_and(|got| slot.wrapping_sub(got.sh_addr(LE)) < got.sh_size(LE));
        [".got", ".got.plt"]
            .into_iter()
            .any(holds_slot)
            .then(|| self.read_slot(slot, Table::dynsym(&self.elf).as_ref()))?
    }

    /// The raw name that the loader looks up for a PLT stub or a GOT slot. A module that comes earlier may define it too.
    pub fn interposable_name(&self, stub_or_slot: u64) -> Option<&str> {
        let slot = if self.is_stub(stub_or_slot) { self.slot_of_stub(stub_or_slot)? } else { stub_or_slot };
        let pointers = self.pointers();
        let index = pointers.binary_search_by_key(&slot, |pointer| pointer.slot).ok()?;
        Table::dynsym(&self.elf)?.name(pointers[index].symbol)
    }

    /// The addresses of the functions that it exports under these raw names, each with the index of its name.
    pub fn exported(&self, names: &[&str]) -> Vec<(usize, u64)> {
        let wanted: HashMap<_, _> = names.iter().enumerate().map(|(index, &name)| (name, index)).collect();
        let symbols = Table::dynsym(&self.elf).into_iter().flat_map(Table::symbols);
        let functions = symbols.filter(|symbol| symbol.exported && self.is_function(symbol));
        functions.filter_map(|symbol| Some((*wanted.get(symbol.name()?)?, symbol.address))).collect()
    }

    fn slot_of_stub(&self, stub: u64) -> Option<u64> {
        let code = self.elf.bytes_from(stub)?;
        let body = code.strip_prefix(ENDBR64).unwrap_or(code);
        let jump = body.strip_prefix(LOAD_INDEX).and_then(|rest| rest.get(size_of::<u32>()..)).unwrap_or(body);
        let jump = jump.strip_prefix(BND_PREFIX).unwrap_or(jump);
        let loaded = || body.strip_prefix(LOAD_SLOT).filter(|_| self.is_stub(stub));
        let operand = jump.strip_prefix(JUMP_THROUGH_SLOT).or_else(loaded)?;
        relative(stub + (code.len() - operand.len()) as u64, operand)
    }

    fn read_slot<'a>(&self, slot: u64, dynsym: Option<&Table<'a>>) -> Option<Target<'a>> {
        let pointers = self.pointers();
        let Ok(index) = pointers.binary_search_by_key(&slot, |pointer| pointer.slot) else {
            return Some(Target::Address(u64::from_le_bytes(*self.elf.bytes_from(slot)?.first_chunk()?)));
        };
        match pointers[index] {
            Pointer { symbol: 0, addend, .. } => Some(Target::Address(addend)),
            Pointer { symbol, .. } => match dynsym?.symbol(symbol) {
                Some(defined) => Some(Target::Address(defined.address)),
                None => dynsym?.name(symbol).map(Target::Import),
            },
        }
    }

    fn pointers(&self) -> &[Pointer] {
        self.pointers.get_or_init(|| {
            let tables = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)];
            let tables = tables.into_iter().filter_map(|(address, size)| self.elf.dynamic_table(address, size));
            let mut pointers: Vec<_> = (tables.flat_map(records::<Rela64<LittleEndian>>))
                .map(|relocation| Pointer {
                    slot: relocation.r_offset.get(LE),
                    symbol: relocation.r_sym(LE, false) as usize,
                    addend: relocation.r_addend.get(LE) as u64,
                })
                .collect();
            pointers.sort_by_key(|pointer| pointer.slot);
            pointers
        })
    }
}

/// Where the 32-bit displacement that is stored at `address`, and ends its instruction, points.
fn relative(address: u64, operand: &[u8]) -> Option<u64> {
    address.checked_add(4)?.checked_add_signed(i32::from_le_bytes(*operand.first_chunk()?).into())
}
