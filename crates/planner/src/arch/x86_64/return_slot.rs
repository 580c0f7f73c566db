//! Finds where a function uses its own return address, as `__builtin_return_address` and `setjmp` do.

use std::collections::VecDeque;
use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::instruction;
use crate::answers::SlotUse;
use crate::image::{Image, MAX_DECODED};

/// How many functions are followed through tail calls, and how many parts of each.
const MOST_FOLLOWED: usize = 64;

/// A function, or a part of one that the compiler moved away.
struct Part {
    code: Range<u64>,
    is_visited: Vec<bool>,
}

/// The search of one function and of those that it hands its return address to.
struct Study<'a> {
    image: &'a Image<'a>,
    /// The function's entry, and then the targets of tail calls.
    entries: Vec<u64>,
    uses: Vec<SlotUse>,
}

impl Image<'_> {
    pub(crate) fn return_slot_uses(&self, entry: u64) -> Vec<SlotUse> {
        let mut study = Study { image: self, entries: vec![entry], uses: Vec::new() };
        for index in 0..MOST_FOLLOWED {
            let Some(&entry) = study.entries.get(index) else { break };
            study.follow(entry);
        }
        study.uses
    }
}

impl Study<'_> {
    fn follow(&mut self, entry: u64) {
        let mut parts = Vec::new();
        let mut pending = VecDeque::from([SlotUse { address: entry, stack_offset: Some(0), frame_offset: None }]);
        while let Some(mut state) = pending.pop_front() {
            let Some(part) = self.part_at(&mut parts, state.address) else { continue };
            for instruction in self.image.decoder(state.address..part.code.end) {
                let is_visited = &mut part.is_visited[(state.address - part.code.start) as usize];
                if instruction.is_invalid() || std::mem::replace(is_visited, true) {
                    break;
                }
                if state.uses_slot(&instruction) {
                    self.uses.push(state);
                }
                state = state.after(&instruction);
                if let Some(address) = instruction::jump_target(&instruction) {
                    let is_tail_call = !part.code.contains(&address) && state.stack_offset == Some(0);
                    if !is_tail_call {
                        pending.push_front(SlotUse { address, ..state });
                    } else if !self.entries.contains(&address) {
                        self.entries.push(address);
                    }
                }
                if instruction::is_call(&instruction) && part.code.contains(&state.address) {
                    // Last, so that a block which a branch leads to gets its depth from there.
                    pending.push_back(state);
                }
                if instruction::is_call(&instruction) || !instruction::falls_through(&instruction) {
                    break;
                }
            }
        }
    }

    /// The one of `parts` that holds `address`, which is added if there is none yet.
    fn part_at<'a>(&self, parts: &'a mut Vec<Part>, address: u64) -> Option<&'a mut Part> {
        if let Some(index) = parts.iter().position(|part| part.code.contains(&address)) {
            return parts.get_mut(index);
        }
        let function = self.image.function_from(address).filter(|_| parts.len() < MOST_FOLLOWED)?;
        let start = function.start.max(address.saturating_sub(MAX_DECODED));
        let code = start..function.end.min(address + MAX_DECODED);
        parts.push(Part { is_visited: vec![false; (code.end - code.start) as usize], code });
        parts.last_mut()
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
