//! Keeps a lane's open calls in step with the machine's stack through jumps, throws and switches.
//!
//! A call is closed as unwound only when a probe has shown that it was. A record that is merely found to be out of
//! place becomes untimed, and leaves an orphan on its gate in case the call returns after all.

use slowcall_intercept::gates::{Gate, STUB_CALL_END};
use slowcall_record::layout::call_flags::{DEAD, FENCE, FRAME, TAIL};
use slowcall_record::layout::{CallKind, Untimed};

use crate::leave;
use crate::thread::Lane;
use crate::x86_64::fast::Stubs;

/// Two addresses this close are on one stack: no usable stack is smaller.
pub const NEAR: usize = 12 << 10;

/// What tells a return through `gate` from others at the same slot: the address that the gate gives its stub.
#[inline(always)]
pub fn token_of(gate: Gate) -> u64 {
    (gate.address::<Stubs>() + STUB_CALL_END) as u64
}

/// How a new call relates to the innermost record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Nested,
    TailCall,
    OnOtherStack,
}

/// Gives up the records that a new call at `slot` shows to be over. `token` is that of the gate it returns through.
#[inline(always)]
pub fn settle(lane: &mut Lane, slot: usize, token: Option<u64>) -> Standing {
    loop {
        let (top, stack) = (lane.writer.top(), lane.thread.stack());
        let above = top.return_slot.get() as usize;
        if above == 0 || (1..=NEAR).contains(&above.wrapping_sub(slot)) || lane.writer.depth() == 0 {
            return Standing::Nested;
        }
        if above == slot && token == Some(top.as_hooked().gate_token.get()) {
            return Standing::TailCall;
        }
        if stack.signal_stack().contains(&slot) && !stack.signal_stack().contains(&above) {
            return Standing::OnOtherStack;
        }
        match (stack.contains(&above), stack.contains(&slot)) {
            (true, true) if slot < above => return Standing::Nested,
            (_, false) if slot.wrapping_sub(above) > NEAR => return Standing::OnOtherStack,
            _ => give_up(lane, lane.writer.depth(), Untimed::StackSwitch),
        }
    }
}

/// Stops timing the record at `depth`.
#[cold]
pub fn give_up(lane: &mut Lane, depth: usize, reason: Untimed) {
    let call = lane.writer.call(depth);
    if call.flags.get() & (DEAD | FENCE | FRAME | TAIL) == 0
        && let Some(gate) = Gate::containing::<Stubs>(call.as_hooked().gate_token.get() as usize)
    {
        gate.add_orphan();
    }
    lane.writer.abandon(depth, reason);
}

/// Stops timing the calls at `slot`, which will not return through their gate.
pub fn bypass_gate(lane: &mut Lane, slot: usize) {
    while lane.writer.depth() > 0 && lane.writer.top().return_slot.get() == slot as u64 {
        lane.writer.abandon(lane.writer.depth(), Untimed::CountedOnly);
    }
}

/// Makes the next call a root, for as long as it runs.
#[cold]
pub fn fence_off_unseen_switch(lane: &mut Lane) {
    fence(lane, 0, DEAD);
}

fn fence(lane: &mut Lane, resume_address: u64, flags: u32) {
    // Suspended stacks may never resume, so they get at most half of the records.
    if lane.writer.depth() > lane.recording.recorder.settings().max_depth as usize / 2 {
        let is_fence = |&depth: &usize| lane.writer.call(depth).kind() == CallKind::StackBoundary;
        if let Some(first) = (1..=lane.writer.depth()).find(is_fence) {
            give_up_from(lane, first + 1, Untimed::StackSwitch);
        }
    }
    let top = lane.writer.top();
    if lane.writer.depth() > 0 && top.kind() != CallKind::StackBoundary && !lane.writer.fence(resume_address, flags) {
        give_up_from(lane, 1, Untimed::StackSwitch);
    }
}

/// Gives up the hooked calls and fences from `first` on.
fn give_up_from(lane: &mut Lane, first: usize, reason: Untimed) {
    for depth in (first..=lane.writer.depth()).rev() {
        if depth <= lane.writer.depth() && lane.writer.call(depth).kind() != CallKind::Frame {
            give_up(lane, depth, reason);
        }
    }
}

/// The thread is leaving for the stack pointer `landing`, and can be resumed at `resume`.
pub fn switch(lane: &mut Lane, resume: usize, landing: usize) {
    if !resume_at(lane, landing) {
        fence(lane, resume as u64, 0);
    }
}

/// If `landing` is where a fenced-off stack was left, makes that the current one.
fn resume_at(lane: &mut Lane, landing: usize) -> bool {
    let was_left_there = |&depth: &usize| {
        let call = lane.writer.call(depth);
        call.flags.get() & (FENCE | DEAD) == FENCE && call.resume_address().get() == landing as u64
    };
    let Some(depth) = (1..=lane.writer.depth()).rev().find(was_left_there) else { return false };
    give_up_from(lane, depth, Untimed::StackSwitch);
    true
}

/// The thread jumps from `here` to `landing`, which is either further up its stack or on another.
pub fn jump(lane: &mut Lane, here: usize, landing: usize) {
    let stack = lane.thread.stack();
    let handler_stack = stack.signal_stack();
    let is_one_stack = match (stack.contains(&here), stack.contains(&landing)) {
        (true, true) => here < landing,
        (false, false) => {
            let encloses = |slot: usize| slot >= landing && !stack.contains(&slot);
            here < landing
                && (landing - here <= NEAR
                    || lane.writer.open_calls().any(|call| encloses(call.return_slot.get() as usize)))
        }
        _ => false,
    };
    if is_one_stack {
        unwind(lane, |slot| (here..landing).contains(&slot));
    } else if handler_stack.contains(&here) {
        unwind(lane, |slot| handler_stack.contains(&slot) || (stack.range().start..landing).contains(&slot));
    } else if !resume_at(lane, landing) {
        // Coroutines built on `longjmp` resume where `setjmp` was called, which is not known here.
        give_up_open_calls(lane, Untimed::StackSwitch);
    }
}

/// Stops timing the hooked calls on the stack that is running.
pub fn give_up_open_calls(lane: &mut Lane, reason: Untimed) {
    give_up_from(lane, lane.writer.depth() + 1 - lane.writer.open_calls().count(), reason);
}

/// An exception thrown at `here` lands in the frame whose stack pointer is `landing`, or up to a word less: a gate's
/// frame address is off by four.
pub fn land(lane: &mut Lane, here: usize, landing: usize) {
    let last = landing.saturating_sub(size_of::<usize>());
    let stack = lane.thread.stack();
    let is_from_handler = !stack.contains(&here) && stack.contains(&last);
    unwind(lane, |slot| if is_from_handler && !stack.contains(&slot) { true } else { slot <= last });
}

/// Closes the innermost calls as unwound, for as long as `is_left` says so of their slots.
pub fn unwind(lane: &mut Lane, is_left: impl Fn(usize) -> bool) {
    let mut now = None;
    for depth in (1..=lane.writer.depth()).rev() {
        let call = lane.writer.call(depth);
        let flags = call.flags.get();
        if flags & (DEAD | FRAME) != 0 {
            continue;
        }
        if flags & FENCE != 0 || !is_left(call.return_slot.get() as usize) {
            break;
        }
        if depth == lane.writer.depth() {
            let now = *now.get_or_insert_with(|| lane.recording.now());
            leave::close(lane, now, None);
        } else {
            lane.writer.abandon(depth, Untimed::CrossesFrame);
        }
    }
}
