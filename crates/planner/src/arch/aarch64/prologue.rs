//! Follows the arguments through a function's first instructions.
//!
//! Debug information often places a parameter where the prologue will put it. Tracing the copies that lead there says
//! where it came from, whatever the calling convention.

use std::collections::HashMap;

use slowcall_a64::{Access, Flow, Instruction, Move, Register};

use crate::answers::Origin;
use crate::image::Image;

const MOST_BYTES: u64 = 4096;
/// For integers, and as many for floating-point numbers.
const ARGUMENT_REGISTERS: u8 = 8;

type Bytes = [Option<Origin>; 8];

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
        let mut state = Prologue::at_entry();
        for (address, instruction) in self.instructions(entry..entry.checked_add(MOST_BYTES)?) {
            if Some(address) == until {
                return Some(state);
            }
            if instruction.flow() != Flow::Next {
                break;
            }
            state.step(instruction);
        }
        until.is_none().then_some(state)
    }
}

impl Prologue {
    fn at_entry() -> Self {
        let holding = |first: Register, origin: fn(u8, u8) -> Origin| {
            (0..ARGUMENT_REGISTERS).map(move |index| {
                (Register(first.0 + u16::from(index)), std::array::from_fn(|byte| Some(origin(index, byte as u8))))
            })
        };
        Self {
            registers: holding(Register::X0, Origin::Integer).chain(holding(Register::V0, Origin::Float)).collect(),
            pointers: HashMap::from([(Register::STACK_POINTER, 0)]),
            stack: HashMap::new(),
            first_stored: HashMap::new(),
        }
    }

    /// The origin of a byte of the register with this DWARF number.
    pub fn in_register(&self, register: u16, byte: usize) -> Option<Origin> {
        *self.registers.get(&Register(register))?.get(byte)?
    }

    /// The stack offset that such a register points at.
    pub fn pointer(&self, register: u16) -> Option<i64> {
        self.pointers.get(&Register(register)).copied()
    }

    /// The origin of the byte at a stack offset.
    pub fn on_stack(&self, offset: i64) -> Option<Origin> {
        self.stack.get(&offset).copied().unwrap_or_else(|| stack_argument(offset))
    }

    /// The origin of the first byte that was there.
    pub fn first_on_stack(&self, offset: i64) -> Option<Origin> {
        stack_argument(offset).or_else(|| *self.first_stored.get(&offset)?)
    }

    fn step(&mut self, instruction: Instruction) {
        let mut values = Vec::new();
        let mut pointer = instruction.added();
        if let Some(Move { to, from, size }) = instruction.moved() {
            values.push((to, low_bytes(size, |byte| self.in_register(from.0, byte))));
        }
        if let Some(access) = instruction.access() {
            values.extend(self.transfer(access));
            pointer = Some((access.base, access.base, access.step)).filter(|_| access.step != 0);
        }
        let pointer = pointer.and_then(|(to, from, amount)| Some((to, self.pointer(from.0)?.checked_add(amount)?)));
        let written = instruction.written();
        self.registers.retain(|&register, _| !written.contains(register));
        self.pointers.retain(|&register, _| !written.contains(register));
        self.registers.extend(values);
        self.pointers.extend(pointer);
    }

    /// Carries out a store to the stack, or gives what a load from there brings.
    fn transfer(&mut self, access: Access) -> Vec<(Register, Bytes)> {
        let start = self.pointer(access.base.0).zip(access.offset).map(|(base, offset)| base.wrapping_add(offset));
        let Some(start) = start else { return Vec::new() };
        let mut loaded = Vec::new();
        for (index, register) in access.registers.into_iter().take(access.count).enumerate() {
            let place = |byte: usize| start.wrapping_add((index * access.size + byte) as i64);
            if access.is_load {
                loaded.extend(register.map(|to| (to, low_bytes(access.size, |byte| self.on_stack(place(byte))))));
                continue;
            }
            for byte in 0..access.size {
                let origin = register.and_then(|from| self.in_register(from.0, byte));
                self.stack.insert(place(byte), origin);
                self.first_stored.entry(place(byte)).or_insert(origin);
            }
        }
        loaded
    }
}

fn low_bytes(count: usize, origin: impl Fn(usize) -> Option<Origin>) -> Bytes {
    std::array::from_fn(|byte| origin(byte).filter(|_| byte < count))
}

fn stack_argument(offset: i64) -> Option<Origin> {
    let word = u8::try_from(offset.div_euclid(8)).ok()?;
    Some(Origin::Integer(word.checked_add(ARGUMENT_REGISTERS)?, (offset % 8) as u8))
}
