//! Finds where a function uses its own return address, as `__builtin_return_address` and `setjmp` do.

use std::collections::VecDeque;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::instruction;
use crate::answers::SlotUse;
use crate::image::{Image, MAX_DECODED};

impl Image<'_> {
    pub(crate) fn return_slot_uses(&self, entry: u64) -> Vec<SlotUse> {
        let Some(function) = self.function_from(entry) else { return Vec::new() };
        let code = entry..function.end.min(entry + MAX_DECODED);
        let mut is_visited = vec![false; (code.end - code.start) as usize];
        let mut pending = VecDeque::from([SlotUse { address: entry, stack_offset: Some(0), frame_offset: None }]);
        let mut uses = Vec::new();
        while let Some(mut state) = pending.pop_front() {
            for instruction in self.decoder(state.address..code.end) {
                if instruction.is_invalid()
                    || std::mem::replace(&mut is_visited[(state.address - entry) as usize], true)
                {
                    break;
                }
                if state.uses_slot(&instruction) {
                    uses.push(state);
                }
                state = state.after(&instruction);
                if let Some(address) = instruction::jump_target(&instruction).filter(|target| code.contains(target)) {
                    pending.push_front(SlotUse { address, ..state });
                }
                if instruction::is_call(&instruction) {
                    // Last, so that a block which a branch leads to gets its depth from there.
                    pending.push_back(state);
                    break;
                }
                if !instruction::falls_through(&instruction) {
                    break;
                }
            }
        }
        uses
    }
}

impl SlotUse {
    fn offset_in(&self, register: Register) -> Option<i64> {
        match register {
            Register::RSP => self.stack_offset,
            Register::RBP => self.frame_offset,
            _ => None,
        }
    }

    fn offset_of_operand(&self, instruction: &Instruction) -> Option<i64> {
        let base =
            self.offset_in(instruction.memory_base()).filter(|_| instruction.memory_index() == Register::None)?;
        Some(base.wrapping_add(instruction.memory_displacement64().cast_signed()))
    }

    fn uses_slot(&self, instruction: &Instruction) -> bool {
        match instruction.mnemonic() {
            Mnemonic::Pop => self.stack_offset == Some(0),
            Mnemonic::Lea | Mnemonic::Nop => false,
            // Fences and stack probes write back what they find.
            Mnemonic::Or | Mnemonic::Add | Mnemonic::Shl | Mnemonic::Not
                if instruction.op0_kind() == OpKind::Memory =>
            {
                false
            }
            _ => self.offset_of_operand(instruction) == Some(0),
        }
    }

    fn after(self, instruction: &Instruction) -> Self {
        let mut next = Self { address: instruction.next_ip(), ..self };
        if instruction.mnemonic() == Mnemonic::Leave {
            next.stack_offset = self.frame_offset.map(|offset| offset.wrapping_add(8));
            next.frame_offset = None;
        } else if !instruction::is_call(instruction) {
            let pushed = i64::from(instruction.stack_pointer_increment());
            next.stack_offset = self.stack_offset.map(|offset| offset.wrapping_add(pushed));
        }
        if !matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test) {
            match instruction.op0_register().full_register() {
                Register::RSP => next.stack_offset = self.result_of(instruction),
                Register::RBP => next.frame_offset = self.result_of(instruction),
                _ => {}
            }
        }
        next
    }

    /// The offset that an instruction leaves in its first operand.
    fn result_of(&self, instruction: &Instruction) -> Option<i64> {
        let before = self.offset_in(instruction.op0_register());
        let amount = || instruction.try_immediate(1).ok().map(u64::cast_signed);
        match instruction.mnemonic() {
            Mnemonic::Mov => self.offset_in(instruction.op1_register()),
            Mnemonic::Lea => self.offset_of_operand(instruction),
            Mnemonic::Add => before?.checked_add(amount()?),
            Mnemonic::Sub => before?.checked_sub(amount()?),
            _ => None,
        }
    }
}
