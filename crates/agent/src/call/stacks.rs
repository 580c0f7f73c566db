//! Keeps a recording's open calls in step with the machine's stack through jumps, throws and switches.
//!
//! A call is closed as unwound only when a probe has shown that it was. A record that is merely found to be out of
//! place becomes untimed, and leaves an orphan on its gate in case the call returns after all.

use slowcall_intercept::gates::{Gate, STUB_CALL_END};
use slowcall_record::layout::call_flags::{DEAD, FRAME, STACK_BOUNDARY, TAIL};
use slowcall_record::layout::{Call, CallKind, Untimed};

use super::leave;
use crate::state::writers::WriteContext;

/// Two addresses this close are on one stack: no usable stack is smaller.
pub const NEAR: usize = 12 << 10;

/// What tells a return through `gate` from others at the same slot: the address that the gate gives its stub.
#[inline(always)]
pub fn token_of(gate: Gate) -> u64 {
    (gate.address() + STUB_CALL_END) as u64
}

/// How a new call relates to the innermost record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallRelation {
    Nested,
    TailCall,
    OnOtherStack,
}

/// Whether a new call at `slot` is inside the innermost record, going by their return slots alone.
#[inline(always)]
pub fn is_plainly_nested(top: &Call, slot: usize) -> bool {
    let above = top.return_slot.get() as usize;
    above == 0 || (1..=NEAR).contains(&above.wrapping_sub(slot))
}

/// Gives up the records that a new call at `slot` shows to be over. `token` is that of the gate it returns through.
#[inline(always)]
pub fn settle(context: &mut WriteContext, slot: usize, token: Option<u64>) -> CallRelation {
    loop {
        let top = context.writer.top();
        let stack = context.thread.stack();
        let above = top.return_slot.get() as usize;
        if is_plainly_nested(top, slot) || context.writer.depth() == 0 {
            return CallRelation::Nested;
        }
        if above == slot && token == Some(top.as_hooked().gate_token.get()) {
            return CallRelation::TailCall;
        }
        if stack.signal_stack().contains(&slot) && !stack.signal_stack().contains(&above) {
            return CallRelation::OnOtherStack;
        }
        match (stack.contains(&above), stack.contains(&slot)) {
            (true, true) if slot < above => return CallRelation::Nested,
            (_, false) if slot.wrapping_sub(above) > NEAR => return CallRelation::OnOtherStack,
            _ => give_up(context, context.writer.depth(), Untimed::StackSwitch),
        }
    }
}

/// Stops timing the record at `depth`.
#[cold]
pub fn give_up(context: &mut WriteContext, depth: usize, reason: Untimed) {
    let call = context.writer.call(depth);
    if call.flags.get() & (DEAD | STACK_BOUNDARY | FRAME | TAIL) == 0
        && let Some(gate) = Gate::containing(call.as_hooked().gate_token.get() as usize)
    {
        gate.add_orphan();
    }
    context.writer.abandon(depth, reason);
}

/// Stops timing the calls at `slot`, which will not return through their gate.
pub fn bypass_gate(context: &mut WriteContext, slot: usize) {
    while context.writer.depth() > 0 && context.writer.top().return_slot.get() == slot as u64 {
        context.writer.abandon(context.writer.depth(), Untimed::CountedOnly);
    }
}

/// Makes the next call a root, for as long as it runs.
#[cold]
pub fn mark_unseen_switch(context: &mut WriteContext) {
    push_boundary(context, 0, DEAD);
}

fn push_boundary(context: &mut WriteContext, resume_address: u64, flags: u32) {
    // Suspended stacks may never resume, so they get at most half of the records.
    if context.writer.depth() > context.recording.recorder.settings().max_depth as usize / 2 {
        let is_boundary = |&depth: &usize| context.writer.call(depth).kind() == CallKind::StackBoundary;
        if let Some(first) = (1..=context.writer.depth()).find(is_boundary) {
            give_up_from(context, first + 1, Untimed::StackSwitch);
        }
    }
    let top = context.writer.top();
    if context.writer.depth() > 0
        && top.kind() != CallKind::StackBoundary
        && !context.writer.push_boundary(resume_address, flags)
    {
        give_up_from(context, 1, Untimed::StackSwitch);
    }
}

/// Gives up the hooked calls and stack boundaries from `first` on.
fn give_up_from(context: &mut WriteContext, first: usize, reason: Untimed) {
    for depth in (first..=context.writer.depth()).rev() {
        if depth <= context.writer.depth() && context.writer.call(depth).kind() != CallKind::Frame {
            give_up(context, depth, reason);
        }
    }
}

/// The thread is leaving for the stack pointer `landing`, and can be resumed at `resume`.
pub fn switch(context: &mut WriteContext, resume: usize, landing: usize) {
    if !resume_at(context, landing) {
        push_boundary(context, resume as u64, 0);
    }
}

/// If `landing` is where a fenced-off stack was left, makes that the current one.
fn resume_at(context: &mut WriteContext, landing: usize) -> bool {
    let was_left_there = |&depth: &usize| {
        let call = context.writer.call(depth);
        call.flags.get() & (STACK_BOUNDARY | DEAD) == STACK_BOUNDARY && call.resume_address().get() == landing as u64
    };
    let Some(depth) = (1..=context.writer.depth()).rev().find(was_left_there) else { return false };
    give_up_from(context, depth, Untimed::StackSwitch);
    true
}

/// The thread jumps from `here` to `landing`, which is either further up its stack or on another.
pub fn jump(context: &mut WriteContext, here: usize, landing: usize) {
    let stack = context.thread.stack();
    let handler_stack = stack.signal_stack();
    let is_one_stack = match (stack.contains(&here), stack.contains(&landing)) {
        (true, true) => here < landing,
        (false, false) => {
            let encloses = |slot: usize| slot >= landing && !stack.contains(&slot);
            here < landing
                && (landing - here <= NEAR
                    || context.writer.open_calls().any(|call| encloses(call.return_slot.get() as usize)))
        }
        _ => false,
    };
    if is_one_stack {
        unwind(context, |slot| (here..landing).contains(&slot));
    } else if handler_stack.contains(&here) {
        unwind(context, |slot| handler_stack.contains(&slot) || (stack.range().start..landing).contains(&slot));
    } else if !resume_at(context, landing) {
        // Coroutines built on `longjmp` resume where `setjmp` was called, which is not known here.
        give_up_open_calls(context, Untimed::StackSwitch);
    }
}

/// Stops timing the hooked calls on the stack that is running.
pub fn give_up_open_calls(context: &mut WriteContext, reason: Untimed) {
    give_up_from(context, context.writer.depth() + 1 - context.writer.open_calls().count(), reason);
}

/// An exception thrown at `here` lands in the frame whose stack pointer is `landing`, or up to a word less: a gate's
/// frame address is off by four.
pub fn land(context: &mut WriteContext, here: usize, landing: usize) {
    let last = landing.saturating_sub(size_of::<usize>());
    let stack = context.thread.stack();
    let is_from_handler = !stack.contains(&here) && stack.contains(&last);
    unwind(context, |slot| if is_from_handler && !stack.contains(&slot) { true } else { slot <= last });
}

/// Closes the innermost calls as unwound, for as long as `is_left` says so of their slots.
pub fn unwind(context: &mut WriteContext, is_left: impl Fn(usize) -> bool) {
    let mut now = None;
    for depth in (1..=context.writer.depth()).rev() {
        let call = context.writer.call(depth);
        let flags = call.flags.get();
        if flags & (DEAD | FRAME) != 0 {
            continue;
        }
        if flags & STACK_BOUNDARY != 0 || !is_left(call.return_slot.get() as usize) {
            break;
        }
        if depth == context.writer.depth() {
            let now = *now.get_or_insert_with(|| context.recording.now());
            leave::close(context, now, None);
        } else {
            context.writer.abandon(depth, Untimed::CrossesFrame);
        }
    }
}

#[cfg(test)]
mod tests {
    use core::ops::Range;

    use slowcall_record::Offset;

    use super::{CallRelation, NEAR, jump, land, settle, switch};
    use crate::state::testing::with_context;
    use crate::state::writers::WriteContext;

    /// No test reads these addresses.
    const STACK: Range<usize> = 0x7000_0000..0x7080_0000;
    const OUTER: usize = STACK.end - 0x10_0000;
    const INNER: usize = OUTER - 0x100;
    const FIBER: usize = 0x5000_0000;
    const TOKEN: u64 = 0x6000_000f;

    fn open(context: &mut WriteContext, function: Offset, slot: usize) {
        let call = context.writer.prepare(function, 0).unwrap();
        call.return_slot.set(slot as u64);
        call.as_hooked().gate_token.set(TOKEN);
        context.writer.begin(call, context.recording.now());
    }

    /// Runs `test` with two calls open, at [`OUTER`] and [`INNER`].
    fn with_two_calls(test: impl FnOnce(&mut WriteContext) + Send) {
        with_context(STACK, |context, function| {
            open(context, function, OUTER);
            open(context, function, INNER);
            test(context);
        });
    }

    fn open_slots(context: &WriteContext) -> Vec<usize> {
        context.writer.open_calls().map(|call| call.return_slot.get() as usize).collect()
    }

    fn set_signal_stack(context: &WriteContext, range: Range<usize>) {
        let stack = libc::stack_t { ss_sp: range.start as *mut _, ss_flags: 0, ss_size: range.len() };
        context.thread.stack().note_signal_stack(&stack);
    }

    #[test]
    fn a_call_far_below_on_the_same_stack_is_nested() {
        with_two_calls(|context| assert_eq!(settle(context, INNER - 10 * NEAR, None), CallRelation::Nested));
    }

    #[test]
    fn a_call_through_the_same_gate_and_slot_is_a_tail_call() {
        with_two_calls(|context| assert_eq!(settle(context, INNER, Some(TOKEN)), CallRelation::TailCall));
    }

    #[test]
    fn a_new_call_at_the_same_slot_shows_the_old_one_to_be_over() {
        with_two_calls(|context| {
            assert_eq!(settle(context, INNER, None), CallRelation::Nested);
            assert_eq!(open_slots(context), [OUTER]);
        });
    }

    #[test]
    fn a_call_on_a_fiber_leaves_the_open_calls_alone() {
        with_two_calls(|context| {
            assert_eq!(settle(context, FIBER, None), CallRelation::OnOtherStack);
            assert_eq!(open_slots(context), [INNER, OUTER]);
        });
    }

    #[test]
    fn a_signal_stack_within_the_thread_s_own_is_another_stack() {
        with_two_calls(|context| {
            set_signal_stack(context, OUTER + 0x100..OUTER + 0x2000);
            assert_eq!(settle(context, OUTER + 0x1000, None), CallRelation::OnOtherStack);
            assert_eq!(open_slots(context), [INNER, OUTER]);
        });
    }

    #[test]
    fn a_jump_closes_only_the_calls_that_it_passes() {
        with_two_calls(|context| {
            jump(context, INNER - 0x40, INNER + 0x40);
            assert_eq!(open_slots(context), [OUTER]);
        });
    }

    #[test]
    fn a_jump_out_of_a_signal_handler_closes_the_calls_below_its_landing() {
        with_two_calls(|context| {
            set_signal_stack(context, FIBER..FIBER + 0x2000);
            jump(context, FIBER + 0x1000, INNER + 0x40);
            assert_eq!(open_slots(context), [OUTER]);
        });
    }

    #[test]
    fn a_catch_in_a_hooked_function_leaves_that_call_open() {
        with_two_calls(|context| {
            land(context, INNER - 0x800, INNER + 8);
            assert_eq!(open_slots(context), [OUTER]);
        });
    }

    #[test]
    fn a_switch_hides_the_open_calls_until_their_stack_is_resumed() {
        with_two_calls(|context| {
            let resume = INNER - 0x40;
            switch(context, resume, FIBER);
            assert_eq!(open_slots(context), []);
            switch(context, FIBER, resume);
            assert_eq!(open_slots(context), [INNER, OUTER]);
        });
    }
}
