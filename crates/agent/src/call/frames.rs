//! Takes a program's global frames into the supervisor's recording, where they nest with hooked calls.

use core::sync::atomic::{AtomicU64, Ordering};

use slowcall_protocol::recording_options;
use slowcall_record::host::{ClockReading, Describer, Ending, Host, RawText};
use slowcall_record::layout::call_flags::RESUMED;
use slowcall_record::{Closed, FrameEnd, FrameText, Left, Ticket, Ticks};

use super::{callers, enter};
use crate::arch::{CallerRegisters, jump_with_caller};
use crate::capture::memory::Memory;
use crate::state::recording;
use crate::state::thread::Thread;
use crate::state::writers::{Claim, WriteContext};

pub static HOST: Host = Host { enter, leave };

/// Runs `work` on the calling thread's part of the supervisor's recording.
#[inline(always)]
pub fn with_supervised<T>(work: impl FnOnce(&mut WriteContext) -> Option<T>) -> Option<T> {
    let thread = Thread::current();
    let recording_slot = recording::supervised_slot();
    if recording_slot >= slowcall_protocol::RECORDING_SLOTS || thread.is_calling_out() || thread.is_vfork_child() {
        return None;
    }
    let mut guard = thread.lock_writers(&raw const recording_slot as usize)?;
    let Claim::Claimed = guard.claim_slot(recording_slot) else { return None };
    guard.with(recording_slot, work)?
}

unsafe extern "C" fn enter(name: *const u8, len: usize, known: &AtomicU64, flags: u32) -> u64 {
    // SAFETY: the library passes the bytes of a name.
    let name = unsafe { core::slice::from_raw_parts(name, len) };
    let opened = with_supervised(|context| {
        let recorder = &context.recording.recorder;
        let number = u64::from(context.recording.number);
        if recorder.header().paused.get() != 0 {
            return None;
        }
        let function = match known.load(Ordering::Acquire) {
            noted if noted >> 32 == number => noted as u32,
            _ => recorder
                .frame_for(name)
                .inspect(|&function| known.store(number << 32 | u64::from(function), Ordering::Release))?,
        };
        let (call, ticket) = context.writer.prepare_frame(function, flags & RESUMED)?;
        let now = enter::begin_time(context);
        context.writer.begin(call, now);
        Some(ticket.0)
    });
    opened.unwrap_or(0)
}

#[unsafe(naked)]
unsafe extern "C" fn leave(ticket: u64, ending: &Ending) {
    jump_with_caller!(leave_from)
}

unsafe extern "C" fn leave_from(ticket: u64, ending: &Ending, caller: CallerRegisters) {
    with_supervised(|context| {
        let recording = context.recording;
        let now = recording.now();
        let frame = context.writer.frame(Ticket(ticket))?;
        let end = ending.end(ClockReading { now: Ticks(now), uses_counter: recording.has(recording_options::COUNTER) });
        if let Left::Timed(closed) = context.writer.leave_frame(frame, end, ending.outcome(), now)
            && closed.is_notable()
        {
            // SAFETY: the library has passed the describer to this `leave`.
            unsafe { keep(context, &closed, &end, &ending.describer, caller) };
        }
        Some(())
    });
}

/// # Safety
/// As for [`describe`].
#[inline(never)]
unsafe fn keep(
    context: &mut WriteContext,
    closed: &Closed,
    end: &FrameEnd,
    describer: &Describer,
    caller: CallerRegisters,
) {
    let recording = context.recording;
    let thread = context.thread;
    let memory = Memory::new(context, caller.return_slot);
    let text = || {
        // SAFETY: the caller's promise.
        let text = unsafe { describe(thread, describer) };
        if recording.has(recording_options::NO_ARGUMENTS) { FrameText { description: &[], ..text } } else { text }
    };
    context.writer.keep_frame(closed, end, recording, text, || callers::stack_of_frame(&memory, caller));
}

/// # Safety
/// The describer must be one that the library has passed to a `leave` that is still running.
unsafe fn describe<'t>(thread: &Thread, describer: &'t Describer) -> FrameText<'t> {
    let mut text = RawText::default();
    // SAFETY: the library gave the function and its context together.
    thread.call_out(|| unsafe { (describer.describe)(describer.context, &mut text) });
    // SAFETY: the text lasts until that `leave` returns.
    unsafe { text.get() }
}
