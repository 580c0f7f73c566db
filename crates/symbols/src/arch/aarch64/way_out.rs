//! Finds the return address of code that has no unwind rules.
//!
//! Only V8's convention is known: code that makes a call has set its frame pointer, and keeps it until its epilogue.

use slowcall_a64::{Flow, Instruction, LEN, Register};

use crate::arch::findings::WayOut;

/// One instruction.
pub(crate) type Window = [u8; LEN as usize];

const MOST_INSTRUCTIONS: usize = 512;

/// Whether these bytes end with a call.
pub(crate) fn ends_with_call(bytes: &Window) -> bool {
    Instruction::first(bytes).is_some_and(Instruction::is_call)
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

/// `None` unless a path reaches a call or `mov sp, x29` with the frame pointer as it is now.
pub(crate) fn find(start: Start, read: &dyn Fn(u64) -> Option<Window>) -> Option<WayOut> {
    const LEAVES_FRAME: (Register, Register, i64) = (Register::STACK_POINTER, Register::FRAME_POINTER, 0);
    if !start.calls_have_frames || start.is_after_call {
        return start.calls_have_frames.then_some(WayOut::FramePointer);
    }
    let mut pending = vec![start.address];
    let mut branched_to = Vec::new();
    for _ in 0..MOST_INSTRUCTIONS {
        let address = pending.pop()?;
        let Some(instruction) = read(address).and_then(|bytes| Instruction::first(&bytes)) else { continue };
        if instruction.is_call() || instruction.added() == Some(LEAVES_FRAME) {
            return Some(WayOut::FramePointer);
        }
        if instruction.written().contains(Register::FRAME_POINTER) {
            continue;
        }
        if let Flow::Jump(distance) | Flow::Conditional(distance) = instruction.flow() {
            let target = Some(address.wrapping_add_signed(distance)).filter(|target| !branched_to.contains(target));
            branched_to.extend(target);
            pending.extend(target);
        }
        pending.extend(instruction.falls_through().then_some(address + LEN));
    }
    None
}
