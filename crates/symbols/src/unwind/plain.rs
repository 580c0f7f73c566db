//! The unwind rules of an ordinary frame, in a form that is quick to apply. Samples meet the same calls again and
//! again, and finding a row of rules takes far longer than following it.

use gimli::{CfaRule, RegisterRule, UnwindContext};

use super::registers::{FileAddress, Registers, RuntimeAddress};
use super::rules::{Memory, Step};
use crate::arch::stack::{FRAME_POINTER, STACK_POINTER};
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
        let RegisterRule::Offset(return_address_at) = row.register(fde.entry.cie().return_address_register())? else {
            return None;
        };
        let counts_from_frame_pointer = base == FRAME_POINTER;
        let plain = Self { counts_from_frame_pointer, depth: offset, return_address_at, frame_pointer_at };
        row.register(STACK_POINTER).is_none().then_some(plain)
    }

    /// `None` leaves it to the full rules to say what is missing.
    pub(super) fn step(self, frame: Registers, memory: Memory) -> Option<Step> {
        let base =
            if self.counts_from_frame_pointer { RuntimeAddress(frame.frame_pointer?) } else { frame.stack_pointer };
        let cfa = base.offset(self.depth).filter(|cfa| cfa.0 > frame.stack_pointer.0)?;
        let saved_at = cfa.offset(self.return_address_at)?;
        let frame_pointer = self.frame_pointer_at.map_or(frame.frame_pointer, |offset| memory(cfa.offset(offset)?));
        Some(Step::new(Registers::in_call(memory(saved_at)?, cfa, frame_pointer), Some(saved_at)))
    }
}
