//! How to hook one function, as plain bytes that hold no run-time address.
//!
//! A plan is made from a module's file and carried out in the process that loaded it. Numbers are little-endian, and
//! addresses are relative to the module until a load bias is added.
//!
//! ```text
//! header   entry: u64, replaces one instruction: u8, body bytes: u16, fixups: u16, moves: u16, edits: u16,
//!          cells: u16, which is 0 or 1
//! body     the displaced instructions, with blanks for the fixups
//! fixup    offset in the body: u16, span: u8, target: u64
//! move     offset from the entry: u16, offset in the body: u16
//! edit     address: u64, length: u8, aim: u8, span: u8, offset in the body: u16, original: [u8; 15],
//!          replacement: [u8; 15]
//! cell     origin: u64, onward: u16, detour: u16, code: [u8; 40]
//! far      another plan or nothing, for when there is no memory as near to the function as this one needs
//! ```
//!
//! A *span* says how an address is put into the code. [`field`](crate::field) has its values.

#![forbid(unsafe_code)]

use core::ops::Deref;

pub use crate::field::OutOfReach;
use crate::field::{self, put};

/// The longest edit, which is the longest instruction.
pub const MAX_EDIT_LEN: usize = 15;

/// Where a body that branches to its own thunk finds that: so many bytes before its start.
pub const THUNK_ROOM: usize = 32;

/// The edit's replacement is complete as it stands.
pub const AIM_NOWHERE: u8 = 0;
/// The edit leads to the thunk.
pub const AIM_THUNK: u8 = 1;
/// The edit leads to a place in the body.
pub const AIM_BODY: u8 = 2;

const FIXUP_LEN: usize = 11;
const MOVE_LEN: usize = 4;
const EDIT_LEN: usize = 13 + 2 * MAX_EDIT_LEN;
const CELL_LEN: usize = 12 + Cell::CODE_LEN;

/// The bytes on one side of an [`Edit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes {
    len: u8,
    buffer: [u8; MAX_EDIT_LEN],
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.buffer.get(..usize::from(self.len)).unwrap_or_default()
    }
}

/// One change to the module's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edit {
    /// Where to write, with the bias added.
    pub address: u64,
    /// What the module's file has there. If memory differs, the plan does not apply.
    pub original: Bytes,
    /// What to write, of the same length.
    pub replacement: Bytes,
}

/// A second copy of the body's first instructions, for memory that has an unwind rule. Calls start there when one of
/// those instructions can fault, so that a signal handler can still unwind to the function's callers.
///
/// ```text
///  0  the instructions, unchanged but for one short branch to the detour
///     jmp [onward target]
/// 34  jmp [detour target]
/// 40  onward target, detour target, and the distance from the copy to the original
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// The copied instructions and the two jumps.
    pub code: [u8; Self::CODE_LEN],
    /// The address of the first original instruction, relative to the module.
    pub origin: u64,
    /// The offset in the body that the jump after the copy leads to.
    pub onward: usize,
    /// The offset in the body that a branch out of the copy leads to.
    pub detour: usize,
}

impl Cell {
    /// Its size and alignment in memory.
    pub const SIZE: usize = 64;
    /// Where the jump is that a branch out of the copy goes through.
    pub const DETOUR_AT: usize = 34;
    /// Where the distance is.
    pub const DISTANCE_AT: usize = 56;
    /// How many of its bytes are code.
    pub const CODE_LEN: usize = 40;
    /// Where the onward target is.
    pub const ONWARD_TARGET_AT: usize = 40;
    /// Where the detour target is.
    pub const DETOUR_TARGET_AT: usize = 48;

    fn read(record: &[u8; CELL_LEN]) -> Option<Self> {
        let mut reader = Reader(record);
        Some(Self { origin: reader.address()?, onward: reader.size()?, detour: reader.size()?, code: reader.array()? })
    }

    /// Its bytes, for when it is at `address`.
    pub fn bytes(&self, address: u64, body_address: u64, bias: u64) -> [u8; Self::SIZE] {
        let words = [
            (Self::ONWARD_TARGET_AT, body_address.wrapping_add(self.onward as u64)),
            (Self::DETOUR_TARGET_AT, body_address.wrapping_add(self.detour as u64)),
            (Self::DISTANCE_AT, self.origin.wrapping_add(bias).wrapping_sub(address)),
        ];
        let mut out = [0; Self::SIZE];
        let _ = put(&mut out, 0, &self.code);
        for (offset, word) in words {
            let _ = put(&mut out, offset, &word.to_le_bytes());
        }
        out
    }
}

/// A checked view of a plan's bytes.
#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    entry: u64,
    replaces_one_instruction: bool,
    body: &'a [u8],
    fixups: &'a [[u8; FIXUP_LEN]],
    moves: &'a [[u8; MOVE_LEN]],
    edits: &'a [[u8; EDIT_LEN]],
    cells: &'a [[u8; CELL_LEN]],
    far: &'a [u8],
}

impl<'a> Plan<'a> {
    /// Checks that `bytes` are exactly one plan, and that every offset in it is in bounds.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let is_last = |far: Self| far.far.is_empty();
        Self::parse_first(bytes).filter(|plan| plan.far.is_empty() || Self::parse_first(plan.far).is_some_and(is_last))
    }

    fn parse_first(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let entry = reader.address()?;
        let replaces_one_instruction = reader.byte()? != 0;
        let body = reader.size()?;
        let fixups = reader.size()?;
        let moves = reader.size()?;
        let edits = reader.size()?;
        let cells = reader.size()?;
        let plan = Self {
            entry,
            replaces_one_instruction,
            body: reader.slice(body)?,
            fixups: reader.records(fixups)?,
            moves: reader.records(moves)?,
            edits: reader.records(edits)?,
            cells: reader.records(cells)?,
            far: reader.0,
        };
        let sound = edits > 0
            && cells <= 1
            && plan.cell().is_none_or(|cell| cell.onward < body && cell.detour < body)
            && plan.fixups.iter().all(|record| Fixup::read(record).is_some_and(|fixup| fixup.end() <= body))
            && plan.moves.iter().all(|record| read_move(record).is_some_and(|(_, offset)| offset < body))
            && plan.edits.iter().all(|record| UnplacedEdit::read(record).is_some_and(|edit| edit.body_offset < body));
        sound.then_some(plan)
    }

    /// The function's address, relative to its module.
    pub fn entry(&self) -> u64 {
        self.entry
    }

    /// The bytes of the plan that reaches further, which are empty if there is none.
    pub fn far(&self) -> &'a [u8] {
        self.far
    }

    /// Its cell, if it needs one.
    pub fn cell(&self) -> Option<Cell> {
        Cell::read(self.cells.first()?)
    }

    /// How many bytes [`write_body`](Self::write_body) writes.
    pub fn body_len(&self) -> usize {
        self.body.len()
    }

    /// Whether the last edit replaces a single instruction and the others touch only padding, so that no running
    /// thread can be caught in the middle of the patch.
    pub fn replaces_one_instruction(&self) -> bool {
        self.replaces_one_instruction
    }

    /// Where the body has its copy of the instruction at `original_address`, which is relative to the module.
    ///
    /// A thread that is stopped at such an address while the patch goes in must resume in the body. That holds beyond
    /// the overwritten bytes too: the rest of a copied loop would branch back into them.
    pub fn body_offset_of(&self, original_address: u64) -> Option<usize> {
        let wanted = usize::try_from(original_address.checked_sub(self.entry)?).ok()?;
        self.moves.iter().filter_map(read_move).find_map(|(original, offset)| (original == wanted).then_some(offset))
    }

    /// Every address after the entry that has a copy in the body, with that copy's offset.
    pub fn moves(&self) -> impl Iterator<Item = (u64, usize)> + use<'a> {
        let entry = self.entry;
        let moves = self.moves.iter().filter_map(read_move).filter(|&(original, _)| original != 0);
        moves.map(move |(original, offset)| (entry + original as u64, offset))
    }

    /// Fills the start of `out` with the code that behaves as the unhooked function when it runs at `body_address`.
    pub fn write_body(&self, out: &mut [u8], body_address: u64, bias: u64) -> Result<(), OutOfReach> {
        put(out, 0, self.body)?;
        for fixup in self.fixups.iter().filter_map(Fixup::read) {
            field::fill(out, body_address, fixup.offset, fixup.span, fixup.target.wrapping_add(bias))?;
        }
        Ok(())
    }

    /// The changes that send the function's callers to `thunk_address`, with registers, flags and stack untouched.
    ///
    /// Write the body first, then apply these in order: the entry comes last. Undo them in reverse.
    pub fn edits(
        &self,
        thunk_address: u64,
        body_address: u64,
        bias: u64,
    ) -> impl DoubleEndedIterator<Item = Result<Edit, OutOfReach>> + Clone + use<'a> {
        self.edits.iter().filter_map(UnplacedEdit::read).map(
            move |UnplacedEdit { mut edit, aim, span, body_offset }| {
                edit.address = edit.address.wrapping_add(bias);
                let target = match aim {
                    AIM_THUNK => thunk_address,
                    AIM_BODY => body_address.wrapping_add(body_offset as u64),
                    _ => return Ok(edit),
                };
                let offset = field::offset_in_edit(span, edit.replacement.len());
                field::fill(&mut edit.replacement.buffer, edit.address, offset, span, target)?;
                Ok(edit)
            },
        )
    }
}

struct Fixup {
    offset: usize,
    span: u8,
    target: u64,
}

impl Fixup {
    fn read(record: &[u8; FIXUP_LEN]) -> Option<Self> {
        let mut reader = Reader(record);
        let fixup = Self { offset: reader.size()?, span: reader.byte()?, target: reader.address()? };
        field::len(fixup.span).map(|_| fixup)
    }

    fn end(&self) -> usize {
        self.offset + field::len(self.span).unwrap_or(0)
    }
}

struct UnplacedEdit {
    edit: Edit,
    aim: u8,
    span: u8,
    body_offset: usize,
}

impl UnplacedEdit {
    fn read(record: &[u8; EDIT_LEN]) -> Option<Self> {
        let mut reader = Reader(record);
        let address = reader.address()?;
        let len = reader.byte()?;
        let aim = reader.byte()?;
        let span = reader.byte()?;
        let body_offset = reader.size()?;
        let original = Bytes { len, buffer: reader.array()? };
        let replacement = Bytes { len, buffer: reader.array()? };
        let shortest = match aim {
            AIM_NOWHERE => 1,
            AIM_THUNK | AIM_BODY => field::len(span)?,
            _ => return None,
        };
        let edit = Edit { address, original, replacement };
        (shortest..=MAX_EDIT_LEN).contains(&usize::from(len)).then_some(Self { edit, aim, span, body_offset })
    }
}

fn read_move(record: &[u8; MOVE_LEN]) -> Option<(usize, usize)> {
    let mut reader = Reader(record);
    Some((reader.size()?, reader.size()?))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn slice(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn records<const LEN: usize>(&mut self, count: usize) -> Option<&'a [[u8; LEN]]> {
        Some(self.slice(count.checked_mul(LEN)?)?.as_chunks().0)
    }

    fn array<const LEN: usize>(&mut self) -> Option<[u8; LEN]> {
        self.slice(LEN)?.try_into().ok()
    }

    fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    fn size(&mut self) -> Option<usize> {
        self.array().map(u16::from_le_bytes).map(usize::from)
    }

    fn address(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}
