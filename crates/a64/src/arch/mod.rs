//! One file for each question about an instruction.

mod access;
mod addresses;
mod effects;
mod flow;
mod relative;
mod values;

pub use access::Access;
pub use addresses::{Addresses, Content};
pub use effects::RegisterSet;
pub use flow::Flow;
pub use relative::{Relative, page_of};
pub use values::Move;

/// The length of every instruction.
pub const LEN: u64 = 4;

/// Where a hook on a function that can block notes the function's entry, its caller's frame pointer and its return
/// address: so many bytes below the stack pointer. `/proc` tells no register of a blocked thread but that pointer.
pub const CALLER_NOTED_BELOW: u64 = 512;

/// A register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u16);

impl Register {
    /// The first argument and the result.
    pub const X0: Self = Self(0);
    /// A system call's number.
    pub const X8: Self = Self(8);
    /// The first of the two that a linker's veneer may change on the way into any function.
    pub const X16: Self = Self(16);
    /// The second.
    pub const X17: Self = Self(17);
    /// x29.
    pub const FRAME_POINTER: Self = Self(29);
    /// x30, which a call leaves its return address in.
    pub const LINK: Self = Self(30);
    /// It shares its number with the register that reads as zero.
    pub const STACK_POINTER: Self = Self(31);
    /// The first floating-point argument and result.
    pub const V0: Self = Self(64);

    fn bits(self) -> u32 {
        u32::from(self.0) & 31
    }
}

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction(pub u32);

impl Instruction {
    /// `nop`.
    pub const NOP: Self = Self(0xd503_201f);
    /// `svc #0`.
    pub const SYSTEM_CALL: Self = Self(0xd400_0001);

    /// The first in these bytes.
    pub fn first(bytes: &[u8]) -> Option<Self> {
        Some(Self(u32::from_le_bytes(*bytes.first_chunk()?)))
    }

    /// Each in these bytes, which are at `start`, with its address.
    pub fn all(start: u64, bytes: &[u8]) -> impl Iterator<Item = (u64, Self)> + Clone {
        let words = bytes.as_chunks().0.iter().zip(0..);
        words.map(move |(&word, index)| (start.wrapping_add(index * LEN), Self(u32::from_le_bytes(word))))
    }

    fn matches(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    fn signed_field(self, lowest: u32, width: u32) -> i64 {
        i64::from((self.0 << (32 - lowest - width)).cast_signed() >> (32 - width))
    }

    fn bit(self, index: u32) -> bool {
        self.field(index, 1) != 0
    }

    /// The general register in the field at this bit, where 31 is the stack pointer.
    fn general_or_stack(self, lowest: u32) -> Register {
        Register(self.field(lowest, 5) as u16)
    }

    /// The same, where 31 reads as zero and is no register.
    fn general(self, lowest: u32) -> Option<Register> {
        Some(self.general_or_stack(lowest)).filter(|&register| register != Register::STACK_POINTER)
    }

    fn vector(self, lowest: u32) -> Register {
        Register(Register::V0.0 + self.field(lowest, 5) as u16)
    }
}
