//! Loads and stores.

use super::{Instruction, Register};

/// A plain load or store of one register or two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Otherwise it stores.
    pub is_load: bool,
    /// Each register in the order of memory. `None` is the one that reads as zero.
    pub registers: [Option<Register>; 2],
    /// How many of those it has.
    pub count: usize,
    /// The bytes for each.
    pub size: usize,
    /// The register that has the address.
    pub base: Register,
    /// What is added to that for the access, unless another register says.
    pub offset: Option<i64>,
    /// What is added to it for good.
    pub step: i64,
}

impl Instruction {
    /// Whether it is in the class of loads and stores.
    pub fn touches_memory(self) -> bool {
        self.matches(0x0a00_0000, 0x0800_0000)
    }

    /// Whether it is `ldxr` or one of its kin.
    pub fn is_load_exclusive(self) -> bool {
        self.is_exclusive() && self.bit(22)
    }

    /// Whether it is `stxr` or one of its kin.
    pub fn is_store_exclusive(self) -> bool {
        self.is_exclusive() && !self.bit(22)
    }

    fn is_exclusive(self) -> bool {
        // Without the top bit, the form for pairs is `casp`.
        self.matches(0x3f80_0000, 0x0800_0000) && (self.bit(31) || !self.bit(21))
    }

    /// `None` for any other kind, such as an atomic one or a prefetch.
    pub fn access(self) -> Option<Access> {
        match self.field(27, 3) {
            0b101 if !self.bit(25) => self.access_to_pair(),
            0b111 if !self.bit(25) => self.access_to_one(),
            _ => None,
        }
    }

    fn transferred(self, lowest: u32) -> Option<Register> {
        if self.bit(26) { Some(self.vector(lowest)) } else { self.general(lowest) }
    }

    fn access_to_pair(self) -> Option<Access> {
        let size = match (self.bit(26), self.field(30, 2)) {
            (true, scale @ 0..=2) => 4 << scale,
            (false, 0) => 4,
            (false, 1) if self.bit(22) => 4,
            (false, 2) => 8,
            _ => return None,
        };
        let amount = self.signed_field(15, 7) * size as i64;
        let (offset, step) = indexed(self.field(23, 2), amount);
        let registers = [self.transferred(0), self.transferred(10)];
        let base = self.general_or_stack(5);
        Some(Access { is_load: self.bit(22), registers, count: 2, size, base, offset: Some(offset), step })
    }

    fn access_to_one(self) -> Option<Access> {
        let (size, is_load) = match (self.bit(26), self.field(30, 2), self.field(22, 2)) {
            (true, 0, 2..) => (16, self.bit(22)),
            (true, _, 2..) | (false, 3, 2..) => return None,
            (_, scale, operation) => (1 << scale, operation != 0),
        };
        let (offset, step) = match (self.bit(24), self.bit(21), self.field(10, 2)) {
            (true, ..) => (Some(i64::from(self.field(10, 12)) * size as i64), 0),
            (false, false, mode) => {
                let (offset, step) = indexed(mode, self.signed_field(12, 9));
                (Some(offset), step)
            }
            (false, true, 0b10) => (None, 0),
            (false, true, _) => return None,
        };
        let registers = [self.transferred(0), None];
        Some(Access { is_load, registers, count: 1, size, base: self.general_or_stack(5), offset, step })
    }
}

/// The offset and the step of an addressing mode.
fn indexed(mode: u32, amount: i64) -> (i64, i64) {
    match mode {
        0b01 => (0, amount),
        0b11 => (amount, amount),
        _ => (amount, 0),
    }
}
