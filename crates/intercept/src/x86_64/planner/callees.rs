//! What a function calls, read from its code.

use std::collections::{BTreeSet, HashMap};
use std::vec::Vec;

use iced_x86::{Code, InstructionInfoFactory, OpAccess, OpKind, Register};

use super::{Planner, instruction};

/// The ways out of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Callees {
    /// The targets of direct calls.
    pub calls: BTreeSet<u64>,
    /// The targets of jumps to other code: tail calls, and blocks that the compiler moved away.
    pub jumps: BTreeSet<u64>,
    /// The addresses of the pointers that it calls through, once for each call.
    pub slots: Vec<u64>,
    /// How many of its calls have a target that is worked out at run time.
    pub indirect: u64,
}

impl Planner<'_> {
    /// Whether the module has a system call instruction, or bytes that could be one outside any known function.
    pub fn makes_system_calls(&self) -> bool {
        const SYSCALL: [u8; 2] = [0x0f, 0x05];
        let is_instruction = |address: u64| match self.image.region(address).filter(|region| region.is_function) {
            Some(region) => self.image.decoder(region.range).into_iter().any(|found| found.code() == Code::Syscall),
            None => self.could_be_code(address),
        };
        self.image.code.iter().any(|section| {
            memchr::memmem::find_iter(self.image.bytes(section.clone()), &SYSCALL)
                .any(|at| is_instruction(section.start + at as u64))
        })
    }

    /// Whether a program could run from `address` to a return or a jump. Tables of constants among code can't be run.
    fn could_be_code(&self, address: u64) -> bool {
        let end = self.image.region(address).map_or(address, |region| region.range.end);
        for found in self.image.decoder(address..end) {
            let leaves_code = found.op0_kind() == iced_x86::OpKind::NearBranch64
                && self.image.region(found.near_branch64()).is_none();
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

    /// The callees of the function around `address`.
    pub fn callees(&self, address: u64) -> Callees {
        let mut callees = Callees::default();
        let Some(function) = self.image.function_from(address) else { return callees };
        let (mut loaded, mut factory) = (HashMap::<Register, u64>::new(), InstructionInfoFactory::new());
        for instruction in
            self.image.decoder(function.start..function.end.min(function.start + super::image::MAX_DECODED))
        {
            let slot = match instruction.op0_kind() {
                OpKind::Register if instruction.op_count() == 1 => loaded.get(&instruction.op0_register()).copied(),
                _ => instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address()),
            };
            match (instruction::branch_target(&instruction), instruction.code()) {
                (Some(target), _) if instruction::is_call(&instruction) => drop(callees.calls.insert(target)),
                (Some(target), _) if !function.contains(&target) => drop(callees.jumps.insert(target)),
                (_, Code::Call_rm64 | Code::Jmp_rm64) if slot.is_some() => callees.slots.extend(slot),
                (_, Code::Call_rm64) => callees.indirect += 1,
                _ => {}
            }
            let written =
                factory.info(&instruction).used_registers().iter().filter(|used| used.access() != OpAccess::Read);
            written.for_each(|used| _ = loaded.remove(&used.register().full_register()));
            if let (Code::Mov_r64_rm64, Some(slot)) = (instruction.code(), slot) {
                loaded.insert(instruction.op0_register(), slot);
            }
        }
        callees
    }
}
