//! The ways in which code is reached.

/// How a place in the code is referred to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A direct jump, conditional or not.
    Jump,
    /// A direct call.
    Call,
    /// A word of a jump table.
    Case,
    /// An operand, a word of data, or bytes that can't be ruled out as a branch. It may be a coincidence.
    Address,
    /// A function that was asked for starts there.
    Entry,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reference {
    /// The instruction that refers, or `to` again where there is none.
    pub from: u64,
    pub to: u64,
    pub kind: Kind,
}
