//! What hooking one function changes, and the code that stands in for what is overwritten.

use std::ops::Range;

use slowcall_protocol::plan::Cell;

/// Where an edit's closing displacement leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aim {
    /// It has none.
    Nowhere,
    Thunk,
    Body(usize),
}

pub(crate) struct Edit {
    pub address: u64,
    pub replacement: Vec<u8>,
    pub aim: Aim,
}

impl Edit {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.replacement.len() as u64
    }
}

pub(crate) struct Patch {
    pub entry: u64,
    pub body: Body,
    pub cell: Option<Cell>,
    /// In the order they are applied, so the entry's is last.
    pub edits: Vec<Edit>,
    pub replaces_one_instruction: bool,
    /// The end of what is copied or overwritten at the entry.
    pub end: u64,
}

impl Patch {
    /// The bytes that no other patch may change or copy.
    pub fn footprint(&self) -> impl Iterator<Item = Range<u64>> {
        self.edits.iter().rev().skip(1).map(Edit::range).chain(std::iter::once(self.entry..self.end))
    }
}

/// A field that is filled in once the body has an address.
pub(crate) struct Fixup {
    pub offset: usize,
    pub span: u8,
    pub target: u64,
}

/// The displaced instructions, rewritten to run elsewhere.
#[derive(Default)]
pub(crate) struct Body {
    pub code: Vec<u8>,
    pub fixups: Vec<Fixup>,
    /// The address of each displaced instruction, and the offset of its copy.
    pub moves: Vec<(u64, usize)>,
    /// The offset of the jump back to the function, if it ends with one.
    pub resumes_at: Option<usize>,
}
