//! The instructions that find data by their own address.

use super::{Instruction, LEN, Register};

const PAGE: u64 = 4096;

/// The address that `adrp` counts from or gives, which has the same size whatever the kernel's pages.
pub fn page_of(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// What such an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relative {
    /// `adr` or `adrp`.
    Address {
        /// Where the address goes.
        register: Register,
        /// The address.
        target: u64,
    },
    /// A load of a literal.
    Literal {
        /// Where the value goes.
        register: Register,
        /// Where it comes from.
        target: u64,
        /// The same load from the address in x0. [`Instruction::with_base`] changes that.
        load: Instruction,
    },
    /// A prefetch, or one whose result is thrown away.
    Nothing,
}

impl Instruction {
    /// What it does at `address`, if it is such an instruction.
    pub fn relative(self, address: u64) -> Option<Relative> {
        if self.matches(0x1f00_0000, 0x1000_0000) {
            let count = self.signed_field(5, 19) << 2 | i64::from(self.field(29, 2));
            let target = if self.bit(31) {
                page_of(address).wrapping_add_signed(count * PAGE.cast_signed())
            } else {
                address.wrapping_add_signed(count)
            };
            return Some(self.general(0).map_or(Relative::Nothing, |register| Relative::Address { register, target }));
        }
        if !self.matches(0x3b00_0000, 0x1800_0000) {
            return None;
        }
        let (register, load) = match (self.bit(26), self.field(30, 2)) {
            (false, 0) => (self.general(0), 0xb940_0000),
            (false, 1) => (self.general(0), 0xf940_0000),
            (false, 2) => (self.general(0), 0xb980_0000),
            (true, 0) => (Some(self.vector(0)), 0xbd40_0000),
            (true, 1) => (Some(self.vector(0)), 0xfd40_0000),
            (true, 2) => (Some(self.vector(0)), 0x3dc0_0000),
            (false, _) => (None, 0),
            (true, _) => return None,
        };
        let target = address.wrapping_add_signed(self.signed_field(5, 19) * LEN.cast_signed());
        let literal = |register: Register| Relative::Literal { register, target, load: Self(load | register.bits()) };
        Some(register.map_or(Relative::Nothing, literal))
    }

    /// The same load or store, from the address in another register.
    pub fn with_base(self, base: Register) -> Self {
        Self(self.0 & !(31 << 5) | base.bits() << 5)
    }

    /// `adrp` and `add`, which put an address in `register` once their fields are filled in.
    pub fn address_into(register: Register) -> [Self; 2] {
        [Self(0x9000_0000 | register.bits()), Self(0x9100_0000 | register.bits() << 5 | register.bits())]
    }

    /// `ldr` of the word that is so many bytes after the instruction.
    pub fn load_literal(register: Register, distance: u32) -> Self {
        Self(0x5800_0000 | (distance / LEN as u32) << 5 | register.bits())
    }
}
