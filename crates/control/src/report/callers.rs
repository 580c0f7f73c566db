//! Unwinds a copied stack and names its frames.

use slowcall_profile::StackFrame;
use slowcall_read::NativeStack;
use slowcall_symbols::UnwindRegisters;

use super::frames::frames_at;
use crate::modules::{Image, RunTimeAddress};

const MOST_FRAMES: usize = 64;

/// The callers, innermost first, as far as the copy and the unwind information reach.
pub(crate) fn callers(image: &Image, stack: &NativeStack) -> Vec<StackFrame> {
    let read = |address: u64| {
        let offset = address.checked_sub(stack.stack_pointer).filter(|offset| offset % 8 == 0)?;
        stack.words.get(usize::try_from(offset / 8).ok()?).copied()
    };
    let &NativeStack { return_address, stack_pointer, frame_pointer, .. } = stack;
    let mut registers = UnwindRegisters { return_address, stack_pointer, frame_pointer, link_register: None };
    let mut frames = Vec::new();
    while frames.len() < MOST_FRAMES {
        // The call is the instruction before the one that it returns to.
        let call = RunTimeAddress(registers.return_address.wrapping_sub(1));
        let Some((index, address)) = image.find(call) else { break };
        let object = image.0[index].object;
        frames.extend(frames_at(object, address, || address + 1));
        // What called `main` is the same in every program, and its debug information is slow to open.
        if frames.last().is_some_and(|frame| frame.function == "main") {
            break;
        }
        let Some(caller) = object.module.unwind(address, registers, read) else { break };
        registers = caller;
    }
    frames
}
