//! Runs the library's callbacks, and tells it when none is running.
//!
//! A thread makes a counter in its block odd before it looks for a callback. That needs no bus lock, because whoever
//! withdraws a callback has the kernel put a barrier on every running thread before reading the counters.

use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use slowcall_intercept::stubs::Registers;
use slowcall_intercept::sys;
use slowcall_protocol::{Callback, Invocation};

use crate::arch::vectors;
use crate::os::{process, program};
use crate::state::recording::Recording;
use crate::state::thread::Thread;
use crate::state::writers::WriteContext;

/// An invocation with nothing but where the call is.
#[inline(always)]
pub fn invocation(registers: *mut Registers, slot: usize, return_address: usize) -> Invocation {
    let noted = ptr::null();
    let room = ptr::null_mut();
    let registers = registers.cast();
    Invocation {
        registers,
        slot,
        return_address,
        function: 0,
        depth: 0,
        errno: 0,
        cost: 0,
        noted,
        room,
        room_len: 0,
        answer: 0,
    }
}

/// Runs `work`, which may call callbacks, unless the recording's have been withdrawn.
#[inline(always)]
pub fn guarded(context: &WriteContext, invocation: &mut Invocation, mut work: impl FnMut(&mut Invocation)) {
    let counter = &context.writer.block().callbacks;
    counter.set(counter.get() | 1);
    compiler_fence(SeqCst);
    if !context.recording.is_muted.load(SeqCst) {
        let errno = program::errno_address();
        // SAFETY: it is the thread's own `errno`.
        invocation.errno = unsafe { *errno };
        context.thread.call_out(|| vectors::preserving(&mut work, invocation));
        // SAFETY: as above.
        unsafe { *errno = invocation.errno };
    }
    compiler_fence(SeqCst);
    counter.add(1);
}

/// Calls the callback at an address that a recipe holds, and gives its answer.
#[inline(never)]
pub fn ask(context: &WriteContext, callback: u64, mut invocation: Invocation) -> Option<u64> {
    let mut has_answered = false;
    invocation.depth = context.writer.depth();
    guarded(context, &mut invocation, |invocation| {
        // SAFETY: the library keeps a recording's callbacks alive until it has muted the recording and seen it quiet.
        has_answered = unsafe {
            let Callback { call, context } = *(callback as *const Callback);
            call(context, invocation)
        };
    });
    has_answered.then_some(invocation.answer)
}

/// Waits until every thread has left the callback that it was in. Says whether that happened soon.
pub fn quiesce(recording: &Recording) -> bool {
    const MOST_PAUSES: usize = 10_000;
    // SAFETY: a barrier changes no memory.
    let barrier = |command: i32| unsafe { sys::call(libc::SYS_membarrier, [command as usize, 0, 0]) }.is_ok();
    let has_barrier = barrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
        || (barrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
            && barrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED));
    process::epoch();
    has_barrier
        && !Thread::current().is_calling_out()
        && recording.writers().filter(|writer| writer.owner().pid == process::pid()).all(|writer| {
            let counter = &writer.block().callbacks;
            let seen = writer.block().callbacks.get();
            seen % 2 == 0 || (0..MOST_PAUSES).map(|_| sys::pause()).any(|()| counter.get() != seen)
        })
}
