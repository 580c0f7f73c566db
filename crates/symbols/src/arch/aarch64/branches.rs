//! Decodes the calls and jumps of a function or of a PLT stub.

use slowcall_a64::{Addresses, Content, Flow, Instruction, LEN, Register};

use crate::arch::findings::{Branch, Destination};

/// The calls of the function at `start`, and its jumps other than the direct ones within it, in order.
pub(crate) fn of_function(start: u64, code: &[u8]) -> Vec<Branch> {
    let is_inside = |target: u64| target.wrapping_sub(start) < code.len() as u64;
    let mut branches = Vec::new();
    let mut addresses = Addresses::default();
    for (address, instruction) in Instruction::all(start, code) {
        let destination = match instruction.flow() {
            Flow::IndirectCall(register) | Flow::IndirectJump(register) => match addresses.content(register) {
                Some(Content::Loaded(slot)) => Some(Destination::Slot(slot)),
                _ => Some(Destination::Computed),
            },
            _ => instruction.distance().map(|distance| Destination::Direct(address.wrapping_add_signed(distance))),
        };
        let is_call = instruction.is_call();
        let stays = matches!(destination, Some(Destination::Direct(target)) if is_inside(target) && !is_call);
        let branch = |destination| Branch { address, end: address + LEN, is_call, destination };
        branches.extend(destination.filter(|_| !stays).map(branch));
        addresses.step(address, instruction);
    }
    branches
}

/// How many bytes the stub at `address` has put on the stack, in the section of PLT stubs at `start`.
///
/// Only the first of a section does, on the way to the loader's resolver.
pub(crate) fn pushed_by_stub(start: u64, stubs: &[u8], address: u64) -> Option<u64> {
    let before = Instruction::all(start, stubs.get(..usize::try_from(address.checked_sub(start)?).ok()?)?);
    let mut in_first = before.clone().take_while(|(_, instruction)| instruction.falls_through());
    let is_in_first = in_first.clone().count() as u64 * LEN == address - start;
    let has_pushed = in_first.any(|(_, instruction)| instruction.written().contains(Register::STACK_POINTER));
    (!is_in_first || !has_pushed).then_some(0)
}
