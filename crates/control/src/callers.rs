//! Unwinds a copied stack and names its frames.

use slowcall_profile::StackFrame;
use slowcall_read::NativeStack;
use slowcall_symbols::{SourceFrame, UnwindRegisters};

use crate::object::lock;
use crate::{Image, Object};

const MOST_FRAMES: usize = 64;

impl Image {
    /// The callers, innermost first, as far as the copy and the unwind information reach.
    pub(crate) fn callers(&self, stack: &NativeStack) -> Vec<StackFrame> {
        let read = |address: u64| {
            let offset = address.checked_sub(stack.stack_pointer).filter(|offset| offset % 8 == 0)?;
            stack.words.get(usize::try_from(offset / 8).ok()?).copied()
        };
        let &NativeStack { return_address, stack_pointer, frame_pointer, .. } = stack;
        let (mut next, mut frames) =
            (Some(UnwindRegisters { return_address, stack_pointer, frame_pointer }), Vec::new());
        while let Some(registers) = next.filter(|_| frames.len() < MOST_FRAMES) {
            // The call is the instruction before the one that it returns to.
            let address = registers.return_address.wrapping_sub(1);
            let Some(loaded) = self.index_at(address).map(|index| self.0[index]) else { break };
            let address = address.wrapping_sub(loaded.bias);
            frames.extend(loaded.object.stack_frames(address));
            // What called `main` is the same in every program, and its debug information is slow to open.
            if frames.last().is_some_and(|frame| frame.function == "main") {
                break;
            }
            next = loaded.object.module.unwind(address, registers, read);
        }
        frames
    }
}

impl Object {
    fn stack_frames(&'static self, address: u64) -> Vec<StackFrame> {
        let mut known = lock(&self.frames);
        let found = known.entry(address).or_insert_with(|| {
            let mut found = self.debug_info().map(|mut info| info.frames(address)).unwrap_or_default();
            found.resize(found.len().max(1), SourceFrame::default());
            if let Some(real) = found.last_mut() {
                real.function = self.module.symbol_at(address).or(real.function.take());
            }
            found
        });
        let frame = |(index, source): (usize, &SourceFrame)| {
            let mut frame = StackFrame::default();
            frame.function = source.function.clone().unwrap_or_else(|| format!("{:#x}", address + 1));
            (frame.module, frame.inlined) = (self.module.name().to_owned(), index + 1 < found.len());
            (frame.file, frame.line) = (source.file.clone(), source.line);
            frame
        };
        found.iter().enumerate().map(frame).collect()
    }
}
