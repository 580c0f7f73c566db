//! Finds where a function uses its own return address as a value, as `__builtin_return_address` and `setjmp` do.

use slowcall_a64::{Instruction, Register};

use super::decode::jump_target;
use crate::answers::SlotUse;
use crate::image::Image;

/// How many functions are followed through tail calls.
const MOST_FOLLOWED: usize = 64;

impl Image<'_> {
    pub(crate) fn return_slot_uses(&self, entry: u64) -> Vec<SlotUse> {
        let mut entries = vec![entry];
        let mut uses = Vec::new();
        for index in 0..MOST_FOLLOWED {
            let Some(&entry) = entries.get(index) else { break };
            let Some(function) = self.function_from(entry) else { continue };
            // Once it is saved, compilers use the register for anything, and strip the address that they load back.
            let mut is_in_register = true;
            for (address, instruction) in self.code_from(entry) {
                if instruction.strips_return_address() || is_in_register && copies_link(instruction) {
                    uses.push(SlotUse { address, stack_offset: None, frame_offset: None });
                }
                is_in_register &= !instruction.written().contains(Register::LINK);
                let tail_call = jump_target(address, instruction).filter(|target| !function.contains(target));
                if let Some(target) = tail_call.filter(|target| !entries.contains(target)) {
                    entries.push(target);
                }
            }
        }
        uses
    }
}

/// Whether it takes the link register anywhere but to the function's frame or its shadow call stack.
fn copies_link(instruction: Instruction) -> bool {
    const KEEPERS: [Register; 3] = [Register::STACK_POINTER, Register::FRAME_POINTER, Register(18)];
    let is_kept = instruction.access().is_some_and(|access| KEEPERS.contains(&access.base));
    instruction.read().contains(Register::LINK) && instruction.falls_through() && !is_kept
}
