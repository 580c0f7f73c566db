//! Follows the arguments through a function's first instructions.
//!
//! Debug information often places a parameter where the prologue will put it. Tracing the copies that lead there says
//! where it came from, whatever the calling convention.

use std::collections::HashMap;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::answers::Origin;
use crate::image::Image;

const MOST_BYTES: u64 = 4096;
const INTEGER_ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
const FLOAT_ARGUMENTS: u8 = 8;

type Bytes = [Option<Origin>; 16];

/// What is known at one point of a function's first straight run of instructions. Stack offsets are from the stack
/// pointer before the call.
#[derive(Clone, Debug)]
pub struct Prologue {
    registers: HashMap<Register, Bytes>,
    pointers: HashMap<Register, i64>,
    stack: HashMap<i64, Option<Origin>>,
    /// What each byte of the frame was first given, before the body could change a parameter.
    first_stored: HashMap<i64, Option<Origin>>,
}

impl Image<'_> {
    pub(crate) fn prologue(&self, entry: u64, until: Option<u64>) -> Option<Prologue> {
        let (mut state, mut factory) = (Prologue::at_entry(), InstructionInfoFactory::new());
        for instruction in self.decoder(entry..entry.checked_add(MOST_BYTES)?) {
            if Some(instruction.ip()) == until {
                return Some(state);
            }
            if instruction.flow_control() != FlowControl::Next {
                break;
            }
            state.step(&instruction, &mut factory);
        }
        until.is_none().then_some(state)
    }
}

impl Prologue {
    fn at_entry() -> Self {
        let holding = |origin: fn(u8, u8) -> Origin, index| {
            std::array::from_fn(|byte| (byte < 8).then(|| origin(index, byte as u8)))
        };
        let integers =
            INTEGER_ARGUMENTS.into_iter().zip(0..).map(|(register, index)| (register, holding(Origin::Integer, index)));
        let floats =
            (0..FLOAT_ARGUMENTS).map(|index| (Register::ZMM0 + u32::from(index), holding(Origin::Float, index)));
        let pointers = HashMap::from([(Register::RSP, -8)]);
        Self {
            registers: integers.chain(floats).collect(),
            pointers,
            stack: HashMap::new(),
            first_stored: HashMap::new(),
        }
    }

    /// The origin of a byte of the register with this DWARF number.
    pub fn in_register(&self, register: u16, byte: usize) -> Option<Origin> {
        *self.registers.get(&from_dwarf(register)?)?.get(byte)?
    }

    /// The stack offset that such a register points at.
    pub fn pointer(&self, register: u16) -> Option<i64> {
        self.pointers.get(&from_dwarf(register)?).copied()
    }

    /// The origin of the byte at a stack offset.
    pub fn on_stack(&self, offset: i64) -> Option<Origin> {
        self.stack.get(&offset).copied().unwrap_or_else(|| stack_argument(offset))
    }

    /// The origin of the first byte that was there.
    pub fn first_on_stack(&self, offset: i64) -> Option<Origin> {
        stack_argument(offset).or_else(|| *self.first_stored.get(&offset)?)
    }

    fn address(&self, instruction: &Instruction) -> Option<i64> {
        let is_plain = instruction.memory_index() == Register::None && instruction.segment_prefix() == Register::None;
        let base = self.pointers.get(&instruction.memory_base()).filter(|_| is_plain)?;
        Some(base.wrapping_add(instruction.memory_displacement64().cast_signed()))
    }

    /// The first `len` bytes of an operand.
    fn read(&self, instruction: &Instruction, operand: u32, len: usize) -> Bytes {
        let register = instruction.op_register(operand);
        std::array::from_fn(|byte| match instruction.op_kind(operand) {
            _ if byte >= len || is_high_byte(register) => None,
            OpKind::Register => self.registers.get(&register.full_register())?[byte],
            OpKind::Memory => self.on_stack(self.address(instruction)?.wrapping_add(byte as i64)),
            _ => None,
        })
    }

    /// The bytes that an instruction copies unchanged to its first operand.
    fn copied(&self, instruction: &Instruction) -> Bytes {
        use Mnemonic::*;
        let size = |operand| match instruction.op_kind(operand) {
            OpKind::Register => instruction.op_register(operand).size(),
            _ => instruction.memory_size().size(),
        };
        match instruction.mnemonic() {
            _ if instruction.op_count() != 2 => [None; 16],
            Mov | Movzx | Movsx | Movsxd | Movaps | Movups | Movapd | Movupd | Movdqa | Movdqu | Vmovaps | Vmovups => {
                self.read(instruction, 1, size(1))
            }
            Movss | Vmovss | Movd | Vmovd => self.read(instruction, 1, 4),
            Movsd | Vmovsd | Movq | Vmovq | Movlps | Movlpd => self.read(instruction, 1, 8),
            // LLVM masks a `bool` before it stores it.
            And if instruction.try_immediate(1).ok() == Some(1) && size(0) == 1 => self.read(instruction, 0, 1),
            _ => [None; 16],
        }
    }

    /// The stack offset that an instruction leaves in its first operand.
    fn pointed(&self, instruction: &Instruction) -> Option<i64> {
        let pointer = |operand| self.pointers.get(&instruction.op_register(operand)).copied();
        let amount = || instruction.try_immediate(1).ok().map(u64::cast_signed);
        match instruction.mnemonic() {
            _ if !instruction.op0_register().is_gpr64() => None,
            Mnemonic::Mov if instruction.op1_kind() == OpKind::Register => pointer(1),
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Add => pointer(0)?.checked_add(amount()?),
            Mnemonic::Sub => pointer(0)?.checked_sub(amount()?),
            _ => None,
        }
    }

    fn store(&mut self, offset: i64, len: usize, bytes: Bytes) {
        for byte in 0..len {
            let (offset, origin) = (offset.wrapping_add(byte as i64), bytes.get(byte).copied().flatten());
            self.stack.insert(offset, origin);
            self.first_stored.entry(offset).or_insert(origin);
        }
    }

    fn step(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let (copied, pointed, info) = (self.copied(instruction), self.pointed(instruction), factory.info(instruction));
        let is_write =
            |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess);
        let moved = i64::from(instruction.stack_pointer_increment());
        let stack_pointer = self.pointers.get(&Register::RSP).filter(|_| moved != 0).map(|offset| offset + moved);
        if let (Mnemonic::Push, Some(offset)) = (instruction.mnemonic(), stack_pointer) {
            // A push may only be making room, so it is not what the slot is first given.
            let bytes = self.read(instruction, 0, 8);
            self.stack.extend((0..8).map(|byte| (offset + byte as i64, bytes[byte])));
        } else if let Some(offset) =
            self.address(instruction).filter(|_| info.used_memory().iter().any(|used| is_write(used.access())))
        {
            self.store(offset, instruction.memory_size().size(), copied);
        }
        for used in info.used_registers().iter().filter(|used| is_write(used.access())) {
            self.registers.remove(&used.register().full_register());
            self.pointers.remove(&used.register().full_register());
        }
        self.pointers.extend(stack_pointer.map(|offset| (Register::RSP, offset)));
        let target = instruction.op0_register();
        if instruction.op0_kind() == OpKind::Register && is_write(info.op0_access()) && !is_high_byte(target) {
            self.registers.insert(target.full_register(), copied);
            self.pointers.extend(pointed.map(|offset| (target, offset)));
        }
    }
}

fn stack_argument(offset: i64) -> Option<Origin> {
    let word = u8::try_from(offset.div_euclid(8)).ok()?;
    Some(Origin::Integer(word.checked_add(INTEGER_ARGUMENTS.len() as u8)?, (offset % 8) as u8))
}

fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::BH | Register::CH | Register::DH)
}

fn from_dwarf(number: u16) -> Option<Register> {
    use Register::*;
    match number {
        0..8 => Some([RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP][usize::from(number)]),
        8..=15 => Some(R8 + u32::from(number - 8)),
        17..=32 => Some(ZMM0 + u32::from(number - 17)),
        _ => Option::None,
    }
}
