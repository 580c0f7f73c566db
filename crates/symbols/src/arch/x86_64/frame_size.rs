//! Works out how far the stack pointer is below the frame pointer, by following a function from its entry.

use std::collections::BTreeMap;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};

use super::branches::decode_at;
use crate::arch::findings::FrameSize;

/// Each instruction is visited a few times at most, unless a loop keeps raising the stack pointer.
const MOST_VISITS_PER_BYTE: usize = 4;

/// The size of the frame before the instruction that holds `address`, in the function at `start`.
pub(crate) fn at(start: u64, code: &[u8], address: u64) -> FrameSize {
    let mut flow = Flow {
        start,
        code,
        states: BTreeMap::new(),
        pending: Vec::new(),
        at_computed_jumps: None,
        visits_left: code.len().saturating_mul(MOST_VISITS_PER_BYTE),
    };
    flow.reach(start, State::default());
    flow.size_at(address).unwrap_or(FrameSize::UNKNOWN)
}

/// What is known before an instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct State {
    /// `None` while the function has no frame pointer.
    size: Option<FrameSize>,
    /// What `%rax` holds, which is the frame's size around a call of `__rust_probestack`.
    constant: Option<u64>,
    /// How far below the frame pointer `%r11` points, which is where a loop of stack probes ends.
    probe_end: Option<u64>,
    /// Whether the last instruction compared the stack pointer with `%r11`.
    is_at_probe_test: bool,
}

struct Flow<'a> {
    start: u64,
    code: &'a [u8],
    states: BTreeMap<u64, State>,
    pending: Vec<u64>,
    /// The state in which the cases of a `switch` are entered.
    at_computed_jumps: Option<State>,
    visits_left: usize,
}

impl Flow<'_> {
    fn size_at(&mut self, address: u64) -> Option<FrameSize> {
        self.settle()?;
        // No direct branch leads to a case. Any code that is still unreached is taken to be one.
        let mut next = self.start;
        while let Some(state) = self.at_computed_jumps
            && let Some(instruction) = decode_at(self.start, self.code, next)
        {
            if !self.states.contains_key(&next) && !matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) {
                self.reach(next, state);
                self.settle()?;
            }
            next = instruction.next_ip();
        }
        let (&found, state) = self.states.range(..=address).next_back()?;
        state.size.filter(|_| decode_at(self.start, self.code, found).is_some_and(|held| address < held.next_ip()))
    }

    fn reach(&mut self, address: u64, state: State) {
        if address.wrapping_sub(self.start) >= self.code.len() as u64 {
            return;
        }
        let merged = self.states.get(&address).map_or(state, |known| known.merge(state));
        if self.states.insert(address, merged) != Some(merged) {
            self.pending.push(address);
        }
    }

    /// Follows every branch until nothing more is learnt.
    fn settle(&mut self) -> Option<()> {
        let mut factory = InstructionInfoFactory::new();
        while let Some(address) = self.pending.pop() {
            self.visits_left = self.visits_left.checked_sub(1)?;
            let instruction = decode_at(self.start, self.code, address)?;
            let before = self.states[&address];
            let after = before.after(&instruction, &mut factory);
            match instruction.flow_control() {
                FlowControl::Return | FlowControl::Exception => {}
                FlowControl::UnconditionalBranch => self.reach(instruction.near_branch64(), after),
                FlowControl::IndirectBranch if after.size.is_none() => {}
                FlowControl::IndirectBranch => {
                    self.at_computed_jumps = Some(self.at_computed_jumps.map_or(after, |known| known.merge(after)));
                }
                FlowControl::ConditionalBranch => {
                    let if_equal = if before.is_at_probe_test { after.at_probe_end() } else { after };
                    let mnemonic = instruction.mnemonic();
                    self.reach(instruction.next_ip(), if mnemonic == Mnemonic::Jne { if_equal } else { after });
                    self.reach(instruction.near_branch64(), if mnemonic == Mnemonic::Je { if_equal } else { after });
                }
                _ => self.reach(instruction.next_ip(), after),
            }
        }
        Some(())
    }
}

impl State {
    /// What holds on both of two paths.
    fn merge(self, other: Self) -> Self {
        let (Some(size), Some(other_size)) = (self.size, other.size) else {
            // Paths with and without a frame meet only after a call that never returns.
            return if self.size.is_some() { self } else { Self { constant: None, ..other } };
        };
        Self {
            size: Some(FrameSize {
                least: size.least.min(other_size.least),
                most: size.most.filter(|_| size.most == other_size.most),
            }),
            constant: self.constant.filter(|_| self.constant == other.constant),
            probe_end: self.probe_end.filter(|_| self.probe_end == other.probe_end),
            is_at_probe_test: self.is_at_probe_test && other.is_at_probe_test,
        }
    }

    fn at_probe_end(self) -> Self {
        Self { size: self.probe_end.map(FrameSize::exactly).or(self.size), ..self }
    }

    fn after(self, instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Self {
        let mnemonic = instruction.mnemonic();
        let operands = (instruction.op0_register(), instruction.op1_register());
        if mnemonic == Mnemonic::Mov && operands == (Register::RBP, Register::RSP) {
            return Self { size: Some(FrameSize::exactly(0)), ..Self::default() };
        }
        let Some(size) = self.size else { return self };
        let is_at_probe_test = mnemonic == Mnemonic::Cmp
            && matches!(operands, (Register::RSP, Register::R11) | (Register::R11, Register::RSP));
        let mut next = Self { is_at_probe_test, ..self };
        if mnemonic == Mnemonic::Call {
            // Only a call that probes the stack keeps `%rax`, and such a call is made before any local is allocated.
            return Self {
                constant: self.constant.filter(|&bytes| bytes >= super::PAGE_SIZE),
                probe_end: None,
                ..next
            };
        }
        next.constant = None;
        for used in factory.info(instruction).used_registers() {
            if matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                continue;
            }
            match used.register().full_register() {
                Register::RBP => return Self::default(),
                Register::RSP => next.size = Some(self.size_after(size, instruction).unwrap_or(FrameSize::UNKNOWN)),
                Register::R11 => next.probe_end = self.depth_of_result(instruction),
                Register::RAX if mnemonic == Mnemonic::Mov => next.constant = instruction.try_immediate(1).ok(),
                _ => {}
            }
        }
        next
    }

    /// The size after an instruction that writes the stack pointer.
    fn size_after(self, size: FrameSize, instruction: &Instruction) -> Option<FrameSize> {
        let grown = |bytes: i64| {
            let most = size.most.and_then(|most| most.checked_add_signed(bytes));
            Some(FrameSize { least: size.least.saturating_add_signed(bytes), most })
        };
        let immediate = instruction.try_immediate(1).ok().map(u64::cast_signed);
        let constant = self.constant.filter(|_| instruction.op1_register() == Register::RAX).map(u64::cast_signed);
        match (instruction.mnemonic(), immediate.or(constant)) {
            _ if instruction.op0_register() != Register::RSP || instruction.mnemonic() == Mnemonic::Push => {
                grown(-i64::from(Some(instruction.stack_pointer_increment()).filter(|&bytes| bytes != 0)?))
            }
            (Mnemonic::Sub, Some(bytes)) => grown(bytes),
            (Mnemonic::Sub, None) => Some(FrameSize { most: None, ..size }),
            (Mnemonic::Add, Some(bytes)) => grown(bytes.checked_neg()?),
            (Mnemonic::And, Some(mask @ ..0)) => Some(FrameSize { least: size.least, ..grown(!mask)? }),
            (Mnemonic::Lea, _) if instruction.memory_base() == Register::RSP => {
                grown(displacement(instruction)?.checked_neg()?)
            }
            _ => self.depth_of_result(instruction).map(FrameSize::exactly),
        }
    }

    /// How far below the frame pointer an instruction leaves its first operand pointing.
    fn depth_of_result(self, instruction: &Instruction) -> Option<u64> {
        let depth_of = |register| match register {
            Register::RBP => Some(0),
            Register::RSP => self.size?.exact(),
            Register::R11 => self.probe_end,
            _ => None,
        };
        match instruction.mnemonic() {
            _ if !instruction.op0_register().is_gpr64() => None,
            Mnemonic::Mov => depth_of(instruction.op1_register()),
            Mnemonic::Lea => depth_of(instruction.memory_base())?.checked_sub_signed(displacement(instruction)?),
            Mnemonic::Sub => depth_of(instruction.op0_register())?.checked_add(instruction.try_immediate(1).ok()?),
            _ => None,
        }
    }
}

/// What a memory operand adds to its base, if it has no index.
fn displacement(instruction: &Instruction) -> Option<i64> {
    (instruction.memory_index() == Register::None).then(|| instruction.memory_displacement64().cast_signed())
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x1000;
    /// `push %rbp; mov %rsp, %rbp`.
    const ENTER: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
    const PUSH_RBX: &[u8] = &[0x53];
    const SUB_24: &[u8] = &[0x48, 0x83, 0xec, 24];
    const SUB_PAGE: &[u8] = &[0x48, 0x81, 0xec, 0, 0x10, 0, 0];
    const SUB_RAX: &[u8] = &[0x48, 0x29, 0xc4];
    const CALL: &[u8] = &[0xe8, 0, 1, 0, 0];
    /// `leave; ret`.
    const LEAVE: &[u8] = &[0xc9, 0xc3];

    /// The size during a call that comes after these instructions.
    fn size_after(instructions: &[&[u8]]) -> FrameSize {
        let code = [ENTER, &instructions.concat(), CALL].concat();
        at(START, &code, START + code.len() as u64 - 1)
    }

    #[test]
    fn pushes_and_locals_add_up() {
        assert_eq!(size_after(&[PUSH_RBX, SUB_24]), FrameSize::exactly(32));
    }

    #[test]
    fn arguments_that_are_pushed_for_the_call_count() {
        assert_eq!(size_after(&[SUB_24, CALL, PUSH_RBX]), FrameSize::exactly(32));
    }

    #[test]
    fn an_earlier_epilogue_does_not_count() {
        let skip_if_equal = &[0x74, 2];
        assert_eq!(size_after(&[SUB_24, skip_if_equal, LEAVE]), FrameSize::exactly(24));
    }

    #[test]
    fn a_case_of_a_switch_has_the_size_at_the_jump() {
        let jump_to_rax = &[0xff, 0xe0];
        assert_eq!(size_after(&[SUB_24, jump_to_rax, LEAVE]), FrameSize::exactly(24));
    }

    #[test]
    fn a_loop_of_stack_probes_ends_at_its_limit() {
        let limit_three_pages_down = &[0x4c, 0x8d, 0x9c, 0x24, 0, 0xd0, 0xff, 0xff];
        let repeat_until_limit = &[0x4c, 0x39, 0xdc, 0x75, 0xf4];
        let size = size_after(&[limit_three_pages_down, SUB_PAGE, repeat_until_limit, SUB_24]);
        assert_eq!(size, FrameSize::exactly(0x3018));
    }

    #[test]
    fn a_call_that_probes_the_stack_keeps_the_size() {
        let three_pages_to_eax = &[0xb8, 0, 0x30, 0, 0];
        assert_eq!(size_after(&[three_pages_to_eax, CALL, SUB_RAX]), FrameSize::exactly(0x3000));
    }

    #[test]
    fn alloca_leaves_no_upper_bound() {
        assert_eq!(size_after(&[SUB_24, SUB_RAX]), FrameSize { least: 24, most: None });
    }

    #[test]
    fn realigning_adds_less_than_the_alignment() {
        let align_to_32 = &[0x48, 0x83, 0xe4, 0xe0];
        assert_eq!(size_after(&[PUSH_RBX, align_to_32, SUB_24]), FrameSize { least: 32, most: Some(63) });
    }

    #[test]
    fn code_that_nothing_leads_to_has_no_known_size() {
        assert_eq!(size_after(&[SUB_24, LEAVE]), FrameSize::UNKNOWN);
    }
}
