//! Tells from a native sample which instruction its innermost evaluator was at.
//!
//! The evaluator keeps a pointer to it in a register that its callees preserve, or else in its own frame.

use std::collections::HashMap;

use super::chain::Link;
use super::code::Codes;
use crate::arch::{PRESERVED, Preserved};
use crate::kernel::StackCopy;
use crate::stacks::{Place, Unwound};

const MOST_PLACES: usize = 1 << 14;

/// What a sample shows of the instruction that a reading found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Witness {
    /// It holds no pointer to that instruction.
    Against,
    /// It holds one, which may be left over from an earlier moment.
    Mixed,
    /// Its evaluator's registers point to that instruction and to no other.
    For,
}

/// How far from its return slot the code at each place has saved each preserved register.
#[derive(Default)]
pub struct SavedRegisters(HashMap<Place, Option<[Option<i64>; PRESERVED.len()]>>);

impl SavedRegisters {
    pub fn witness(&mut self, link: &Link, native: &Unwound, copy: &StackCopy, codes: &Codes) -> Witness {
        let Some(evaluator) = native.return_slots.iter().position(|&slot| slot > link.evaluator) else {
            return Witness::Against;
        };
        let is_at_link = |&word: &u64| link.code.is_at(link.instruction, word);
        let registers = self.restore(evaluator, native, copy).unwrap_or_default();
        let pointers: Vec<_> = registers.into_iter().filter(|&word| codes.is_instruction(word)).collect();
        if !pointers.is_empty() {
            return match pointers.iter().filter(|word| is_at_link(word)).count() {
                0 => Witness::Against,
                count if count == pointers.len() => Witness::For,
                _ => Witness::Mixed,
            };
        }
        let start = native.return_slots[..evaluator].last().map_or(copy.registers.stack_pointer.0, |&slot| slot);
        let mut frame = (start..native.return_slots[evaluator]).step_by(size_of::<u64>()).map_while(|at| copy.word(at));
        if frame.any(|word| is_at_link(&word)) { Witness::Mixed } else { Witness::Against }
    }

    /// The preserved registers of the frame with this index.
    fn restore(&mut self, index: usize, native: &Unwound, copy: &StackCopy) -> Option<Preserved> {
        if self.0.len() >= MOST_PLACES {
            self.0.clear();
        }
        let mut registers = copy.preserved;
        for (frame, slot) in native.stack.frames.iter().zip(&native.return_slots).take(index) {
            let place = frame.place()?;
            let read = || place.object.module.saved_registers(place.address, PRESERVED);
            let offsets = (*self.0.entry(place).or_insert_with(read))?;
            for (register, offset) in registers.iter_mut().zip(offsets) {
                // An epilogue has popped those that are below the stack pointer.
                if let Some(saved) = offset.and_then(|offset| copy.word(slot.checked_add_signed(offset)?)) {
                    *register = saved;
                }
            }
        }
        Some(registers)
    }
}
