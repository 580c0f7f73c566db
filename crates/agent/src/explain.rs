//! Gathers the facts that explain a worst call.

use slowcall_intercept::gates::Gate;
use slowcall_intercept::stubs::Return;
use slowcall_record::explanation::{Facts, MOST_STACK_WORDS, NativeStack, Stack};
use slowcall_record::layout::Call;
use slowcall_record::{Closed, Word, Writer};

use crate::memory::Memory;
use crate::thread::Lane;
use crate::x86_64::fast::Stubs;
use crate::{sampler, supervisor};

/// Runs `keep` with the facts about a call that has just closed, if there is time for them.
pub fn with_facts(
    lane: &mut Lane,
    closed: &Closed,
    stack: Option<Stack>,
    keep: impl FnOnce(&mut Writer<'static>, Option<&Facts>),
) {
    let recording = lane.recording;
    lane.writer.explain(closed, stack, || recording.now(), sampler::usage, keep);
}

/// The stack of a hooked call's caller.
pub fn native_stack(memory: &Memory, call: &Call, frame: Option<&Return>) -> Option<Stack<'static>> {
    let (known, start) = (memory.stack(), (call.slot.get() as usize).checked_add(size_of::<usize>())?);
    if !known.contains(&start) || !start.is_multiple_of(size_of::<Word>()) {
        return None;
    }
    let len = ((known.end - start) / size_of::<Word>()).min(MOST_STACK_WORDS);
    Some(Stack::Native(NativeStack {
        image: supervisor::image(),
        return_address: real_return_address(call.token.get()),
        frame_pointer: frame.map_or(0, |frame| frame.registers.frame_pointer() as u64),
        // SAFETY: the words are aligned, are in the live part of this thread's stack, and are only loaded atomically.
        words: unsafe { core::slice::from_raw_parts(start as *const Word, len) },
        real_return_address,
    }))
}

fn real_return_address(token: u64) -> u64 {
    Gate::containing::<Stubs>(token as usize).map_or(0, |gate| gate.return_address() as u64)
}
