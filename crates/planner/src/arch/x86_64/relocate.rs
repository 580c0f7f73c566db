//! Rewrites displaced instructions so that they do the same from anywhere within 2 GiB.
//!
//! No rewrite touches a register, a flag or the red zone.

use iced_x86::{Code, Instruction, Register};
use slowcall_protocol::field::SPAN_ABSOLUTE;

use super::instruction::{self, NEAR_JUMP, NEAR_JUMP_LEN, SHORT_JUMP};
use crate::image::Image;
use crate::patch::{Body, Fixup};
use crate::refusal::Refusal;

const PUSH_RIP_RELATIVE: [u8; 2] = [0xff, 0x35];
const XBEGIN: [u8; 2] = [0xc7, 0xf8];
/// The bits of a ModRM byte that extend the opcode, and their value for an indirect jump.
const MODRM_OPERATION: u8 = 0x38;
const MODRM_JUMP: u8 = 0x20;
/// The bits of a ModRM byte that give the size of the displacement, and their value for 32 bits.
const MODRM_MODE: u8 = 0xc0;
const MODRM_LONG: u8 = 0x80;

impl Body {
    /// Copies consecutive `instructions` of the function at `entry`, and ends with a jump to `resume`.
    ///
    /// Only the last may be a call. Branches among them, and jumps back to `entry`, stay inside the copy.
    pub fn new(image: &Image, entry: u64, instructions: &[Instruction], resume: Option<u64>) -> Result<Self, Refusal> {
        let mut body = Self::default();
        let mut inner_branches = Vec::new();
        let site = instructions.first().map_or(entry, Instruction::ip);
        for instruction in instructions {
            body.moves.push((instruction.ip(), body.code.len()));
            body.append(image, instruction).ok_or(Refusal::Immovable { address: instruction.ip() })?;
            let Some(target) = instruction::branch_target(instruction) else { continue };
            let is_call = instruction::is_call(instruction);
            let target = if target == entry { site } else { target };
            let copied = instructions.iter().position(|copied| copied.ip() == target);
            // Its target is the last fixup so far. A call to the start is recursion, and goes through the patch.
            if let Some(index) = copied.filter(|&index| index > 0 || !is_call) {
                inner_branches.extend(body.fixups.pop().map(|fixup| (fixup.offset, index)));
            }
        }
        for (field, index) in inner_branches {
            body.aim(field, body.moves[index].1);
        }
        if let Some(resume) = resume {
            body.resumes_at = Some(body.code.len());
            body.branch(&[NEAR_JUMP], resume);
        }
        Ok(body)
    }

    pub fn offset_of(&self, address: u64) -> Option<usize> {
        self.moves.iter().find_map(|&(original, offset)| (original == address).then_some(offset))
    }

    fn append(&mut self, image: &Image, instruction: &Instruction) -> Option<()> {
        if instruction.is_invalid() || instruction.memory_base() == Register::EIP {
            return None;
        }
        let bytes = image.bytes(instruction.ip()..instruction.next_ip());
        if instruction::is_call(instruction) {
            return self.call(image, instruction, bytes);
        }
        let Some(target) = instruction::branch_target(instruction) else {
            self.copy(image, instruction, bytes);
            return Some(());
        };
        if instruction.is_jmp_short_or_near() {
            self.branch(&[NEAR_JUMP], target);
        } else if instruction.is_jcc_short_or_near() {
            let opcode = bytes[bytes.len() - if instruction.is_jcc_short() { 2 } else { 5 }];
            self.branch(&[0x0f, 0x80 | opcode & 0x0f], target);
        } else if instruction::has_only_short_form(instruction) {
            // Taken, it lands on a near jump; not taken, it meets a short jump over that one.
            self.code.extend(&bytes[..bytes.len() - 1]);
            self.branch(&[2, SHORT_JUMP, NEAR_JUMP_LEN as u8, NEAR_JUMP], target);
        } else if instruction.code() == Code::Xbegin_rel32 {
            self.branch(&XBEGIN, target);
        } else {
            return None;
        }
        Some(())
    }

    /// Appends `bytes`, which have the layout of `instruction`.
    fn copy(&mut self, image: &Image, instruction: &Instruction, bytes: &[u8]) {
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = image.decoder(instruction.ip()..instruction.next_ip());
            let decoded = decoder.decode();
            let field = decoder.get_constant_offsets(&decoded).displacement_offset();
            let (offset, span) = (self.code.len() + field, (bytes.len() - field) as u8);
            self.fixups.push(Fixup { offset, span, target: instruction.ip_rel_memory_address() });
        }
        self.code.extend(bytes);
    }

    /// Pushes the call's original return address, which has unwind information, and jumps to the callee.
    fn call(&mut self, image: &Image, call: &Instruction, bytes: &[u8]) -> Option<()> {
        self.code.extend(PUSH_RIP_RELATIVE);
        let push_field = self.code.len();
        self.code.extend([0; 4]);
        let literal_fixup = self.fixups.len();
        match call.code() {
            Code::Call_rel32_64 => self.branch(&[NEAR_JUMP], call.near_branch64()),
            Code::Call_rm64 => self.copy(image, call, &call_as_jump(call, bytes)?),
            _ => return None,
        }
        let offset = self.code.len();
        self.code.extend([0; 8]);
        self.fixups.insert(literal_fixup, Fixup { offset, span: SPAN_ABSOLUTE, target: call.next_ip() });
        self.aim(push_field, offset);
        Some(())
    }

    fn branch(&mut self, opcode: &[u8], target: u64) {
        self.code.extend(opcode);
        self.fixups.push(Fixup { offset: self.code.len(), span: 4, target });
        self.code.extend([0; 4]);
    }

    /// Points the displacement at `field`, which ends its instruction, to another offset in the body.
    fn aim(&mut self, field: usize, target: usize) {
        let distance = target as i32 - (field + 4) as i32;
        self.code[field..field + 4].copy_from_slice(&distance.to_le_bytes());
    }
}

/// The indirect jump that reaches the same place as `call`, once the return address has been pushed.
fn call_as_jump(call: &Instruction, bytes: &[u8]) -> Option<Vec<u8>> {
    // No prefix has the opcode's value.
    let modrm = bytes.iter().position(|&byte| byte == 0xff)? + 1;
    let mut jump = bytes.to_vec();
    jump[modrm] = jump[modrm] & !MODRM_OPERATION | MODRM_JUMP;
    if call.op0_register() == Register::RSP || call.memory_base() == Register::ESP {
        return None;
    }
    if call.memory_base() == Register::RSP {
        // The push would overwrite a pointer kept just below the stack pointer.
        let displacement = i32::try_from(call.memory_displacement64()).ok()?.checked_add(8)?;
        jump[modrm] = jump[modrm] & !MODRM_MODE | MODRM_LONG;
        jump.truncate(modrm + 2);
        jump.extend(displacement.to_le_bytes());
    }
    (jump.len() <= slowcall_protocol::plan::MAX_EDIT_LEN).then_some(jump)
}
