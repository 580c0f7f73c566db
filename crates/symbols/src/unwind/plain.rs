//! The unwind rules of an ordinary frame, in a form that is quick to apply. Samples meet the same calls again and
//! again, and finding a row of rules takes far longer than following it.

use gimli::{CfaRule, RegisterRule, UnwindContext};

use super::registers::{FileAddress, Position, Registers, RuntimeAddress};
use super::rules::{Memory, Step};
use crate::arch::stack::{DEPTH_AT_ENTRY, FRAME_POINTER, RETURN_ADDRESS, RETURN_ADDRESS_AT_ENTRY, STACK_POINTER};
use crate::module::{Module, PlainFrame};

impl PlainFrame {
    /// `None` if the rules at `address` are any others.
    pub(super) fn at(module: &Module, address: FileAddress) -> Option<Self> {
        module.remembered_frame(address.0, || Self::read(module, address))
    }

    fn read(module: &Module, address: FileAddress) -> Option<Self> {
        let fde = module.fde_at(address.0).filter(|fde| !fde.entry.is_signal_trampoline())?;
        let mut context = UnwindContext::new();
        let row = fde.row(address.0, &mut context)?;
        let CfaRule::RegisterAndOffset { register: base @ (STACK_POINTER | FRAME_POINTER), offset } = *row.cfa() else {
            return None;
        };
        let frame_pointer_at = match row.register(FRAME_POINTER) {
            None => None,
            Some(RegisterRule::Offset(offset)) => Some(offset),
            Some(_) => return None,
        };
        let is_plain =
            row.register(RETURN_ADDRESS) == Some(RETURN_ADDRESS_AT_ENTRY) && row.register(STACK_POINTER).is_none();
        is_plain.then_some(Self { counts_from_frame_pointer: base == FRAME_POINTER, depth: offset, frame_pointer_at })
    }

    /// `None` leaves it to the full rules to say what is missing.
    pub(super) fn step(self, frame: Registers, memory: Memory) -> Option<Step> {
        let base =
            if self.counts_from_frame_pointer { RuntimeAddress(frame.frame_pointer?) } else { frame.stack_pointer };
        let cfa = base.offset(self.depth).filter(|cfa| cfa.0 > frame.stack_pointer.0)?;
        let return_slot = cfa.offset(-DEPTH_AT_ENTRY)?;
        let position = Position::InCall(RuntimeAddress(memory(return_slot)?));
        let frame_pointer = self.frame_pointer_at.map_or(frame.frame_pointer, |offset| memory(cfa.offset(offset)?));
        Some(Step { caller: Registers { position, stack_pointer: cfa, frame_pointer }, return_slot: Some(return_slot) })
    }
}
