//! Unwinds a copied stack and names its frames.

use slowcall_profile::StackFrame;
use slowcall_read::NativeStack;
use slowcall_symbols::UnwindRegisters;

use crate::modules::{Image, Object, RunTimeAddress};

const MOST_FRAMES: usize = 64;

/// The callers, innermost first, as far as the copy and the unwind information reach.
pub(crate) fn callers(image: &Image, stack: &NativeStack) -> Vec<StackFrame> {
    let read = |address: u64| {
        let offset = address.checked_sub(stack.stack_pointer).filter(|offset| offset % 8 == 0)?;
        stack.words.get(usize::try_from(offset / 8).ok()?).copied()
    };
    let &NativeStack { return_address, stack_pointer, frame_pointer, .. } = stack;
    let mut registers = UnwindRegisters { return_address, stack_pointer, frame_pointer };
    let mut frames = Vec::new();
    while frames.len() < MOST_FRAMES {
        // The call is the instruction before the one that it returns to.
        let call = RunTimeAddress(registers.return_address.wrapping_sub(1));
        let Some((index, address)) = image.find(call) else { break };
        let object = image.0[index].object;
        add_frames(object, address, &mut frames);
        // What called `main` is the same in every program, and its debug information is slow to open.
        if frames.last().is_some_and(|frame| frame.function == "main") {
            break;
        }
        let Some(caller) = object.module.unwind(address, registers, read) else { break };
        registers = caller;
    }
    frames
}

/// Adds a frame for each function that was inlined at the call at `address`, and one for the function that holds it.
fn add_frames(object: &'static Object, address: u64, frames: &mut Vec<StackFrame>) {
    let sources = object.source_frames(address);
    let count = sources.len();
    for (index, source) in sources.into_iter().enumerate() {
        let mut frame = StackFrame::default();
        frame.function = source.function.unwrap_or_else(|| format!("{:#x}", address + 1));
        frame.module = object.module.name().to_owned();
        frame.inlined = index + 1 < count;
        frame.file = source.file;
        frame.line = source.line;
        frames.push(frame);
    }
}
