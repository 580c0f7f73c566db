//! A plan and the run-time addresses that it is carried out at.

#![forbid(unsafe_code)]

use crate::arch::stubs::{self, THUNK_SIZE};
use slowcall_protocol::plan::{Cell, Edit, OutOfReach, Plan};

const BODY_AT: usize = THUNK_SIZE.next_multiple_of(16);

/// Where one hook's generated code goes, and what its thunk refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The module's load bias.
    pub bias: u64,
    /// The thunk, which the body follows.
    pub code: u64,
    /// Two words: the one that the thunk pushes, and the address of the entry stub.
    pub data: u64,
    /// The plan's cell, or zero if it has none.
    pub cell: u64,
}

impl Placement {
    /// Its fields in order.
    pub fn to_words(self) -> [u64; 4] {
        [self.bias, self.code, self.data, self.cell]
    }

    /// The inverse of [`Placement::to_words`].
    pub fn from_words([bias, code, data, cell]: [u64; 4]) -> Self {
        Self { bias, code, data, cell }
    }

    /// Where a call of the unhooked function starts.
    pub fn start(&self) -> u64 {
        if self.cell == 0 { self.body() } else { stubs::way_into_cell(self.code, self.cell) }
    }

    /// What goes in the cell, if the plan has one.
    pub fn cell_bytes(&self, plan: &Plan) -> Option<[u8; Cell::SIZE]> {
        plan.cell().map(|cell| cell.bytes(self.cell, self.body(), self.bias))
    }

    /// The size of a plan's thunk and body.
    pub fn code_len(plan: &Plan) -> usize {
        (BODY_AT + plan.body_len()).next_multiple_of(16)
    }

    /// The code that behaves as the unhooked function.
    pub fn body(&self) -> u64 {
        self.code + BODY_AT as u64
    }

    /// Fills the start of `out` with the thunk and the body.
    pub fn write_code(&self, plan: &Plan, out: &mut [u8]) -> Result<(), OutOfReach> {
        let (thunk, body) = out.split_at_mut_checked(BODY_AT).ok_or(OutOfReach)?;
        let code = stubs::thunk(self.code, self.data, self.cell)?;
        thunk.iter_mut().zip(code).for_each(|(place, byte)| *place = byte);
        plan.write_body(body, self.body(), self.bias)
    }

    /// See [`Plan::edits`].
    pub fn edits<'a>(
        &self,
        plan: &Plan<'a>,
    ) -> impl DoubleEndedIterator<Item = Result<Edit, OutOfReach>> + Clone + use<'a> {
        plan.edits(self.code, self.body(), self.bias)
    }
}
