//! The instructions whose result follows plainly from one register.

use super::{Instruction, Register};

/// One that copies a register's low bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// Where to.
    pub to: Register,
    /// Where from.
    pub from: Register,
    /// How many bytes arrive unchanged.
    pub size: usize,
}

impl Instruction {
    /// What it copies, if it is a move, an extension or the masking of a narrow value.
    pub fn moved(self) -> Option<Move> {
        let whole = if self.bit(31) { 8 } else { 4 };
        let general = |from, size| Some(Move { to: self.general(0)?, from: self.general(from)?, size });
        let vector = |size| Some(Move { to: self.vector(0), from: self.vector(5), size });
        let extends = self.matches(0x3fbf_0000, 0x1300_0000);
        let masks = self.matches(0x7fbf_0000, 0x1200_0000) && self.bit(22) == self.bit(31);
        match self.field(10, 6) {
            _ if self.matches(0x7fe0_ffe0, 0x2a00_03e0) => general(16, whole),
            // Compilers mask a `bool` before they store it.
            0 if masks => general(5, 1),
            highest @ (7 | 15 | 31) if extends || masks => general(5, (highest as usize + 1) / 8),
            _ if self.matches(0xffbf_fc00, 0x1e20_4000) => vector(if self.bit(22) { 8 } else { 4 }),
            _ if self.matches(0xbfe0_fc00, 0x0ea0_1c00) && self.field(5, 5) == self.field(16, 5) => vector(8),
            _ => None,
        }
    }

    /// For adding or subtracting a constant from all 64 bits: the destination, the source and the signed constant.
    pub fn added(self) -> Option<(Register, Register, i64)> {
        let amount = i64::from(self.field(10, 12)) << (12 * self.field(22, 1));
        let amount = if self.bit(30) { -amount } else { amount };
        self.matches(0xbf80_0000, 0x9100_0000).then(|| (self.general_or_stack(0), self.general_or_stack(5), amount))
    }

    /// For adding two registers, the destination.
    pub fn sum_of_registers(self) -> Option<Register> {
        self.general(0).filter(|_| self.matches(0xff00_0000, 0x8b00_0000))
    }

    /// For `movz`: the destination and the value.
    pub fn constant(self) -> Option<(Register, u64)> {
        let value = u64::from(self.field(5, 16)) << (16 * self.field(21, 2));
        self.general(0).filter(|_| self.matches(0x7f80_0000, 0x5280_0000)).map(|register| (register, value))
    }
}
