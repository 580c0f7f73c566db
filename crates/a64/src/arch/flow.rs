//! Where execution goes after an instruction.

use super::{Instruction, LEN, Register};

/// Distances are in bytes from the instruction itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next one.
    Next,
    /// `b`.
    Jump(i64),
    /// `b.cond`, `cbz`, `tbz` and their kin.
    Conditional(i64),
    /// `bl`.
    Call(i64),
    /// `br`, with or without authentication.
    IndirectJump(Register),
    /// `blr`, likewise.
    IndirectCall(Register),
    /// `ret`, likewise.
    Return,
    /// `brk`, `hlt` and `udf`.
    Trap,
}

impl Instruction {
    /// The lowest bit and the width of a direct branch's distance.
    fn distance_field(self) -> Option<(u32, u32)> {
        match () {
            () if self.matches(0x7c00_0000, 0x1400_0000) => Some((0, 26)),
            () if self.matches(0xff00_0000, 0x5400_0000) || self.matches(0x7e00_0000, 0x3400_0000) => Some((5, 19)),
            () if self.matches(0x7e00_0000, 0x3600_0000) => Some((5, 14)),
            // Armv9.6's branches that compare two values.
            () if self.matches(0x7e00_0000, 0x7400_0000) => Some((5, 9)),
            () => None,
        }
    }

    /// How far a direct branch leads.
    pub fn distance(self) -> Option<i64> {
        self.distance_field().map(|(lowest, width)| self.signed_field(lowest, width) * LEN.cast_signed())
    }

    /// The same direct branch over another distance, if it can reach that far.
    pub fn with_distance(self, distance: i64) -> Option<Self> {
        let (lowest, width) = self.distance_field()?;
        let mask = ((1 << width) - 1) << lowest;
        let changed = Self(self.0 & !mask | ((distance / LEN.cast_signed()) as u32) << lowest & mask);
        (changed.distance() == Some(distance)).then_some(changed)
    }

    /// Where execution goes on.
    pub fn flow(self) -> Flow {
        match self.distance() {
            Some(distance) if self.matches(0xfc00_0000, 0x1400_0000) => Flow::Jump(distance),
            Some(distance) if self.matches(0xfc00_0000, 0x9400_0000) => Flow::Call(distance),
            Some(distance) => Flow::Conditional(distance),
            None if self.matches(0xfeff_f000, 0xd61f_0000) => Flow::IndirectJump(self.general_or_stack(5)),
            None if self.matches(0xfeff_f000, 0xd63f_0000) => Flow::IndirectCall(self.general_or_stack(5)),
            // The second are Armv9.5's returns that authenticate with the address at which they signed.
            None if self.matches(0xffff_f000, 0xd65f_0000) || self.matches(0xffc0_001f, 0x5500_001f) => Flow::Return,
            None if self.0 >> 16 == 0 => Flow::Trap,
            None if self.matches(0xffe0_001f, 0xd420_0000) || self.matches(0xffe0_001f, 0xd440_0000) => Flow::Trap,
            None => Flow::Next,
        }
    }

    /// Whether the next instruction can run after it.
    pub fn falls_through(self) -> bool {
        !matches!(self.flow(), Flow::Jump(_) | Flow::IndirectJump(_) | Flow::Return | Flow::Trap)
    }

    /// Whether it calls.
    pub fn is_call(self) -> bool {
        matches!(self.flow(), Flow::Call(_) | Flow::IndirectCall(_))
    }

    /// Whether it is a `bti`.
    pub fn is_landing_pad(self) -> bool {
        self.matches(0xffff_ff3f, 0xd503_241f)
    }

    /// For `paciasp` or `pacibsp`, which are landing pads too, the instruction that undoes it.
    pub fn authentication(self) -> Option<Self> {
        const AUTHENTICATES: u32 = 0x80;
        self.matches(0xffff_ffbf, 0xd503_233f).then_some(Self(self.0 | AUTHENTICATES))
    }

    /// Whether it signs or checks the return address together with its own address, as Armv9.5 can.
    pub fn binds_own_address(self) -> bool {
        const PACM: u32 = 0xd503_24ff;
        self.0 == PACM
            || self.matches(0xffff_dbff, 0xdac1_83fe)
            || self.matches(0xffc0_001f, 0xf380_001f)
            || self.matches(0xffc0_001f, 0x5500_001f)
    }

    /// Whether it takes the signature off the return address, so that a program can use that as a value.
    pub fn strips_return_address(self) -> bool {
        const XPACLRI: u32 = 0xd503_20ff;
        const XPACI_X30: u32 = 0xdac1_43fe;
        [XPACLRI, XPACI_X30].contains(&self.0)
    }

    /// `b`, to itself.
    pub const JUMP: Self = Self(0x1400_0000);

    /// `br`.
    pub fn jump_to(register: Register) -> Self {
        Self(0xd61f_0000 | register.bits() << 5)
    }

    /// `ret` to a register, which unlike `br` needs no landing pad.
    pub fn return_to(register: Register) -> Self {
        Self(0xd65f_0000 | register.bits() << 5)
    }

    /// For a `blr`, the `br` that leads to the same place.
    pub fn without_link(self) -> Self {
        Self(self.0 & !(1 << 21))
    }
}
