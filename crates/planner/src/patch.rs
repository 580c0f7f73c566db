//! What hooking one function changes, and the code that stands in for what is overwritten.

use std::ops::Range;

use slowcall_protocol::plan::Cell;

/// Where an edit leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aim {
    /// It is complete as it stands.
    #[allow(dead_code, reason = "only a CPU with short jumps has such edits")]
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
    /// A longer one, for when there is no memory within this one's reach.
    pub far: Option<Box<Patch>>,
}

impl Patch {
    /// The bytes that no other patch may change or copy.
    pub fn footprint(&self) -> impl Iterator<Item = Range<u64>> {
        let end = self.far.as_ref().map_or(self.end, |far| far.end.max(self.end));
        self.edits.iter().rev().skip(1).map(Edit::range).chain(std::iter::once(self.entry..end))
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
