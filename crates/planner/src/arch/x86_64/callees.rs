//! What a function calls, read from its code.

use std::cell::LazyCell;
use std::collections::HashMap;

use iced_x86::{Code, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::{instruction, tables};
use crate::answers::Callees;
use crate::image::{Image, MAX_DECODED};

impl Image<'_> {
    pub(crate) fn makes_system_calls(&self) -> bool {
        const SYSCALL: [u8; 2] = [0x0f, 0x05];
        let is_instruction = |address: u64| match self.region(address).filter(|region| region.is_function) {
            Some(region) => self.decoder(region.range).into_iter().any(|found| found.code() == Code::Syscall),
            None => self.could_be_code(address),
        };
        self.code.iter().any(|section| {
            memchr::memmem::find_iter(self.bytes(section.clone()), &SYSCALL)
                .any(|at| is_instruction(section.start + at as u64))
        })
    }

    /// Whether a program could run from `address` to a return or a jump. Tables of constants among code can't be run.
    fn could_be_code(&self, address: u64) -> bool {
        let end = self.region(address).map_or(address, |region| region.range.end);
        for found in self.decoder(address..end) {
            let leaves_code =
                found.op0_kind() == iced_x86::OpKind::NearBranch64 && self.region(found.near_branch64()).is_none();
            if found.is_invalid()
                || found.is_privileged()
                || leaves_code
                || matches!(found.code(), Code::Retfd | Code::Retfd_imm16 | Code::Iretd)
            {
                return false;
            }
            if !super::instruction::falls_through(&found) {
                break;
            }
        }
        true
    }

    pub(crate) fn callees(&self, address: u64) -> Callees {
        let mut callees = Callees::default();
        let Some(function) = self.function_from(address) else { return callees };
        let code = function.start..function.end.min(function.start + MAX_DECODED);
        let has_cases = LazyCell::new(|| !tables::cases(self, &code).is_empty());
        let mut contents = HashMap::<Register, Content>::new();
        let mut factory = InstructionInfoFactory::new();
        for instruction in self.decoder(code.clone()) {
            let pointer = match instruction.op0_kind() {
                OpKind::Register => contents.get(&instruction.op0_register()).copied(),
                _ => loaded_by(&instruction),
            };
            match (instruction::branch_target(&instruction), instruction.code(), pointer) {
                (Some(target), ..) if instruction::is_call(&instruction) => drop(callees.calls.insert(target)),
                (Some(target), ..) if !function.contains(&target) => drop(callees.jumps.insert(target)),
                (_, Code::Call_rm64 | Code::Jmp_rm64, Some(Content::Slot(slot))) => callees.slots.push(slot),
                (_, Code::Call_rm64, _) => callees.indirect += 1,
                (_, Code::Jmp_rm64, Some(Content::Sum)) => {}
                (_, Code::Jmp_rm64, Some(Content::TableEntry)) if *has_cases => {}
                (_, Code::Jmp_rm64, _) => callees.indirect_jumps.push(instruction.ip()),
                _ => {}
            }
            for used in factory.info(&instruction).used_registers() {
                if used.access() != OpAccess::Read {
                    contents.remove(&used.register().full_register());
                }
            }
            if instruction::is_call(&instruction) {
                contents.remove(&Register::RAX);
            }
            let content = match instruction.mnemonic() {
                Mnemonic::Mov => loaded_by(&instruction),
                Mnemonic::Add => Some(Content::Sum),
                Mnemonic::Lea if instruction.memory_index() != Register::None => Some(Content::Sum),
                _ => None,
            };
            if let Some(content) = content.filter(|_| instruction.op0_register().is_gpr64()) {
                contents.insert(instruction.op0_register(), content);
            }
        }
        callees
    }
}

/// Where the address of a call or a jump came from.
#[derive(Clone, Copy)]
enum Content {
    /// From the pointer at this address.
    Slot(u64),
    /// From an array of pointers, to either cases or functions.
    TableEntry,
    /// From adding an offset to a base, as a position-independent `switch` does.
    Sum,
}

fn loaded_by(instruction: &Instruction) -> Option<Content> {
    if instruction.is_ip_rel_memory_operand() {
        Some(Content::Slot(instruction.ip_rel_memory_address()))
    } else {
        (instruction.memory_index() != Register::None).then_some(Content::TableEntry)
    }
}
