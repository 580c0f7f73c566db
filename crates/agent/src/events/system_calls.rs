//! The program's own system calls that change what the agent may do: signal stacks, seccomp and the CPU's counter.

use slowcall_intercept::sys;
use slowcall_protocol::syscalls::Purpose;
use slowcall_record::layout::Untimed;

use super::probes::Caller;
use super::wakes;
use crate::call::stacks;
use crate::os::process;
use crate::os::restrictions::{self, Restriction};
use crate::state::listener_stacks::LISTENER_STACKS;
use crate::state::recording::RecordingHandle;
use crate::state::thread::Thread;

/// Runs just before the program makes a system call, from a function whose return slot is `slot`.
pub fn before(number: i64, arguments: [usize; 3], slot: usize, caller: Caller) {
    let thread = Thread::current();
    if number == libc::SYS_sigaltstack && caller == Caller::Thread {
        note_signal_stack(thread, arguments[0], slot);
    }
    if number == libc::SYS_futex {
        wakes::before_futex(arguments[0], arguments[1], caller);
    }
    let Some(restriction) = Restriction::made_by(number, arguments) else { return };
    if restriction.takes_counter() {
        if caller == Caller::Thread
            && let Some(mut guard) = thread.lock_writers(slot)
        {
            guard.each(|context| stacks::give_up_open_calls(context, Untimed::NoClock));
        }
        thread.lose_clock();
    }
    if restriction != Restriction::Counter && !process::avoids_syscalls() {
        LISTENER_STACKS.reserve();
    }
    restriction.obey();
    let Some((_, recording)) = RecordingHandle::supervised() else { return };
    if !process::avoids_syscalls() && !restrictions::allows(Purpose::Hook) {
        recording.recorder.header().hooks_confined.set(1);
    }
    // A program that this process executes would inherit the filter unawares.
    if let Some(watch) = recording.recorder.watch().filter(|_| !restrictions::allows(Purpose::Rouse)) {
        watch.must_not_rest.set(1);
    }
}

fn note_signal_stack(thread: &'static Thread, address: usize, slot: usize) {
    // Locking the writers has the thread learn its own stack, and the signal stack that it had before.
    drop(thread.lock_writers(slot));
    let on_stack = slot..thread.stack().readable_end(slot);
    let is_readable = |byte| on_stack.contains(&byte) || (!process::avoids_syscalls() && sys::is_readable(byte));
    if address != 0 && is_readable(address) && is_readable(address.wrapping_add(size_of::<libc::stack_t>() - 1)) {
        // SAFETY: both ends have been found readable, and any bytes are a valid value.
        thread.stack().note_signal_stack(&unsafe { (address as *const libc::stack_t).read_unaligned() });
    }
}
