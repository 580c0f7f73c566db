//! Applies the unwind rules at one address, which lead from a frame's registers to its caller's.

use gimli::{
    CfaRule, EvaluationResult, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindTableRow, Value,
};

use super::registers::{FileAddress, Position, Registers, RuntimeAddress};
use crate::arch::stack::{
    CALLER_NOTED_BELOW, DEPTH_AT_ENTRY, FRAME_POINTER, HAS_LINK_REGISTER, RETURN_ADDRESS, STACK_POINTER, WORD,
};
use crate::elf::Fde;
use crate::module::Module;

/// A DWARF expression can loop.
const MOST_OPERATIONS: u32 = 1000;

/// Gives the word at an address, if it can be read.
pub(super) type Memory<'a> = &'a dyn Fn(RuntimeAddress) -> Option<u64>;

/// The outcome of unwinding one frame.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub caller: Registers,
    /// See [`Frame::return_slot`](super::Frame::return_slot).
    pub return_slot: Option<RuntimeAddress>,
    /// Whether the return address stood for another.
    pub is_translated: bool,
}

impl Step {
    /// `saved_at` is where the return address was read from.
    pub fn new(caller: Registers, saved_at: Option<RuntimeAddress>) -> Self {
        let return_slot = if HAS_LINK_REGISTER { caller.stack_pointer.offset(-WORD.cast_signed()) } else { saved_at };
        Self { caller, return_slot, is_translated: false }
    }
}

/// Why the rules lead to no caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// They say that there is none.
    Outermost,
    /// They may count from the frame pointer, which is not known.
    NeedsFramePointer,
    /// There are none, or they need something else that is not known.
    Stuck,
}

/// What unwinding needs to know of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindRegisters {
    /// Where it goes on when its callee returns.
    pub return_address: u64,
    /// Its stack pointer then.
    pub stack_pointer: u64,
    /// Its frame pointer, if that is known.
    pub frame_pointer: Option<u64>,
    /// As [`Registers::link_register`].
    pub link_register: Option<u64>,
}

impl Module {
    /// From a frame that is at `address` to its caller's. `read` gives the stack's words.
    pub fn unwind(
        &self,
        address: u64,
        frame: UnwindRegisters,
        read: impl Fn(u64) -> Option<u64>,
    ) -> Option<UnwindRegisters> {
        let stack_pointer = RuntimeAddress(frame.stack_pointer);
        let UnwindRegisters { frame_pointer, link_register, .. } = frame;
        if link_register.is_none() || !self.keeps_return_address_in_register(address) {
            self.return_slot(FileAddress(address), stack_pointer, frame_pointer)?;
        }
        let position = Position::InCall(RuntimeAddress(frame.return_address));
        let registers = Registers { position, stack_pointer, frame_pointer, link_register };
        let caller = self.step(FileAddress(address), registers, &|address| read(address.0)).ok()?.caller;
        Some(UnwindRegisters {
            return_address: caller.position.next_instruction().0,
            stack_pointer: caller.stack_pointer.0,
            frame_pointer: caller.frame_pointer,
            link_register: None,
        })
    }

    /// Where the code at `address` has its return address, if these two registers are enough to tell.
    pub fn return_slot(
        &self,
        address: FileAddress,
        stack_pointer: RuntimeAddress,
        frame_pointer: Option<u64>,
    ) -> Option<RuntimeAddress> {
        let fde = self.fde_at(address.0)?;
        let mut context = UnwindContext::new();
        let row = fde.row(address.0, &mut context)?;
        let rules = Rules { fde: &fde, row, in_return_column: None, stack_pointer, frame_pointer, memory: &|_| None };
        let cfa = rules.canonical_frame_address().filter(|cfa| cfa.0 > stack_pointer.0)?;
        rules.saved_at(RETURN_ADDRESS, cfa)
    }

    /// How far from its return slot the code at `address` has saved each of these registers, by DWARF's numbers, if it
    /// has. `None` if its rules are of any other kind.
    pub fn saved_registers<const N: usize>(&self, address: u64, registers: [u16; N]) -> Option<[Option<i64>; N]> {
        let fde = self.fde_at(address)?;
        let mut context = UnwindContext::new();
        let row = fde.row(address, &mut context)?;
        let mut offsets = [None; N];
        for (offset, register) in offsets.iter_mut().zip(registers) {
            *offset = match row.register(Register(register)) {
                None | Some(RegisterRule::SameValue) => None,
                Some(RegisterRule::Offset(from_cfa)) => Some(from_cfa.checked_add(WORD.cast_signed())?),
                Some(_) => return None,
            };
        }
        Some(offsets)
    }

    /// Unwinds the frame that has these registers, and is at `address`.
    pub(super) fn step(&self, address: FileAddress, frame: Registers, memory: Memory) -> Result<Step, Stop> {
        let Some(fde) = self.fde_at(address.0) else {
            return self.step_from_stub(address, frame, memory).ok_or(Stop::Stuck);
        };
        let mut context = UnwindContext::new();
        let row = fde.row(address.0, &mut context).ok_or(Stop::Stuck)?;
        if row.register(RETURN_ADDRESS) == Some(RegisterRule::Undefined) {
            return Err(Stop::Outermost);
        }
        let entry = frame.position.instruction().0.wrapping_sub(address.0).wrapping_add(fde.entry.initial_address());
        let frame = with_noted_caller(frame, entry, row, memory).unwrap_or(frame);
        let is_in_own_column = !HAS_LINK_REGISTER || row.register(RETURN_ADDRESS).is_some();
        let own_position = Some(frame.position.next_instruction().0).filter(|_| is_in_own_column);
        let rules = Rules {
            fde: &fde,
            row,
            in_return_column: frame.link_register.or(own_position),
            stack_pointer: frame.stack_pointer,
            frame_pointer: frame.frame_pointer,
            memory,
        };
        match (rules.canonical_frame_address(), row.cfa()) {
            (Some(cfa), _) => rules.step(frame, cfa).ok_or(Stop::Stuck),
            (None, CfaRule::RegisterAndOffset { register: FRAME_POINTER, .. } | CfaRule::Expression(_))
                if frame.frame_pointer.is_none() =>
            {
                Err(Stop::NeedsFramePointer)
            }
            (None, _) => Err(Stop::Stuck),
        }
    }

    /// lld and mold give their PLT stubs no unwind rules.
    fn step_from_stub(&self, address: FileAddress, frame: Registers, memory: Memory) -> Option<Step> {
        let Position::Interrupted(_) = frame.position else { return None };
        let slot = frame.stack_pointer.offset(self.pushed_by_stub(address.0)?.cast_signed())?;
        let return_address = if HAS_LINK_REGISTER { frame.link_register } else { memory(slot) };
        let caller = Registers::in_call(return_address?, slot.offset(DEPTH_AT_ENTRY)?, frame.frame_pointer);
        Some(Step::new(caller, Some(slot)))
    }
}

/// The frame of a blocked thread, with the registers that a hook on the function at `entry` has noted below it.
fn with_noted_caller(frame: Registers, entry: u64, row: &UnwindTableRow<usize>, memory: Memory) -> Option<Registers> {
    let is_lacking = matches!(frame, Registers { position: Position::Interrupted(_), link_register: None, .. });
    let below = CALLER_NOTED_BELOW.filter(|_| is_lacking && row.register(RETURN_ADDRESS).is_none())?;
    let CfaRule::RegisterAndOffset { register: STACK_POINTER, offset } = *row.cfa() else { return None };
    let note = frame.stack_pointer.offset(offset.checked_sub_unsigned(below)?)?;
    let [noted_entry, frame_pointer, link_register] = [0, 8, 16].map(|offset| memory(note.offset(offset)?));
    (noted_entry == Some(entry)).then_some(Registers { frame_pointer, link_register, ..frame })
}

/// One row of rules, and the values that they may refer to.
struct Rules<'a> {
    fde: &'a Fde<'a>,
    row: &'a UnwindTableRow<usize>,
    /// The link register, or else where the frame goes on.
    in_return_column: Option<u64>,
    stack_pointer: RuntimeAddress,
    frame_pointer: Option<u64>,
    memory: Memory<'a>,
}

impl Rules<'_> {
    fn step(&self, frame: Registers, cfa: RuntimeAddress) -> Option<Step> {
        let column = self.fde.entry.cie().return_address_register();
        let in_register = frame.link_register.filter(|_| column == RETURN_ADDRESS);
        let next = RuntimeAddress::of_code(self.restore(column, cfa, in_register)?);
        let stack_pointer = RuntimeAddress(self.restore(STACK_POINTER, cfa, Some(cfa.0))?);
        // At the `ret` of a realigned frame, gcc still has the frame pointer saved where it points, though it is restored.
        let is_restored = frame.stack_pointer.offset(DEPTH_AT_ENTRY) == Some(cfa)
            && matches!(self.row.register(FRAME_POINTER), Some(RegisterRule::Expression(_)));
        let frame_pointer =
            if is_restored { frame.frame_pointer } else { self.restore(FRAME_POINTER, cfa, frame.frame_pointer) };
        // A frame may take no stack, but then its caller must at least be elsewhere.
        let leads_outwards = stack_pointer.0 > frame.stack_pointer.0
            || stack_pointer == frame.stack_pointer && next != frame.position.next_instruction();
        let position = if self.fde.entry.is_signal_trampoline() {
            // The handler may have had a stack of its own, so the stack pointer can move either way.
            Position::Interrupted(next)
        } else if leads_outwards {
            Position::InCall(next)
        } else {
            return None;
        };
        // A frame whose return address has a column of its own leaves the link register to its caller.
        let link_register = frame.link_register.filter(|_| column != RETURN_ADDRESS);
        Some(Step::new(Registers { position, stack_pointer, frame_pointer, link_register }, self.saved_at(column, cfa)))
    }

    /// The address that the other rules count from: usually the stack pointer before the call.
    fn canonical_frame_address(&self) -> Option<RuntimeAddress> {
        match *self.row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => RuntimeAddress(self.value(register)?).offset(offset),
            CfaRule::Expression(expression) => self.evaluate(expression, None).map(RuntimeAddress),
        }
    }

    /// Where the caller's value of `register` is, if it is in memory.
    fn saved_at(&self, register: Register, cfa: RuntimeAddress) -> Option<RuntimeAddress> {
        match self.row.register(register)? {
            RegisterRule::Offset(offset) => cfa.offset(offset),
            RegisterRule::Expression(expression) => self.evaluate(expression, Some(cfa)).map(RuntimeAddress),
            _ => None,
        }
    }

    /// The caller's value of `register`, which is `default` if the row leaves the register alone.
    fn restore(&self, register: Register, cfa: RuntimeAddress, default: Option<u64>) -> Option<u64> {
        match self.row.register(register) {
            None | Some(RegisterRule::SameValue) => default,
            Some(RegisterRule::Offset(_) | RegisterRule::Expression(_)) => (self.memory)(self.saved_at(register, cfa)?),
            Some(RegisterRule::ValOffset(offset)) => cfa.0.checked_add_signed(offset),
            Some(RegisterRule::ValExpression(expression)) => self.evaluate(expression, Some(cfa)),
            Some(RegisterRule::Register(other)) => self.value(other),
            Some(RegisterRule::Undefined | RegisterRule::Architectural | RegisterRule::Constant(_)) => None,
        }
    }

    fn value(&self, register: Register) -> Option<u64> {
        match register {
            STACK_POINTER => Some(self.stack_pointer.0),
            FRAME_POINTER => self.frame_pointer,
            RETURN_ADDRESS => self.in_return_column,
            _ => None,
        }
    }

    /// The value of an expression. That of a register's rule starts with the `cfa` on its stack.
    fn evaluate(&self, expression: UnwindExpression<usize>, cfa: Option<RuntimeAddress>) -> Option<u64> {
        let mut evaluation = expression.get(&self.fde.section).ok()?.evaluation(self.fde.entry.cie().encoding());
        evaluation.set_max_iterations(MOST_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa.0);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.value(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let low_bytes = u64::MAX >> (u64::BITS - 8 * u32::from(size));
                    let word = (self.memory)(RuntimeAddress(address))?;
                    evaluation.resume_with_memory(Value::Generic(word & low_bytes))
                }
                _ => return None,
            };
        }
    }
}
