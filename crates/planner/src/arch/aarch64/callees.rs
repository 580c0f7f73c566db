//! What a function calls, read from its code.

use slowcall_a64::{Addresses, Content, Flow, Register};

use super::decode::target_of;
use crate::answers::Callees;
use crate::image::{Image, MAX_DECODED};

impl Image<'_> {
    pub(crate) fn callees(&self, address: u64) -> Callees {
        let mut callees = Callees::default();
        let Some(function) = self.function_from(address - address % slowcall_a64::LEN) else { return callees };
        let mut addresses = Addresses::default();
        // A `switch` adds an offset from its table to the address of a label.
        let mut sum = None;
        for (at, instruction) in self.instructions(function.start..function.end.min(function.start + MAX_DECODED)) {
            let slot_in = |register| match addresses.content(register)? {
                Content::Loaded(slot) => Some(slot),
                Content::Address(_) => None,
            };
            match (instruction.flow(), target_of(at, instruction)) {
                (Flow::Call(_), target) => callees.calls.extend(target),
                (_, Some(target)) if !function.contains(&target) => drop(callees.jumps.insert(target)),
                (Flow::IndirectCall(register) | Flow::IndirectJump(register), _) if slot_in(register).is_some() => {
                    callees.slots.extend(slot_in(register));
                }
                (Flow::IndirectCall(_), _) => callees.indirect += 1,
                (Flow::IndirectJump(register), _) if sum != Some(register) => callees.indirect_jumps.push(at),
                _ => {}
            }
            addresses.step(at, instruction);
            let is_kept = |&register: &Register| !instruction.written().contains(register);
            sum = instruction.sum_of_registers().or(sum.filter(is_kept));
        }
        callees
    }
}
