//! Follows addresses that code builds in two steps, from `adrp` to the instruction that adds the rest.

use super::{Instruction, Register, Relative};

/// What the code so far has left in each general register, read in order and without regard to branches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Addresses([Option<Content>; 32]);

/// What a register is known to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// This address.
    Address(u64),
    /// The word at this address.
    Loaded(u64),
}

impl Addresses {
    /// What `register` holds.
    pub fn content(&self, register: Register) -> Option<Content> {
        *self.0.get(usize::from(register.0))?
    }

    /// Takes in the next instruction, and gives the address that it completes or uses.
    pub fn step(&mut self, address: u64, instruction: Instruction) -> Option<u64> {
        let beyond = |base: Register, offset: i64| match self.content(base)? {
            Content::Address(start) => Some(start.wrapping_add_signed(offset)),
            Content::Loaded(_) => None,
        };
        let (used, result) = match (instruction.relative(address), instruction.added(), instruction.access()) {
            (Some(Relative::Address { register, target }), ..) => {
                (Some(target).filter(|_| !instruction.bit(31)), Some((register, Content::Address(target))))
            }
            (Some(Relative::Literal { register, target, .. }), ..) => {
                (Some(target), Some((register, Content::Loaded(target))))
            }
            (_, Some((to, from, amount)), _) => {
                let sum = beyond(from, amount);
                (sum, sum.map(|sum| (to, Content::Address(sum))))
            }
            (.., Some(access)) => {
                let place = access.offset.and_then(|offset| beyond(access.base, offset));
                let word = access.registers[0].filter(|_| access.is_load && access.size == 8);
                (place, word.zip(place.map(Content::Loaded)))
            }
            _ => (None, None),
        };
        self.forget_what_is_changed_by(instruction);
        if let Some((register, content)) = result
            && let Some(place) = self.0.get_mut(usize::from(register.0))
        {
            *place = Some(content);
        }
        used
    }

    fn forget_what_is_changed_by(&mut self, instruction: Instruction) {
        const FIRST_PRESERVED: u16 = 19;
        let written = instruction.written();
        for (content, number) in self.0.iter_mut().zip(0..) {
            if written.contains(Register(number)) || instruction.is_call() && number < FIRST_PRESERVED {
                *content = None;
            }
        }
    }
}
