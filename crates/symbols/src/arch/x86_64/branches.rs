//! Decodes the calls and jumps of a function or of a PLT stub.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

use super::stack::WORD;
use crate::arch::findings::{Branch, Destination};

/// `push slot(%rip)`, with which the head of a PLT tells the loader its module.
const PUSH_SLOT: &[u8] = &[0xff, 0x35];
const PUSH_SLOT_LEN: usize = 6;
/// The loader's resolver is entered with a symbol's index and the module on top of the return address.
const PUSHED_FOR_RESOLVER: u64 = 2 * WORD;
const MOST_STUB_INSTRUCTIONS: usize = 12;

/// The calls of the function at `start`, and its jumps other than the direct ones within it, in order.
pub(crate) fn of_function(start: u64, code: &[u8]) -> Vec<Branch> {
    let is_inside = |target: u64| target.wrapping_sub(start) < code.len() as u64;
    let mut branches = Vec::new();
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        let is_call = instruction.mnemonic() == Mnemonic::Call;
        let destination = if instruction.op0_kind() == OpKind::NearBranch64 {
            Destination::Direct(instruction.near_branch64())
        } else if !is_call && instruction.mnemonic() != Mnemonic::Jmp {
            continue;
        } else if instruction.is_ip_rel_memory_operand() {
            Destination::Slot(instruction.ip_rel_memory_address())
        } else {
            Destination::Computed
        };
        if is_call || !matches!(destination, Destination::Direct(target) if is_inside(target)) {
            branches.push(Branch { address: instruction.ip(), end: instruction.next_ip(), is_call, destination });
        }
    }
    branches
}

/// The instruction at `address`, in `code` that starts at `start`.
pub(super) fn decode_at(start: u64, code: &[u8], address: u64) -> Option<Instruction> {
    let rest = code.get(usize::try_from(address.checked_sub(start)?).ok()?..)?;
    let instruction = Decoder::with_ip(64, rest, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}

/// How many bytes are on top of the return address at `address`, in the section of PLT stubs at `start`.
///
/// The stack is known where a stub ends, so this runs on to there and takes off what is pushed on the way.
pub(crate) fn pushed_by_stub(start: u64, stubs: &[u8], mut address: u64) -> Option<u64> {
    let mut yet_to_push = 0;
    for _ in 0..MOST_STUB_INSTRUCTIONS {
        let instruction = decode_at(start, stubs, address)?;
        match instruction.flow_control() {
            FlowControl::Next => address = instruction.next_ip(),
            FlowControl::UnconditionalBranch => address = instruction.near_branch64(),
            FlowControl::IndirectBranch if instruction.code() == Code::Jmp_rm64 => {
                let before = stubs[..(address - start) as usize].last_chunk::<PUSH_SLOT_LEN>();
                let enters_resolver = before.is_some_and(|before| before.starts_with(PUSH_SLOT));
                let pushed_at_end = if enters_resolver { PUSHED_FOR_RESOLVER } else { 0 };
                return pushed_at_end.checked_sub(yet_to_push);
            }
            _ => return None,
        }
        if instruction.mnemonic() == Mnemonic::Push {
            yet_to_push += WORD;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x1000;

    #[rustfmt::skip]
    const PLT: &[u8] = &[
        0xff, 0x35, 0, 1, 0, 0,        // 0x00  push module(%rip)
        0xff, 0x25, 0, 1, 0, 0,        // 0x06  jmp *resolver(%rip)
        0x0f, 0x1f, 0x40, 0,           // 0x0c  nop
        0xff, 0x25, 0, 1, 0, 0,        // 0x10  jmp *slot(%rip)
        0x68, 0, 0, 0, 0,              // 0x16  push $0
        0xe9, 0xe0, 0xff, 0xff, 0xff,  // 0x1b  jmp 0x00
    ];

    fn destinations(code: &[u8]) -> Vec<Destination> {
        of_function(START, code).iter().map(|branch| branch.destination).collect()
    }

    #[test]
    fn each_kind_of_call_has_its_destination() {
        // call .+0x15; call *0x10(%rip); call *%rax
        let code = [0xe8, 0x10, 0, 0, 0, 0xff, 0x15, 0x10, 0, 0, 0, 0xff, 0xd0];
        assert_eq!(
            destinations(&code),
            [Destination::Direct(0x1015), Destination::Slot(0x101b), Destination::Computed]
        );
    }

    #[test]
    fn only_a_jump_that_leaves_the_function_counts() {
        // je .+2; jmp .+0x12
        assert_eq!(destinations(&[0x74, 0, 0xeb, 0x10]), [Destination::Direct(0x1014)]);
    }

    #[test]
    fn the_bytes_of_a_call_inside_another_instruction_are_no_call() {
        // mov $0xd0ff0000, %eax
        assert_eq!(destinations(&[0xb8, 0, 0, 0xff, 0xd0]), []);
    }

    #[test]
    fn a_lazy_stub_pushes_two_words_on_its_way_to_the_resolver() {
        let pushed = [0x10, 0x16, 0x1b, 0x00, 0x06].map(|offset| pushed_by_stub(START, PLT, START + offset));
        assert_eq!(pushed, [0, 0, 8, 8, 16].map(Some));
    }
}
