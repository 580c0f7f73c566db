//! What can be told about a function besides how to patch it.

use std::collections::BTreeSet;

/// The ways out of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Callees {
    /// The targets of direct calls.
    pub calls: BTreeSet<u64>,
    /// The targets of jumps to other code: tail calls, and blocks that the compiler moved away.
    pub jumps: BTreeSet<u64>,
    /// The addresses of the pointers that it calls through, once for each call.
    pub slots: Vec<u64>,
    /// How many of its calls have a target that is worked out at run time.
    pub indirect: u64,
    /// The addresses of its jumps through a pointer that are no `switch`. Where its frame is gone, they are tail calls.
    pub indirect_jumps: Vec<u64>,
}

/// An instruction that seems to read or replace the return address. With neither offset, it takes it from a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotUse {
    /// Where it is.
    pub address: u64,
    /// How far the stack pointer is from the return address there, if that is known.
    pub stack_offset: Option<i64>,
    /// The same for the frame pointer.
    pub frame_offset: Option<i64>,
}

/// Where one byte was when the function was entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// In the integer argument with this index, which counts on through the stack. The second number is which byte.
    Integer(u8, u8),
    /// Likewise, in a floating-point register.
    Float(u8, u8),
}

/// What an instruction, or the code after a call, does with the result's register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Reads,
    Overwrites,
    Keeps,
}

/// What a function's callers do with its result.
pub(crate) struct Callers {
    pub use_result: bool,
    /// It is reached only through pointers, so its compiler could not see who uses the result.
    pub are_all_indirect: bool,
    /// The entries of those that return with the result untouched.
    pub pass_result_on: Vec<u64>,
}
