//! Builds a body: the displaced instructions, rewritten to run elsewhere.
//!
//! ```text
//! the note of the caller, and the signing of the return address, if the function needs those
//! the copies, in which a conditional branch stays one instruction, so that an exclusive sequence stays whole
//! the jump back, and then a jump for each of those branches that leads out
//! the copies of the function's own branches back to its start
//! the way from a signed entry to the thunk
//! ```

use std::ops::Range;

use slowcall_a64::{CALLER_NOTED_BELOW, Flow, Instruction, LEN, Register, Relative};
use slowcall_protocol::field::{SPAN_BRANCH, SPAN_PAGE_AND_OFFSET};
use slowcall_protocol::plan::THUNK_ROOM;

use crate::patch::{Body, Fixup};
use crate::refusal::Refusal;

/// `str x16, [sp, #-16]!` and `ldr x16, [sp], #16`.
const PUSH_X16: Instruction = Instruction(0xf81f_0ff0);
const POP_X16: Instruction = Instruction(0xf841_07f0);

/// How far from its function the body may be.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// Within a branch's 128 MiB.
    Near,
    /// Within 4 GiB. The displaced instructions leave this register unused.
    Far { scratch: Register },
}

pub(super) struct Relocator {
    body: Body,
    /// A jump to any of these addresses stays within the body.
    copied: Range<u64>,
    reach: Reach,
}

impl Relocator {
    pub fn new(copied: Range<u64>, reach: Reach) -> Self {
        Self { body: Body::default(), copied, reach }
    }

    pub fn is_empty(&self) -> bool {
        self.body.code.is_empty()
    }

    pub fn finish(self) -> Body {
        self.body
    }

    pub fn extend(&mut self, instructions: impl IntoIterator<Item = Instruction>) {
        self.body.code.extend(instructions.into_iter().flat_map(|instruction| instruction.0.to_le_bytes()));
    }

    /// See [`CALLER_NOTED_BELOW`].
    pub fn note_caller(&mut self, entry: u64) {
        /// `sub x17, sp, #BELOW`, `stp x16, x29, [x17]` and `str x30, [x17, #16]`.
        const STORES: [u32; 3] = [0xd100_03f1 | (CALLER_NOTED_BELOW as u32) << 10, 0xa900_7630, 0xf900_0a3e];
        self.load_address(Register::X16, entry);
        self.extend(STORES.map(Instruction));
    }

    /// Adds the copies, and the jumps back to the function.
    pub fn copy(&mut self, displaced: &[(u64, Instruction)]) -> Result<(), Refusal> {
        let mut branches = Vec::new();
        for &(address, instruction) in displaced {
            self.body.moves.push((address, self.here()));
            match instruction.flow() {
                Flow::Conditional(distance) | Flow::Jump(distance) => {
                    branches.push((address, self.here(), instruction, address.wrapping_add_signed(distance)));
                    self.extend([instruction]);
                }
                _ => self.copy_other(address, instruction)?,
            }
        }
        if displaced.last().is_some_and(|(_, last)| last.falls_through() && !last.is_call()) {
            self.body.resumes_at = Some(self.here());
            self.jump_out(self.copied.end);
        }
        for (address, offset, branch, target) in branches {
            let destination = self.copy_of(target).unwrap_or_else(|| {
                let island = self.here();
                self.jump_out(target);
                island
            });
            let aimed = aimed(branch, offset, destination).ok_or(Refusal::Immovable { address })?;
            self.body.code[offset..][..LEN as usize].copy_from_slice(&aimed.0.to_le_bytes());
        }
        Ok(())
    }

    fn copy_other(&mut self, address: u64, instruction: Instruction) -> Result<(), Refusal> {
        match (instruction.flow(), instruction.relative(address)) {
            _ if instruction.binds_own_address() => return Err(Refusal::Immovable { address }),
            (Flow::IndirectCall(Register::LINK), _) => return Err(Refusal::Immovable { address }),
            // A callee must return to the function itself, which has the unwind rules.
            (Flow::Call(distance), _) => {
                self.load_address(Register::LINK, address + LEN);
                self.jump_out(address.wrapping_add_signed(distance));
            }
            (Flow::IndirectCall(_), _) => {
                self.load_address(Register::LINK, address + LEN);
                self.extend([instruction.without_link()]);
            }
            (_, Some(Relative::Address { register, target })) => self.load_address(register, target),
            (_, Some(Relative::Literal { register, target, load })) if register.0 < Register::V0.0 => {
                self.load_address(register, target);
                self.extend([load.with_base(register)]);
            }
            (_, Some(Relative::Literal { target, load, .. })) => {
                self.extend([PUSH_X16]);
                self.load_address(Register::X16, target);
                self.extend([load.with_base(Register::X16), POP_X16]);
            }
            (_, Some(Relative::Nothing)) => self.extend([Instruction::NOP]),
            (_, None) => self.extend([instruction]),
        }
        Ok(())
    }

    /// Adds what stands in for the branch at `address`, which leads to the function's start, and gives its offset.
    pub fn copy_loop_branch(&mut self, address: u64, branch: Instruction) -> Result<usize, Refusal> {
        let refusal = Refusal::BranchesIntoPatch { from: address };
        let start = self.copy_of(self.copied.start).ok_or(refusal)?;
        if !branch.falls_through() {
            return Ok(start);
        }
        let offset = self.here();
        self.extend([aimed(branch, offset, start).ok_or(refusal)?]);
        self.jump_out(address + LEN);
        Ok(offset)
    }

    /// Adds `first` and a jump to the thunk, and gives their offset.
    pub fn lead_to_thunk(&mut self, first: Instruction) -> usize {
        let offset = self.here();
        self.extend([first]);
        self.extend(Instruction::JUMP.with_distance(-((self.here() + THUNK_ROOM) as i64)));
        offset
    }

    fn here(&self) -> usize {
        self.body.code.len()
    }

    /// A landing pad has no copy, and stands for the instruction after it.
    fn copy_of(&self, address: u64) -> Option<usize> {
        let later = self.body.moves.iter().find(|&&(original, _)| original >= address);
        later.filter(|_| self.copied.contains(&address)).map(|&(_, offset)| offset)
    }

    fn load_address(&mut self, register: Register, target: u64) {
        self.body.fixups.push(Fixup { offset: self.here(), span: SPAN_PAGE_AND_OFFSET, target });
        self.extend(Instruction::address_into(register));
    }

    fn jump_out(&mut self, target: u64) {
        match self.reach {
            Reach::Near => {
                self.body.fixups.push(Fixup { offset: self.here(), span: SPAN_BRANCH, target });
                self.extend([Instruction::JUMP]);
            }
            Reach::Far { scratch } => {
                self.load_address(scratch, target);
                self.extend([Instruction::return_to(scratch)]);
            }
        }
    }
}

/// The same branch from one offset in the body to another.
fn aimed(branch: Instruction, from: usize, to: usize) -> Option<Instruction> {
    branch.with_distance(to as i64 - from as i64)
}
