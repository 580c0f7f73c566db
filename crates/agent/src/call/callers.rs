//! Finds the stack that tells who made a worst call.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::Return;
use slowcall_record::Word;
use slowcall_record::explanation::{MOST_STACK_WORDS, NativeStack, Stack};
use slowcall_record::layout::Call;

use crate::arch::{self, CallerRegisters};
use crate::capture::memory::Memory;
use crate::state::supervisor;

/// The stack of a hooked call's caller.
pub fn native_stack(memory: &Memory, call: &Call, frame: Option<&Return>) -> Option<Stack<'static>> {
    let frame_pointer = frame.map_or(0, |frame| frame.registers.frame_pointer());
    let caller = CallerRegisters { return_slot: call.return_slot.get() as usize, frame_pointer };
    stack_above(memory, caller, real_return_address(call.as_hooked().gate_token.get()))
}

/// The stack of the caller that a function is returning to.
pub fn stack_of_return(memory: &Memory, frame: &Return) -> Option<Stack<'static>> {
    let caller = CallerRegisters { return_slot: frame.return_slot(), frame_pointer: frame.registers.frame_pointer() };
    stack_above(memory, caller, frame.return_address as u64)
}

/// The stack of the library's code that is ending a frame, which is the `caller` of a function that is still running.
pub fn stack_of_frame(memory: &Memory, caller: CallerRegisters) -> Option<Stack<'static>> {
    // SAFETY: the return slot of a running function is an aligned word of this thread's stack.
    stack_above(memory, caller, unsafe { *(caller.return_slot as *const u64) })
}

fn stack_above(memory: &Memory, caller: CallerRegisters, return_address: u64) -> Option<Stack<'static>> {
    let known = memory.stack();
    let start = caller.return_slot.checked_add(size_of::<usize>())?;
    if !known.contains(&start) || !start.is_multiple_of(size_of::<Word>()) {
        return None;
    }
    let wanted = start..known.end.min(start + MOST_STACK_WORDS * size_of::<Word>());
    let len = (memory.confirmed_end(wanted) - start) / size_of::<Word>();
    Some(Stack::Native(NativeStack {
        image: supervisor::image(),
        return_address,
        frame_pointer: caller.frame_pointer as u64,
        // SAFETY: the words are aligned, are in the live part of this thread's stack, and are only loaded atomically.
        words: unsafe { core::slice::from_raw_parts(start as *const Word, len) },
        real_return_address,
        real_word: arch::REAL_WORD,
    }))
}

fn real_return_address(token: u64) -> u64 {
    Gate::containing(token as usize).map_or(0, |gate| gate.return_address() as u64)
}
