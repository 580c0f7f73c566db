//! Finds the return address of code that has no unwind rules, by reading on to where the code leaves its frame.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::stack::WORD;
use crate::arch::findings::WayOut;

/// Enough bytes for any instruction.
pub(crate) type Window = [u8; 16];

const MOST_INSTRUCTIONS: usize = 512;
const CALL_LENGTHS: [usize; 6] = [5, 2, 3, 4, 6, 7];

/// Whether these bytes end with a call.
pub(crate) fn ends_with_call(bytes: &Window) -> bool {
    CALL_LENGTHS.into_iter().any(|len| {
        let instruction = Decoder::new(64, &bytes[bytes.len() - len..], DecoderOptions::NONE).decode();
        instruction.len() == len && (instruction.is_call_near() || instruction.is_call_near_indirect())
    })
}

/// What is known of the code before it is read.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub address: u64,
    /// It comes after a call, which may never return.
    pub is_after_call: bool,
    /// It follows V8's convention: only code that has set its frame pointer makes calls.
    pub calls_have_frames: bool,
}

/// One way through the code.
#[derive(Clone, Copy)]
struct Path {
    address: u64,
    /// How far the stack pointer has risen since the start, if that is known.
    risen: Option<i64>,
    /// The frame pointer's register still has the value that it had at the start.
    keeps_frame_pointer: bool,
    has_pushed_frame_pointer: bool,
    /// What `risen` was at its last call. What follows a call that never returns is the next function.
    risen_at_call: Option<i64>,
}

/// `None` if no path within reach tells.
pub(crate) fn find(start: Start, read: &dyn Fn(u64) -> Option<Window>) -> Option<WayOut> {
    let Start { address, is_after_call, calls_have_frames } = start;
    let mut pending = vec![Path {
        address,
        risen: Some(0),
        keeps_frame_pointer: true,
        has_pushed_frame_pointer: false,
        risen_at_call: is_after_call.then_some(0),
    }];
    let mut branched_to = Vec::new();
    let mut by_tail_call = None;
    for _ in 0..MOST_INSTRUCTIONS {
        let Some(mut path) = pending.pop() else { return by_tail_call };
        let Some(bytes) = read(path.address) else { continue };
        let instruction = Decoder::with_ip(64, &bytes, path.address, DecoderOptions::NONE).decode();
        if let Some(way_out) = path.leaves_by(&instruction) {
            return Some(way_out);
        }
        path.address = instruction.next_ip();
        match instruction.flow_control() {
            // This is padding, or the next function as it sets up a frame of its own.
            FlowControl::Next if instruction.mnemonic() == Mnemonic::Hlt || bytes.starts_with(&[0, 0]) => {}
            FlowControl::Next if is_move(&instruction, Register::RBP, Register::RSP) => {}
            FlowControl::Next => pending.push(path.after(&instruction)),
            FlowControl::Call | FlowControl::IndirectCall if calls_have_frames => {
                return path.keeps_frame_pointer.then_some(WayOut::FramePointer);
            }
            // Paths without calls are the more certain, and go first.
            FlowControl::Call | FlowControl::IndirectCall => {
                pending.insert(0, Path { risen_at_call: path.risen.or(Some(0)), ..path })
            }
            flow @ (FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) => {
                let target = instruction.near_branch64();
                if !branched_to.contains(&target) {
                    branched_to.push(target);
                    pending.push(Path { address: target, ..path });
                }
                pending.extend((flow == FlowControl::ConditionalBranch).then_some(path));
            }
            // V8's bytecode handlers end so. A jump through a table with an index is a `switch`.
            FlowControl::IndirectBranch if calls_have_frames && instruction.memory_index() == Register::None => {
                by_tail_call = by_tail_call.or(path.return_address_on_top());
            }
            _ => {}
        }
    }
    None
}

impl Path {
    fn leaves_by(self, instruction: &Instruction) -> Option<WayOut> {
        if instruction.mnemonic() == Mnemonic::Leave || is_move(instruction, Register::RSP, Register::RBP) {
            return self.keeps_frame_pointer.then_some(WayOut::FramePointer);
        }
        match (instruction.mnemonic(), instruction.op0_register()) {
            (Mnemonic::Ret, _) => self.return_address_on_top(),
            (Mnemonic::Pop, Register::RBP) => self.frame_pointer_on_top(),
            _ if is_move(instruction, Register::RBP, Register::RSP) && self.risen_at_call.is_none() => {
                self.frame_pointer_on_top()
            }
            _ => None,
        }
    }

    fn return_address_on_top(self) -> Option<WayOut> {
        // A function that calls has moved the stack to align it, so this would be the return of the next one.
        let depth = u64::try_from(self.risen.filter(|&risen| Some(risen) != self.risen_at_call)?).ok()?;
        self.keeps_frame_pointer.then_some(WayOut::Bare { depth })
    }

    /// The caller's frame pointer is on top of the return address. The path itself may have pushed it.
    fn frame_pointer_on_top(self) -> Option<WayOut> {
        let risen = self.risen?;
        if !self.has_pushed_frame_pointer {
            return Some(WayOut::Saved { depth: u64::try_from(risen).ok()? });
        }
        // Code that has moved the stack first may be building the frame for its caller.
        let is_prologue = self.risen_at_call.is_none() && risen == -WORD.cast_signed();
        (self.keeps_frame_pointer && is_prologue).then_some(WayOut::Bare { depth: 0 })
    }

    fn after(mut self, instruction: &Instruction) -> Self {
        let only_reads = matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test);
        let written = if only_reads { Register::None } else { instruction.op0_register() };
        let constant = || instruction.try_immediate(1).ok().map(u64::cast_signed);
        let rise = match (written, instruction.mnemonic()) {
            (Register::RSP, Mnemonic::Add) => constant(),
            (Register::RSP, Mnemonic::Sub) => constant().and_then(i64::checked_neg),
            (Register::RSP, _) => None,
            _ => Some(instruction.stack_pointer_increment().into()),
        };
        self.risen = self.risen.zip(rise).and_then(|(risen, rise)| risen.checked_add(rise));
        self.keeps_frame_pointer &= !matches!(written, Register::RBP | Register::EBP);
        self.has_pushed_frame_pointer |=
            instruction.mnemonic() == Mnemonic::Push && instruction.op0_register() == Register::RBP;
        self
    }
}

fn is_move(instruction: &Instruction, to: Register, from: Register) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && instruction.op1_kind() == OpKind::Register
        && (instruction.op0_register(), instruction.op1_register()) == (to, from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rustfmt::skip]
    const FRAMED: &[u8] = &[
        0x55,              // 0  push %rbp
        0x48, 0x89, 0xe5,  // 1  mov %rsp, %rbp
        0x50,              // 4  push %rax
        0x48, 0x89, 0xec,  // 5  mov %rbp, %rsp
        0x5d,              // 8  pop %rbp
        0xc3,              // 9  ret
    ];

    fn way_out(code: &[u8], address: u64, calls_have_frames: bool) -> Option<WayOut> {
        let read = |address: u64| {
            let rest = code.get(address as usize..)?;
            Some(std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0xcc)))
        };
        find(Start { address, is_after_call: false, calls_have_frames }, &read)
    }

    #[test]
    fn the_frame_pointer_counts_only_between_prologue_and_epilogue() {
        let [bare, saved] = [WayOut::Bare { depth: 0 }, WayOut::Saved { depth: 0 }];
        let expected = [bare, saved, WayOut::FramePointer, WayOut::FramePointer, saved, bare];
        assert_eq!([0, 1, 4, 5, 8, 9].map(|address| way_out(FRAMED, address, false)), expected.map(Some));
    }

    #[test]
    fn code_without_a_frame_pointer_is_measured_past_its_call() {
        // call *%rcx; add $8, %rsp; ret
        let code = [0xff, 0xd1, 0x48, 0x83, 0xc4, 8, 0xc3];
        assert_eq!(way_out(&code, 0, false), Some(WayOut::Bare { depth: 8 }));
    }

    #[test]
    fn the_function_after_a_call_that_never_returns_tells_nothing() {
        // call *%rcx
        assert_eq!(way_out(&[&[0xff, 0xd1], FRAMED].concat(), 0, false), None);
    }

    #[test]
    fn nor_does_one_that_has_no_frame() {
        // Padding with `nop`, `hlt` or zeros, and then `ret` alone or after `push %rbp; pop %rbp`.
        let nexts: [&[u8]; 4] = [&[0x90, 0xc3], &[0x90, 0x55, 0x5d, 0xc3], &[0xf4, 0x58, 0xc3], &[0, 0, 0x58, 0xc3]];
        assert_eq!(nexts.map(|next| way_out(&[&[0xff, 0xd1], next].concat(), 0, false)), [None; 4]);
    }

    #[test]
    fn a_computed_jump_is_a_tail_call_only_in_v8() {
        // jmp *%rcx
        assert_eq!([true, false].map(|v8| way_out(&[0xff, 0xe1], 0, v8)), [Some(WayOut::Bare { depth: 0 }), None]);
    }

    #[test]
    fn a_prologue_that_is_shared_between_functions_tells_nothing() {
        // pop %r15
        assert_eq!(way_out(&[&[0x41, 0x5f], FRAMED].concat(), 0, true), None);
    }

    #[test]
    fn an_endless_loop_tells_nothing() {
        assert_eq!(way_out(&[0xeb, 0xfe], 0, true), None);
    }

    #[test]
    fn a_stack_pointer_that_is_computed_tells_nothing() {
        // add %rax, %rsp; ret
        assert_eq!(way_out(&[0x48, 0x01, 0xc4, 0xc3], 0, false), None);
    }
}
