//! The registers that an instruction may write, and those that it is sure to read.

use core::ops::BitOr;

use super::{Flow, Instruction, Register, Relative};

/// Some registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(u128);

impl RegisterSet {
    const NONE: Self = Self(0);
    const ALL: Self = Self(u128::MAX);

    /// Whether it has this one.
    pub fn contains(self, register: Register) -> bool {
        self.0.checked_shr(register.0.into()).is_some_and(|rest| rest & 1 != 0)
    }

    /// Whether it has this one and no other.
    pub fn is_only(self, register: Register) -> bool {
        self == Self::NONE | register
    }
}

impl<R: Into<Option<Register>>> BitOr<R> for RegisterSet {
    type Output = Self;

    fn bitor(self, register: R) -> Self {
        Self(self.0 | register.into().map_or(0, bit_of))
    }
}

fn bit_of(register: Register) -> u128 {
    1 << register.0
}

impl Instruction {
    /// Every register that it may change. What a callee changes is no part of that.
    pub fn written(self) -> RegisterSet {
        self.effects().0
    }

    /// Registers whose values it certainly uses.
    pub fn read(self) -> RegisterSet {
        self.effects().1
    }

    /// Whether any field that can hold a register has this one's number. Unlike [`Self::written`] it is never "all".
    pub fn may_name(self, register: Register) -> bool {
        [0, 5, 10, 16].into_iter().any(|lowest| self.field(lowest, 5) == register.bits())
    }

    /// Whether it is arithmetic or logic that sets the condition flags too.
    pub fn sets_flags(self) -> bool {
        const ADDS: [(u32, u32); 3] =
            [(0x3f80_0000, 0x3100_0000), (0x3f00_0000, 0x2b00_0000), (0x3fe0_0000, 0x3a00_0000)];
        const ANDS: [(u32, u32); 2] = [(0x7f80_0000, 0x7200_0000), (0x7f00_0000, 0x6a00_0000)];
        ADDS.into_iter().chain(ANDS).any(|(mask, pattern)| self.matches(mask, pattern))
    }

    fn effects(self) -> (RegisterSet, RegisterSet) {
        const NONE: RegisterSet = RegisterSet::NONE;
        match self.relative(0) {
            Some(Relative::Address { register, .. } | Relative::Literal { register, .. }) => (NONE | register, NONE),
            Some(Relative::Nothing) => (NONE, NONE),
            None => match self.field(25, 4) {
                0b1000 | 0b1001 => self.effects_with_immediate(),
                0b1010 | 0b1011 => self.effects_of_control(),
                0b0101 | 0b1101 => self.effects_of_registers(),
                0b0111 | 0b1111 => self.effects_of_vectors(),
                _ => self.effects_on_memory().unwrap_or((RegisterSet::ALL, NONE)),
            },
        }
    }

    fn effects_with_immediate(self) -> (RegisterSet, RegisterSet) {
        let none = RegisterSet::NONE;
        match self.field(23, 3) {
            // Adding, and logic.
            0b010 | 0b011 if !self.bit(29) => (none | self.general_or_stack(0), none | self.general_or_stack(5)),
            0b010 | 0b011 => (none | self.general(0), none | self.general_or_stack(5)),
            0b100 if self.field(29, 2) != 0b11 => (none | self.general_or_stack(0), none | self.general(5)),
            // A wide constant.
            0b101 => (none | self.general(0), none),
            _ => (none | self.general(0), none | self.general(5)),
        }
    }

    fn effects_of_control(self) -> (RegisterSet, RegisterSet) {
        let none = RegisterSet::NONE;
        let is_hint_or_barrier = self.matches(0xffff_e01f, 0xd503_201f);
        let reads_system_register = self.matches(0xfff0_0000, 0xd530_0000);
        match self.flow() {
            Flow::Call(_) => (none | Register::LINK, none),
            Flow::IndirectCall(register) => (none | Register::LINK, none | register),
            Flow::IndirectJump(register) => (none, none | register),
            Flow::Conditional(_) if self.bit(29) => (none, none | self.general(0)),
            Flow::Next if self == Self::SYSTEM_CALL => (none | Register::X0, none),
            Flow::Next if reads_system_register => (none | self.general(0), none),
            // A few hints sign or check x17.
            Flow::Next if self.matches(0xffff_ff3f, 0xd503_211f) => (none | Register::X17, none),
            Flow::Next if !is_hint_or_barrier => (RegisterSet::ALL, none),
            _ => (none, none),
        }
    }

    fn effects_of_registers(self) -> (RegisterSet, RegisterSet) {
        let none = RegisterSet::NONE;
        let [first, second] = [self.general(5), self.general(16)];
        match self.field(21, 8) {
            // Adding an extended register.
            0b0101_1001 if !self.bit(29) => (none | self.general_or_stack(0), none | first | second),
            // A conditional comparison, whose second operand may be a constant.
            0b1101_0010 => (none, none | first),
            // One operand or two. Those of memory tagging can write the stack pointer.
            0b1101_0110 => (none | self.general_or_stack(0), none | first | second.filter(|_| !self.bit(30))),
            _ => (none | self.general(0), none | first | second),
        }
    }

    fn effects_of_vectors(self) -> (RegisterSet, RegisterSet) {
        let none = RegisterSet::NONE;
        if !self.matches(0x5f00_0000, 0x1e00_0000) {
            let moves_to_general = self.matches(0xbfe0_ec00, 0x0e00_2c00);
            return (if moves_to_general { none | self.general(0) } else { none | self.vector(0) }, none);
        }
        let is_conversion = !self.bit(21) || self.field(10, 6) == 0;
        match (self.field(10, 4), self.field(16, 3)) {
            (_, 0b010 | 0b011 | 0b111) if is_conversion => (none | self.vector(0), none | self.general(5)),
            _ if is_conversion => (none | self.general(0), none | self.vector(5)),
            // Comparisons.
            (0b1000 | 0b0001 | 0b0101 | 0b1001 | 0b1101, _) => (none, none | self.vector(5)),
            // A constant, and one operand.
            (0b0100 | 0b1100, _) => (none | self.vector(0), none),
            (0b0000, _) => (none | self.vector(0), none | self.vector(5)),
            _ => (none | self.vector(0), none | self.vector(5) | self.vector(16)),
        }
    }

    fn effects_on_memory(self) -> Option<(RegisterSet, RegisterSet)> {
        let none = RegisterSet::NONE;
        let base = self.general_or_stack(5);
        if self.is_load_exclusive() {
            return Some((none | self.general(0) | self.general(10), none | base));
        }
        if self.is_store_exclusive() {
            return Some((none | self.general(16), none | base | self.general(0)));
        }
        // `ldar` and `stlr`.
        if self.matches(0x3fa0_0000, 0x0880_0000) {
            return Some((none | self.general(0).filter(|_| self.bit(22)), none | base));
        }
        let access = self.access()?;
        let [first, second] = access.registers;
        let stepped = none | Some(base).filter(|_| access.step != 0);
        Some(if access.is_load {
            (stepped | first | second, none | base)
        } else {
            (stepped, none | base | first | second)
        })
    }
}
